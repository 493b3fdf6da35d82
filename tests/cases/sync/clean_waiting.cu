// Correct: kernels that wait, and are not deadlocked.
// devices: cpu gpu
// variants: O3
#include "check.h"
#include <unistd.h>

__global__ void chain(volatile int *totals) {
  if (threadIdx.x != 0) return;
  int before = 0;
  while (blockIdx.x > 0 && (before = totals[blockIdx.x - 1]) == 0) {}
  totals[blockIdx.x] = before + 1;
}

__global__ void all_blocks_meet(int *arrived, int *out) {
  __shared__ int seen;
  if (threadIdx.x == 0) atomicAdd(arrived, 1);
  do {
    __syncthreads();
    if (threadIdx.x == 0) seen = atomicAdd(arrived, 0);
    __syncthreads();
  } while (seen < gridDim.x);
  out[blockIdx.x] = seen;
}

__global__ void wait_for(volatile int *flag, int *out) {
  while (*flag == 0) __nanosleep(100);
  *out = *flag;
}

#ifdef __GFX11__ // Its clock64() has 20 bits, and so might never get that far.
#define clock64 wall_clock64
#endif

__global__ void delay(int *out) {
  for (long long start = clock64(); clock64() - start < 1000000;) {}
  *out = 3;
}

int main() {
  int *out = zeroed<int>(3000), *flag;
  chain<<<3000, 32>>>(out);
  EXPECT(out, 3000, i + 1);
  all_blocks_meet<<<100, 64>>>(zeroed<int>(1), out);
  EXPECT(out, 100, 100);
  cudaMallocHost(&flag, sizeof(int));
  *flag = 0;
  wait_for<<<1, 1>>>(flag, out);
  usleep(50000);
  *(volatile int *)flag = 7;
  EXPECT(out, 1, 7);
  delay<<<1, 1>>>(out);
  EXPECT(out, 1, 3);
  return finish();
}
