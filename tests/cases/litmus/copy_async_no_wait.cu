// An asynchronous copy is read before it is waited for.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"
#include <cuda_pipeline.h>

__global__ void test(int *data, int *flag, int *out) {
  __shared__ int tile[64];
  data[threadIdx.x] = 5;
  __pipeline_memcpy_async(&tile[threadIdx.x], &data[threadIdx.x], 4); // BUG: race
  __pipeline_commit();
  FIX(__pipeline_wait_prior(0));
  __syncthreads();
  out[threadIdx.x] = tile[63 - threadIdx.x]; // BUG: race
}

int main() { return run(test, 1, 64, 5); }
