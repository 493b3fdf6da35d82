// __syncwarp stands where two warps must meet.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  data[threadIdx.x] = threadIdx.x; // BUG: race
  EITHER(__syncwarp(), __syncthreads());
  out[threadIdx.x] = data[63 - threadIdx.x]; // BUG: race
}

int main() { return run(test, 1, 64, 63); }
