// A message passes through a third block, which does not fence.
// -DFIXED corrects it.
// devices: cpu
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(2)) {
    *data = 42; // BUG: race
    __threadfence();
    atomicExch(&flag[0], 1);
  }
  if (ONE_THREAD_OF(1)) {
    while (load_relaxed(&flag[0]) == 0) {}
    FIX(__threadfence());
    atomicExch(&flag[32], 1);
  }
  if (ONE_THREAD_OF(0)) {
    while (load_relaxed(&flag[32]) == 0) {}
    __threadfence();
    *out = *data; // BUG: race
  }
}

int main() { return run(test, 3, 32, 42); }
