// A fault in a toolkit function that is inlined even with -G is shown at the user's line.
// variants: G
#include <cuda_pipeline.h>

__device__ __forceinline__ void stage(int *to, const int *from) {
  __pipeline_memcpy_async(to + threadIdx.x, from + threadIdx.x, 4); // BUG: out-of-bounds
}

__global__ void fetch(const int *from) {
  __shared__ int tile[32];
  stage(tile, from);
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

int main() {
  int *from;
  cudaMalloc(&from, 31 * sizeof(int));
  fetch<<<1, 32>>>(from);
  cudaDeviceSynchronize();
}
