// Correct: a launch from a kernel has its own kernel's clusters, and not those of its parent.
// nvcc: -rdc=true -arch=sm_90
// devices: cpu
// variants: O3
#include <cooperative_groups.h>
#include <cstdio>

__device__ void note(int *size) {
  if (blockIdx.x == 0) *size = cooperative_groups::this_cluster().num_blocks();
}

__global__ void alone(int *size) { note(size); }
__global__ void __cluster_dims__(4) in_fours(int *size) { note(size); }

__global__ void __cluster_dims__(2) parent(int *sizes) {
  if (blockIdx.x != 0) return;
  alone<<<3, 1>>>(sizes);
  in_fours<<<4, 1>>>(sizes + 1);
}

int main() {
  int *sizes;
  cudaMallocManaged(&sizes, 8);
  parent<<<2, 1>>>(sizes);
  cudaDeviceSynchronize();
  puts(sizes[0] == 1 && sizes[1] == 4 ? "ok" : "wrong");
}
