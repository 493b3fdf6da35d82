// Blocks guard one counter with different locks.
// -DFIXED corrects it.
// devices: cpu
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  int *lock = &flag[EITHER(blockIdx.x % 2 * 32, 0)];
  if (threadIdx.x % 32 != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *out += 1; // BUG: race
  __threadfence();
  atomicExch(lock, 0);
}

int main() { return run(test, 8, 32, 8); }
