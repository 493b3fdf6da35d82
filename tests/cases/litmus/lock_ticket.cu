// A ticket lock is handed on with no fence.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (threadIdx.x != 0) return;
  int ticket = atomicAdd(&flag[0], 1);
  while (load_relaxed(&flag[32]) != ticket) {}
  __threadfence();
  *out += 1; // BUG: race
  FIX(__threadfence());
  atomicAdd(&flag[32], 1);
}

int main() { return run(test, 6, 32, 6); }
