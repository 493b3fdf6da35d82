// Every thread increments one counter with a plain load and store.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  EITHER(*out += 1, atomicAdd(out, 1)); // BUG: race
}

int main() { return run(test, 4, 64, 256); }
