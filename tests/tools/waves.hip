// One wavefront of 64 lanes. Marks are as in patterns.cu.
#include <hip/hip_runtime.h>

__global__ void access_patterns(int *words, const float4 *source, float4 *target) {
  __shared__ int tile[128];
  int lane = threadIdx.x;
  words[lane] = lane; // GLOBAL: 1 8
  float4 vector = source[lane];
  target[lane] = vector;
  tile[2 * lane] = lane; // SHARED: 1 2
  __syncthreads();
  if (lane >= 32) // DIVERGENT: 1
    words[32 + lane] = tile[0];
}

// Reading uninitialised memory makes the software GPU run the halves of a wavefront one by one.
__global__ void copy_uninitialised(const int *source, int *target) {
  target[threadIdx.x] = source[threadIdx.x]; // GLOBAL: 2 16
}

int main() {
  int *words, *unwritten;
  float4 *vectors;
  hipMalloc(&words, 128 * sizeof *words);
  hipMalloc(&unwritten, 64 * sizeof *unwritten);
  hipMalloc(&vectors, 128 * sizeof *vectors);
  hipMemset(vectors, 0, 128 * sizeof *vectors);
  access_patterns<<<1, 64>>>(words, vectors, vectors + 64);
  copy_uninitialised<<<1, 64>>>(unwritten, words);
  return hipDeviceSynchronize();
}
