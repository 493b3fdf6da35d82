// With __block_size__, a launch's grid counts clusters, and it may omit the block size.
// nvcc: -arch=sm_90
// mistakes: overflow
#include "expect.h"

__global__ void __block_size__((32, 2, 1), (2, 1, 1)) write_grid_size(int *output) {
  int index = (blockIdx.x * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  output[index] = gridDim.x; // BUG overflow: out-of-bounds
}

__global__ void __block_size__((64, 1, 1)) reverse_blocks(int *values) {
  __shared__ int tile[64];
  int *value = &values[blockIdx.x * 64 + threadIdx.x];
  tile[threadIdx.x] = *value + threadIdx.x;
  __syncthreads();
  *value = tile[63 - threadIdx.x];
}

int main(int argument_count, char **) {
  const int element_count = 8 * 64;
  int *values;
  cudaMallocManaged(&values, element_count * sizeof(int));
  write_grid_size<<<argument_count > 1 ? 5 : 3>>>(values);
  cudaDeviceSynchronize();
  if (argument_count > 1) return 0;
  EXPECT(values[0] == 6 && values[6 * 64 - 1] == 6);

  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  write_grid_size<<<4, 1, 0, stream>>>(values);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph), cudaGraphLaunch(executable, stream);
  reverse_blocks<<<8, 64, 0, stream>>>(values);
  EXPECT_SUCCESS(cudaDeviceSynchronize());
  for (int index = 0; index < element_count; index++) EXPECT(values[index] == 8 + 63 - index % 64);
  puts("ok");
}
