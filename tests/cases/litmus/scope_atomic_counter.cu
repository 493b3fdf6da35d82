// Blocks share a counter through atomics that cover one block.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  EITHER(atomicAdd_block, atomicAdd)(out, 1); // BUG: race
}

int main() { return run(test, 4, 64, 256); }
