// Constant addresses in 32-bit registers.
// devices: cpu
#include "check.h"

__constant__ int squares[4] = {0, 1, 4, 9}, cubes[4] = {0, 1, 8, 27};

__global__ void load_constants(int index, int *output) {
  unsigned address = __cvta_generic_to_constant(threadIdx.x == 0 ? squares : cubes) + index * sizeof(int);
  asm volatile("ld.const.b32 %0, [%1];" : "=r"(output[threadIdx.x]) : "r"(address)); // BUG: out-of-bounds
}

int main() {
#ifdef FIXED
  const int index = 3;
#else
  const int index = 4;
#endif
  int *output = zeroed<int>(2);
  load_constants<<<1, 2>>>(index, output);
  EXPECT(output, 2, i == 0 ? 9 : 27);
  return finish();
}
