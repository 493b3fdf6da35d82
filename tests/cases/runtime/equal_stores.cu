// Unordered streams may store one value to one byte, from kernels and from fills.
// mistakes: flag elements fill inner
#include <cstdio>
#include <cstring>

__global__ void set_flag(int *flag, int value) {
  *flag = value; // BUG flag: race
}

__global__ void number_elements(short *elements, int offset) {
  elements[threadIdx.x] = threadIdx.x + (threadIdx.x == 100 ? offset : 0); // BUG elements: race
}

__global__ void mark_visited(int *visited, int value) {
  visited[blockIdx.x * blockDim.x + threadIdx.x] = value; // BUG fill: race
}

__global__ void mark_one(int *marks, int marked_index) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  marks[index] = index == marked_index; // BUG inner: race
}

int main(int argument_count, char **arguments) {
  auto is_mistake = [&](const char *name) { return argument_count > 1 && !strcmp(arguments[1], name); };
  const int count = 1 << 15;
  int *flag, *visited, *counters;
  cudaMalloc(&counters, 100 * sizeof *counters);
  short *elements;
  cudaMalloc(&flag, sizeof *flag), cudaMalloc(&visited, count * sizeof *visited), cudaMalloc(&elements, 512);
  cudaStream_t streams[3];
  for (auto &stream : streams) cudaStreamCreate(&stream);
  for (int index = 0; index < 2; index++) {
    set_flag<<<2, 64, 0, streams[index]>>>(flag, is_mistake("flag") ? index : 1);
    number_elements<<<1, 256, 0, streams[index]>>>(elements, is_mistake("elements") ? index : 0);
    mark_visited<<<count / 256, 256, 0, streams[index]>>>(visited, 0x01010101);
  }
  cudaMemsetAsync(visited, is_mistake("fill") ? 2 : 1, count * sizeof *visited, streams[2]); // BUG fill: race
  for (int index = 0; index < 200; index++) set_flag<<<1, 1, 0, streams[index / 100]>>>(counters + index % 100, index % 100);
  cudaDeviceSynchronize();
  // A real GPU samples only the first and the last blocks, whose values are equal here.
  for (int index = 0; index < 2 && is_mistake("inner"); index++) mark_one<<<8, 256, 0, streams[index]>>>(visited, 1000 + index);
  if (cudaDeviceSynchronize() == cudaSuccess) puts("ok");
}
