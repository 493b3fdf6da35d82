// A flag is a plain variable on one side.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) EITHER(*flag = 1, atomicExch(flag, 1)); // BUG: race
  if (ONE_THREAD_OF(0)) {
    while (atomicAdd(flag, 0) == 0) {} // BUG: race
    *out = 1;
  }
}

int main() { return run(test, 2, 32, 1); }
