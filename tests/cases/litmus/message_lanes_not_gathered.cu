// Lane 0 signals for its warp, trusting the other lanes to have kept up.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (blockIdx.x == 1) {
    data[threadIdx.x] = threadIdx.x; // BUG: race
    FIX(__syncwarp());
    __threadfence();
    if (threadIdx.x == 0) atomicExch(flag, 1);
  } else if (threadIdx.x == 0) {
    while (load_relaxed(flag) == 0) {}
    __threadfence();
    *out = data[31]; // BUG: race
  }
}

int main() { return run(test, 2, 32, 31); }
