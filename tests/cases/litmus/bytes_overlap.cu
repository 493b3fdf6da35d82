// Neighbours write separate bytes, and one of them writes a byte too many.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  char *bytes = (char *)out;
  bytes[threadIdx.x] = threadIdx.x; // BUG: race
  if (threadIdx.x == 40) bytes[EITHER(41, 64)] = 99; // BUG: race
}

int main() { return run(test, 1, 64, 50462976); }
