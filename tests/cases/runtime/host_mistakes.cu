// Mistakes in host calls whose error codes nobody looks at.
// variants: O3
// check: --checks memory,api,init-copy
#include <cstdio>

__device__ int table[4];

__global__ void fill(int *values) { values[threadIdx.x] = 1; }

int main() {
  int *values, *stale, *pinned, host[64] = {};
  cudaMalloc(&values, 128), cudaMalloc(&stale, 128), cudaMallocHost(&pinned, 128);
  cudaFree(stale);
  fill<<<1, 16>>>(values);
  cudaMemcpy(host, values, 128, cudaMemcpyDeviceToHost); // BUG: uninitialized
  cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice); // BUG: out-of-bounds
  cudaMemset(values + 32, 0, 4); // BUG: out-of-bounds
  cudaMemcpy(host, stale, 4, cudaMemcpyDeviceToHost); // BUG: use-after-free
  cudaMemcpy(values, host, 4, cudaMemcpyDeviceToHost); // BUG: api
  cudaMemcpy(values, values + 1, 32, cudaMemcpyDeviceToDevice); // BUG: api
  fill<<<1, 2048>>>(values); // BUG: api
  cudaMemcpyToSymbol(table, host, 20); // BUG: out-of-bounds
  cudaMemcpyFromSymbol(host, values, 4); // BUG: api
  cudaSetDevice(99); // BUG: api
  cudaFree(values + 1); // BUG: invalid-free
  cudaFree(pinned); // BUG: invalid-free // Not in HIP: hipFree takes pinned memory too.
  cudaFree(host); // BUG: invalid-free

  // Asking is no mistake, and neither is running out of memory.
  cudaHostGetDevicePointer(&stale, host, 0);
  cudaMalloc(&stale, 1ull << 50);
}
