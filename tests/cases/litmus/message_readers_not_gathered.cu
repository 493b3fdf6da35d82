// One thread waits for its block, but the others do not wait for it.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    *data = 42; // BUG: race
    __threadfence();
    atomicExch(flag, 1);
  }
  if (ONE_THREAD_OF(0)) {
    while (load_relaxed(flag) == 0) {}
    __threadfence();
  }
  FIX(__syncthreads());
  if (blockIdx.x == 0 && threadIdx.x == 63) *out = *data; // BUG: race
}

int main() { return run(test, 2, 64, 42); }
