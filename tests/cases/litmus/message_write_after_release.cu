// The writer goes on writing after it has fenced.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    data[0] = 1;
    __threadfence();
    data[1] = 2; // BUG: race
    FIX(__threadfence());
    atomicExch(flag, 1);
  }
  if (ONE_THREAD_OF(0)) {
    while (atomicAdd(flag, 0) == 0) {}
    __threadfence();
    *out = data[0] + data[1]; // BUG: race
  }
}

int main() { return run(test, 2, 32, 3); }
