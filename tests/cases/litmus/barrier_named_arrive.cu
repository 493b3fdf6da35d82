// A producer warp arrives at a named barrier before it has stored.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  __shared__ int cells[32];
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  if (warp == 0) {
    FIX(cells[lane] = 7);
    asm volatile("bar.arrive 1, 64;" ::: "memory");
    EITHER(cells[lane] = 7, ); // BUG: race
  } else if (warp == 1) {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[lane] = cells[lane]; // BUG: race // MAYBE: uninitialized
  }
}

int main() { return run(test, 1, 96, 7); }
