// The writer's fence covers only its own block.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    *data = 42; // BUG: race
    EITHER(__threadfence_block(), __threadfence());
    atomicExch(flag, 1);
  }
  if (ONE_THREAD_OF(0)) {
    while (atomicAdd(flag, 0) == 0) {}
    __threadfence();
    *out = *data; // BUG: race
  }
}

int main() { return run(test, 2, 32, 42); }
