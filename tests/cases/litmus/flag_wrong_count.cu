// The reader waits for one writer too few.
// -DFIXED corrects it.
// devices: cpu
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x > 0) {
    data[blockIdx.x] = blockIdx.x; // BUG: race
    __threadfence();
    atomicExch(&flag[32 * blockIdx.x], 1);
    return;
  }
  for (int block = 1; block < EITHER(3, 4); block++)
    while (load_relaxed(&flag[32 * block]) == 0) {}
  __threadfence();
  *out = data[1] + data[2] + data[3]; // BUG: race
}

int main() { return run(test, 4, 32, 6); }
