// A copy that is tied to a barrier is followed only by __syncthreads().
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"
#include <cuda/barrier>

__global__ void test(int *data, int *flag, int *out) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ int tile[64];
  if (threadIdx.x == 0) init(&barrier, 64);
  data[threadIdx.x] = 5;
  __syncthreads();
  cuda::memcpy_async(&tile[threadIdx.x], &data[threadIdx.x], cuda::aligned_size_t<4>(4), barrier); // BUG: race
  EITHER(__syncthreads(), barrier.arrive_and_wait());
  out[threadIdx.x] = tile[63 - threadIdx.x]; // BUG: race
}

int main() { return run(test, 1, 64, 5); }
