// With separate compilation too, the checked code is that of the cubin that the device loads.
// nvcc: -rdc=true -gencode arch=compute_90,code=sm_90 -gencode arch=compute_120,code=compute_120
// variants: O3
#include "check.h"

__global__ void get_architecture(int *architecture) {
#ifdef __CUDA_ARCH__
  *architecture = __CUDA_ARCH__;
#endif
}

int main() {
  int *architecture = zeroed<int>(1);
  get_architecture<<<1, 1>>>(architecture);
  EXPECT(architecture, 1, 900);
  return finish();
}
