// A spin lock, which lanes of one warp contend for, is let go with no fence.
// -DFIXED corrects it.
// variants: O3 G
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  while (atomicCAS(flag, 0, 1) != 0) {}
  __threadfence();
  *out += 1; // BUG: race
  FIX(__threadfence());
  atomicExch(flag, 0);
}

int main() { return run(test, 2, 64, 128); }
