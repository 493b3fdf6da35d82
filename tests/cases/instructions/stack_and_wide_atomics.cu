// alloca, and compare-exchange of 16 bytes. -DFIXED stays inside the block.
// nvcc: -arch=sm_90
// variants: O3
// devices: cpu
#include <cstdio>

struct alignas(16) Pair {
  long long count, sum;
};

__global__ void add_squares(Pair *total, int length, int written) {
  volatile int *squares = (int *)alloca(length * sizeof(int));
  for (int i = 0; i < written; i++) squares[i] = i * i; // BUG: out-of-bounds
  for (Pair seen = {}, old = {-1}; old.count != seen.count;) {
    old = seen;
    seen = atomicCAS(total, old, Pair{old.count + 1, old.sum + squares[threadIdx.x % length]});
  }
}

int main() {
  Pair *total;
  cudaMallocManaged(&total, sizeof(Pair));
  *total = {};
#ifdef FIXED
  add_squares<<<4, 32>>>(total, 4, 4);
#else
  add_squares<<<4, 32>>>(total, 4, 5);
#endif
  cudaDeviceSynchronize();
  puts(total->count == 128 && total->sum == 32 * 14 ? "ok" : "wrong");
}
