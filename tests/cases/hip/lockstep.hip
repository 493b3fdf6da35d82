// A wavefront's lanes are in order from one instruction to the next, but not within one, and cannot overtake each other.
// mistakes: store lock stray
#include "expect.h"

__global__ void rotate(int *out, int places) {
  __shared__ int cells[64];
  int lane = threadIdx.x, value = lane;
  for (int round = 0; round < 3; round++) {
    cells[(lane + round) % places] = value; // BUG store: race
    __builtin_amdgcn_wave_barrier();
    value = cells[lane % places];
    __builtin_amdgcn_wave_barrier();
  }
  out[lane] = value;
}

// On a real GPU, the lane that gets the lock waits for the others to leave the loop.
__global__ void spin(int *lock) {
  while (atomicCAS(lock, 0, 1) != 0) {} // BUG lock: deadlock
  atomicExch(lock, 0); // MAYBE: deadlock
}

__global__ void fill(int *out, long distance) {
  int *row = out + distance;
  row[threadIdx.x] = 1; // BUG stray: out-of-bounds
}

int main(int count, char **words) {
  char mistake = count > 1 ? words[1][2] : 0;
  int *out, *other, lanes;
  OK(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  OK(hipMallocManaged(&out, 256));
  OK(hipMalloc(&other, 256));
  OK(hipMemset(other, 0, 256));
  fill<<<1, lanes>>>(out, mistake == 'r' ? other - out : 0);
  rotate<<<1, lanes>>>(out, mistake == 'o' ? lanes / 2 : lanes);
  spin<<<1, mistake == 'c' ? 2 : 1>>>(other);
  OK(hipDeviceSynchronize());
  for (int lane = 0; lane < lanes; lane++) EXPECT(out[lane] == (lane + lanes - 3) % lanes);
  return finish();
}
