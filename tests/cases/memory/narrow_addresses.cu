// Local and parameter addresses in 32-bit registers, as Triton 3.9 keeps them.
#include "check.h"

struct Table {
  int values[32];
};

__global__ void copy_through_local(int input, int byte_offset, int *output) {
  asm volatile("{ .local .align 4 .b8 frame[64]; .reg .b32 element; mov.b32 element, frame; add.u32 element, element, %2; st.local.b32 [element], %1; ld.local.b32 %0, [element]; }" : "=r"(*output) : "r"(input), "r"(byte_offset)); // BUG: out-of-bounds
}

extern "C" __global__ void read_table(const __grid_constant__ Table table, int index, int *output) {
  const int *values;
  asm("{ .reg .b32 offset; .reg .b64 wide_offset; mov.b32 offset, read_table_param_0;"
      "cvt.u64.u32 wide_offset, offset; cvta.param.u64 %0, wide_offset; }"
      : "=l"(values));
  *output = values[index]; // BUG: out-of-bounds
}

__device__ __noinline__ int sum_at(unsigned address, int count) {
  return count == 0 ? 0 : *(int *)__cvta_local_to_generic(address) + sum_at(address + sizeof(int), count - 1);
}

__global__ void pass_to_recursion(int count, int *output) {
  int first[8], second[8];
  for (int index = 0; index < 8; index++) first[index] = index * count, second[index] = 100;
  *output = sum_at(__cvta_generic_to_local(first), count) + second[count];
}

int main() {
#ifdef FIXED
  const int excess = 0;
#else
  const int excess = 1;
#endif
  int *output = zeroed<int>(3);
  Table table = {};
  table.values[31] = 7;
  copy_through_local<<<1, 1>>>(42, 60 + 4 * excess, output);
  read_table<<<1, 1>>>(table, 31 + excess, output + 1);
  pass_to_recursion<<<1, 1>>>(4, output + 2);
  EXPECT(output, 3, i == 0 ? 42 : i == 1 ? 7 : 124);
  return finish();
}
