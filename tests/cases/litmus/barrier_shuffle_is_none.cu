// A shuffle makes lanes meet, but does not order their memory.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  __shared__ int cells[32];
  cells[threadIdx.x] = threadIdx.x; // BUG: race
  int neighbour = __shfl_xor_sync(~0u, threadIdx.x, 1);
  FIX(__syncwarp());
  out[threadIdx.x] = neighbour + cells[threadIdx.x ^ 1]; // BUG: race
}

int main() { return run(test, 1, 32, 2); }
