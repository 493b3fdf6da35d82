// One thread signals for its block without waiting for the others' stores.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (blockIdx.x == 1) {
    data[threadIdx.x] = threadIdx.x; // BUG: race
    __threadfence();
    FIX(__syncthreads());
    if (threadIdx.x == 0) atomicExch(flag, 1);
  } else if (threadIdx.x == 0) {
    while (load_relaxed(flag) == 0) {}
    __threadfence();
    *out = data[127]; // BUG: race
  }
}

int main() { return run(test, 2, 128, 127); }
