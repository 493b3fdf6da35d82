// A shared counter is zeroed with no barrier before its first use.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0; // BUG: race
  FIX(__syncthreads());
  atomicAdd(&count, 1); // BUG: race // MAYBE: uninitialized
  __syncthreads();
  if (ONE_THREAD_OF(0)) *out = count; // MAYBE: uninitialized
}

int main() { return run(test, 2, 96, 96); }
