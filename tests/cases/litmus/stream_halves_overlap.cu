// Two streams fill halves of one array, which overlap by an element.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void fill(int *half, int value) { half[threadIdx.x] = value; } // BUG: race

int main() {
  Memory memory = zeroed();
  fill<<<1, 64, 0, new_stream()>>>(memory.out, 1);
  fill<<<1, 64, 0, new_stream()>>>(memory.out + EITHER(63, 64), 2);
  return expect(memory, 1);
}
