// A named barrier expects more warps than come.
// devices: cpu
// variants: O3
#include "check.h"

__global__ void meet() {
  if (threadIdx.x < 64) asm volatile("bar.sync 1, 96;"); // BUG: deadlock
}

int main() {
  meet<<<3, 128>>>();
  return finish();
}
