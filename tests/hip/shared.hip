// Two races, in arrays that the compiler merges with each other and with the launch's shared memory.
#include <hip/hip_runtime.h>

__global__ void swap(int *out) {
  __shared__ short small[128];
  __shared__ int large[128];
  extern __shared__ int given[];
  int own = threadIdx.x, other = 127 - own;
  small[own] = large[own] = own;
  given[own] = own;
  out[own] = small[other];
  out[own] += given[other];
  __syncthreads();
  out[own] += large[other];
}

int main() {
  int *out;
  hipMalloc(&out, 512);
  swap<<<1, 128, 512>>>(out);
  hipDeviceSynchronize();
}
