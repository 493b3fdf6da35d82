// flood BLOCKS: two streams write every word of a buffer each, in many more events than a ring holds.
// flood 0: makes mistakes. flood -1: ends with no exit. flood -2: traps after one good launch.

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

__global__ void fill(volatile int *out) {
  for (int round = 0; round < 16; round++)
    out[(blockIdx.x * 16 + round) * blockDim.x + threadIdx.x] = round;
}

__device__ __forceinline__ void put(volatile int *slot) {
  *slot = threadIdx.x;
}

__global__ void wrong(int *out) {
  put(out + threadIdx.x);
  put(out + 1024 + threadIdx.x);
}

__global__ void stops(int *out, int n) {
  if (n) __trap();
  *out = 1;
}

#ifndef KERNELS_ONLY
int main(int, char **argv) {
  int blocks = atoi(argv[1]), *out[2];
  cudaStream_t streams[2];
  for (int i = 0; i < 2; i++) cudaMalloc(&out[i], blocks > 0 ? blocks * 16 * 256 * 4 : 4096), cudaStreamCreate(&streams[i]);
  if (blocks > 0)
    for (int i = 0; i < 2; i++) fill<<<blocks, 256, 0, streams[i]>>>(out[i]), printf("%llu\n", (unsigned long long)out[i]);
  if (blocks == 0) wrong<<<1, 32>>>(out[0]);
  if (blocks < 0) stops<<<1, 32>>>(out[0], 0), cudaDeviceSynchronize();
  if (blocks == -1) _exit(0);
  if (blocks == -2) stops<<<1, 32>>>(out[0], 1);
}
#endif
