// A relaxed arrival at the cluster's barrier publishes an mbarrier's initialisation only after a fence.
// nvcc: -arch=sm_90
// variants: O3
#include <cstdio>
#include <cuda/ptx>

__global__ void __cluster_dims__(2, 1, 1) initialize_barrier() {
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) cuda::ptx::mbarrier_init(&barrier, 64); // BUG: race
#ifdef FIXED
  cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
#endif
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
  cuda::ptx::mbarrier_arrive(&barrier); // BUG: race
  while (!cuda::ptx::mbarrier_try_wait_parity(&barrier, 0)) {} // MAYBE: race
}

int main() {
  initialize_barrier<<<2, 64>>>();
  if (cudaDeviceSynchronize() == cudaSuccess) puts("ok");
}
