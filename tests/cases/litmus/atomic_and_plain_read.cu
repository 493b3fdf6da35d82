// A thread reads a total while others still add to it.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  atomicAdd(data, 1); // BUG: race
  FIX(__syncthreads());
  if (threadIdx.x == 0) *out = *data; // BUG: race
}

int main() { return run(test, 1, 128, 128); }
