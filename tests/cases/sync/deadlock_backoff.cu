// A barrier expects one thread too many. Its wait reads the clock, as one with a timeout does.
// devices: cpu
// variants: O3
#include "check.h"
#include <cuda/barrier>

__global__ void meet(int expected) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, expected);
  __syncthreads();
  barrier.arrive_and_wait(); // BUG: deadlock
}

__global__ void give_up(volatile int *flag) {
  for (long long start = clock64(); *flag == 0 && clock64() - start < 100000000;) {}
}

int main() {
  give_up<<<1, 1>>>(zeroed<int>(1));
#ifdef FIXED
  meet<<<2, 64>>>(64);
#else
  meet<<<2, 64>>>(65);
#endif
  return finish();
}
