// The checked code is that of the cubin that the device loads, with its inline chains, and not the other PTX.
// nvcc: -gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=compute_120
// variants: O3
#include "check.h"

__global__ void get_architecture(int *architecture) {
#ifdef __CUDA_ARCH__
  // The restored line directive shares a line with this scope.
  asm volatile("{ .reg .s32 copy; mov.s32 copy, %1; st.s32 [%0], copy; }" : : "l"(architecture), "n"(__CUDA_ARCH__) : "memory");
#endif
}

__device__ __forceinline__ void count_at(int *counters, int index) {
  atomicAdd(counters + index, 1); // BUG: out-of-bounds
}

__global__ void count_threads(int *counters) { count_at(counters, threadIdx.x); }

int main() {
  int *architecture = zeroed<int>(1);
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, get_architecture);
  get_architecture<<<1, 1>>>(architecture);
  EXPECT(architecture, 1, 900);
  EXPECT(architecture, 1, 10 * attributes.ptxVersion);
#ifdef FIXED
  count_threads<<<1, 32>>>(zeroed<int>(32));
#else
  count_threads<<<1, 32>>>(zeroed<int>(31));
#endif
  return finish();
}
