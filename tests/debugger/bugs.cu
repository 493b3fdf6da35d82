// The argument picks a kernel that goes wrong, or that takes long.
#include <cstdio>
#include <cstdlib>
#include <string>

__device__ int offset;

__global__ void overflow(int **rows) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  rows[0][i + offset] = i + 1;  // overflow
}

__global__ void race(int *data) {
  __shared__ int slots[64];
  slots[threadIdx.x] = threadIdx.x;  // writes
  data[threadIdx.x] = threadIdx.x == 40 ? slots[3] : 0;  // reads
}

__global__ void unwritten(int *data, int *fresh) {
  if (threadIdx.x == 9 && fresh[4] > 0)  // unwritten
    data[0] = 1;
}

__global__ void spin(volatile int *flag, int *data) {
  data[0] = 1;
  flag[1] = 1;
  while (flag[0] == 0) {}  // spin
  data[0] = flag[0];  // released
}

__global__ void count(int *data, long rounds) {
  unsigned sum = 0;
  for (long round = 0; round < rounds; round++) {
    sum += round * threadIdx.x;  // count
    sum ^= sum >> 3;
  }
  data[threadIdx.x] = sum;  // counted
  printf(threadIdx.x ? "" : "counted\n");
}

__global__ void wide(float *values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float half = i * 0.5f;
  values[i] = half;  // wide
}

int main(int argc, char **argv) {
  std::string which = argv[1];
  int *data, *fresh, **rows, one = 1, first = 0;
  cudaMalloc(&data, 100 * sizeof(int));
  cudaMalloc(&fresh, 1 << 22);
  cudaMalloc(&rows, sizeof data);
  cudaMemset(data, 0, 100 * sizeof(int));
  cudaMemcpy(rows, &data, sizeof data, cudaMemcpyHostToDevice);
  cudaMemcpyToSymbol(offset, &one, sizeof one);
  if (which == "overflow")
    for (int round = 0; round < 2; round++) overflow<<<2, 64>>>(rows);
  if (which == "race") race<<<1, 64>>>(data);
  if (which == "unwritten") unwritten<<<1, 32>>>(data, fresh);
  if (which == "count") count<<<1, 64>>>(data, atol(argv[2]));
  if (which == "wide") wide<<<4096, 256>>>((float *)fresh);
  if (which == "deadlock") spin<<<1, 1>>>(data + 2, data);
  if (which == "host") {
    volatile int *flag;
    cudaMallocHost(&flag, 8);
    flag[0] = flag[1] = 0;
    spin<<<1, 1>>>(flag, data);
    while (flag[1] == 0) {}
    flag[0] = 42;
  }
  cudaMemcpy(&first, data + (which == "overflow"), sizeof first, cudaMemcpyDeviceToHost);
  printf("first: %d\n", first);
}
