// Mistakes with the device's own malloc. -DFIXED has none.
#include "check.h"

__global__ void allocate(int **blocks, int step) {
  int *block = (int *)malloc(4 * sizeof(int)); // BUG: leak
  block[3 + step] = 1; // BUG: out-of-bounds
  blocks[threadIdx.x] = block;
}

__global__ void release(int **blocks, int step) {
  if (threadIdx.x >= step) free(blocks[threadIdx.x]);
}

__global__ void reuse(int **blocks) {
  blocks[1][0] = 2; // BUG: use-after-free
}

__global__ void release_again(int **blocks) {
  free(blocks[2]); // BUG: invalid-free
}

int main() {
  int **blocks = unwritten<int *>(8);
#ifdef FIXED
  allocate<<<1, 8>>>(blocks, 0);
  reuse<<<1, 1>>>(blocks);
  release<<<1, 8>>>(blocks, 0);
#else
  allocate<<<1, 8>>>(blocks, 1);
  release<<<1, 8>>>(blocks, 1);
  reuse<<<1, 1>>>(blocks);
  release_again<<<1, 1>>>(blocks);
#endif
  cudaFree(blocks);
  return finish();
}
