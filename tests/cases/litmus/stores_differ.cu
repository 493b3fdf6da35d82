// Stores to one flag are harmless only while all are of one value.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  *out = EITHER(1 + blockIdx.x % 2, 1); // BUG: race
}

int main() { return run(test, 4, 64, 1); }
