// Two warps pass a value through shared memory with a flag, but no fences.
// -DFIXED corrects it.
// variants: O3 G
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  __shared__ int value;
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 32) {
    value = 42 + *data; // BUG: race
    FIX(__threadfence_block());
    ready = 1;
  }
  if (threadIdx.x == 0) {
    while (!ready) {}
    FIX(__threadfence_block());
    asm volatile("" ::: "memory");
    *out = value; // BUG: race
  }
}

int main() { return run(test, 1, 64, 42); }
