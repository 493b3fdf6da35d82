// A lock between blocks fences only within each.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (threadIdx.x % 32 != 0) return;
  while (atomicCAS(flag, 0, 1) != 0) {}
  EITHER(__threadfence_block(), __threadfence());
  *out += 1; // BUG: race
  EITHER(__threadfence_block(), __threadfence());
  atomicExch(flag, 0);
}

int main() { return run(test, 8, 32, 8); }
