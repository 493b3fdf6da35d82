// The steps of CUDA and HIP.
#include "steps.h"

static int *data;

__global__ void good(int *out) { out[threadIdx.x] = 1; }
__global__ void endless(int *out) { for (volatile long i = 0; i >= 0; i = i + 1) *out = i; }
__global__ void bad(int *out) { out[threadIdx.x + 32] = 1; }
#ifdef __NVCC__
__global__ void unknown() { asm volatile("pmevent 1;"); }
#endif

static void launch(const char *step) {
  if (!data) cudaMalloc(&data, 32 * sizeof(int));
  if (IS("good")) good<<<1, 32>>>(data);
  if (IS("bad")) bad<<<1, 32>>>(data);
  if (IS("endless") || IS("start")) endless<<<1, 1>>>(data);
#ifdef __NVCC__
  if (IS("unknown")) unknown<<<1, 1>>>();
#endif
  if (!IS("start")) cudaDeviceSynchronize();
}

static void release(void) {
  if (data) cudaFree(data);
  data = NULL;
}
