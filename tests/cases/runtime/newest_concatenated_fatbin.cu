// With --concat, several PTX entries become one entry of the fat binary.
// needs: the newest CUDA
// variants: plain
// nvcc: --concat -arch=sm_90a
#include <cstdio>

__global__ void fill_values(int *values) { values[threadIdx.x] = 1; }

int main() {
  int *values;
  cudaMallocManaged(&values, 32 * sizeof(int));
  fill_values<<<1, 32>>>(values);
  cudaDeviceSynchronize();
  puts(values[31] == 1 ? "ok" : "wrong");
}
