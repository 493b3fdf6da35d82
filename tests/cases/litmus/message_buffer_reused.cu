// The writer reuses its buffer before the reader has finished with it.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    *data = 1;
    __threadfence();
    atomicExch(&flag[0], 1);
    FIX(while (load_relaxed(&flag[32]) == 0) {} __threadfence());
    *data = 2; // BUG: race
  }
  if (ONE_THREAD_OF(0)) {
    while (load_relaxed(&flag[0]) == 0) {}
    __threadfence();
    *out = *data; // BUG: race
    __threadfence();
    atomicExch(&flag[32], 1);
  }
}

int main() { return run(test, 2, 32, 1); }
