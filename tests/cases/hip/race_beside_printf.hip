// The atomics inside printf order nothing that a program may count on.
#include "expect.h"

__global__ void relay(int *cell) {
  if (blockIdx.x == 0) *cell = 1; // BUG: race
  printf("block %d\n", blockIdx.x);
  if (blockIdx.x == 1) cell[1] = *cell; // BUG: race
}

int main() {
  int *cells;
  OK(hipMalloc(&cells, 8));
  OK(hipMemset(cells, 0, 8));
  relay<<<2, 1>>>(cells);
  OK(hipDeviceSynchronize());
  return finish();
}
