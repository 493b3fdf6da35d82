// A failed assertion ends the launch, and is reported at its line.
#include "check.h"
#include <cassert>

__global__ void positive(const int *in) {
  assert(in[threadIdx.x] > 0); // BUG: trap
}

int main() {
  positive<<<1, 3>>>(upload<int>({1, 0, 2}));
  return cudaDeviceSynchronize() != cudaErrorAssert;
}
