// A spin lock takes no fence after it is won.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (threadIdx.x % 32 != 0) return;
  while (atomicCAS(flag, 0, 1) != 0) {}
  FIX(__threadfence());
  *out += 1; // BUG: race
  __threadfence();
  atomicExch(flag, 0);
}

int main() { return run(test, 8, 64, 16); }
