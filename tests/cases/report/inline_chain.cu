// The fault is in a toolkit header, below an inlined helper; the memory comes from a wrapper.
#include <cstdio>

namespace app {
__device__ void bump(int *bins, int bin) {
  atomicAdd(&bins[bin], 1); // BUG: out-of-bounds
}

template <int Step> __global__ void count(int *bins) {
  for (int i = 0; i < 4; i++) bump(bins, threadIdx.x + i * Step);
}
} // namespace app

__attribute__((noinline)) static int *zeros(int count) {
  int *memory;
  cudaMalloc((void **)&memory, count * sizeof(int));
  cudaMemset(memory, 0, count * sizeof(int));
  return memory;
}

int main() {
  int *bins = zeros(32);
  for (int launch = 0; launch < 3; launch++) app::count<32><<<1, 32>>>(bins);
  cudaDeviceSynchronize();
  cudaFree(bins);
}
