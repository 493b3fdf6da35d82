// Each kind of thing that a code object describes.
#include <hip/hip_runtime.h>

__device__ int table[4] = {1, 2, 3, 4};
__device__ int *second = &table[1];
__constant__ float weights[8];

struct Pair { int count; double scale; };

__device__ __forceinline__ int pick(int *from, int index) {
  return from[index];
}

extern "C" __global__ void __launch_bounds__(128) mix(int *out, Pair pair) {
  __shared__ float tile[16][2];
  int own[9];
  for (int i = 0; i < pair.count; i++) own[i] = i;
  tile[threadIdx.x][0] = weights[threadIdx.y];
  __syncthreads();
  out[blockIdx.x * blockDim.x] = pick(out, 3) + own[*second] + tile[1][0];
}
