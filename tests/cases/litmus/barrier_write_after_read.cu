// A tile is refilled while slower warps still read it.
// -DFIXED corrects it.
// variants: O3 G
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  __shared__ int tile[64];
  int sum = 0;
  for (int round = 0; round < 3; round++) {
    tile[threadIdx.x] = threadIdx.x + data[round]; // BUG: race
    __syncthreads();
    sum += tile[63 - threadIdx.x]; // BUG: race
    FIX(__syncthreads());
  }
  out[blockIdx.x * 64 + threadIdx.x] = sum;
}

int main() { return run(test, 2, 64, 189); }
