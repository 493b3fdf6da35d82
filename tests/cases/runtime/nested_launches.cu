// Launches from kernels are checked, and keep their order. -DFIXED leaves the mistake out.
// nvcc: -rdc=true
// devices: cpu
#include <cstdio>

__global__ void append(int *digits, int digit) { digits[threadIdx.x] = 10 * digits[threadIdx.x] + digit; } // BUG: out-of-bounds

__global__ void parent(int *digits, int depth, int threads) {
  append<<<1, threads, 0, cudaStreamTailLaunch>>>(digits, 9 - depth);
  if (depth == 0) cudaMemsetAsync(digits, 0, 4);
  if (depth == 0) parent<<<1, 1>>>(digits, 1, 1);
  append<<<1, 1>>>(digits, 2 - depth);
}

int main() {
  int *digits;
  cudaMallocManaged(&digits, 4);
  *digits = 7;
#ifdef FIXED
  parent<<<1, 1>>>(digits, 0, 1);
#else
  parent<<<1, 1>>>(digits, 0, 2);
#endif
  cudaDeviceSynchronize();
  puts(*digits == 1829 ? "ok" : "wrong");
}
