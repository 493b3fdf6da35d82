// Two blocks take two locks in opposite orders. -DFIXED takes them in one.
// devices: cpu
#include "check.h"

__device__ void take(int *lock) {
  while (atomicCAS(lock, 0, 1) != 0) {} // BUG: deadlock
}

__global__ void transfer(int *locks, int *holding) {
#ifdef FIXED
  take(&locks[0]);
#else
  take(&locks[blockIdx.x]);
  atomicAdd(holding, 1);
  while (atomicAdd(holding, 0) < 2) {}
  take(&locks[1 - blockIdx.x]);
#endif
  atomicExch(&locks[0], 0);
}

int main() {
  transfer<<<2, 1>>>(zeroed<int>(2), zeroed<int>(1));
  return finish();
}
