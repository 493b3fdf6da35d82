// Each device has its own variables, and reaches another's memory only as its peer.
// -DFIXED makes it one.
// variants: O3
// devices: cpu
// check: --devices 2
#include <cstdio>

__device__ int own;

__global__ void store(int *out) { *out = own; } // BUG: access-rights

int main() {
  int *memory[2], count, seen[2] = {};
  cudaGetDeviceCount(&count);
  for (int device = 0; device < count; device++) {
    int value = 10 + device;
    cudaSetDevice(device);
    cudaMalloc(&memory[device], 4);
    cudaMemcpyToSymbol(own, &value, 4);
  }
  for (int device = 0; device < count; device++) {
    cudaSetDevice(device);
#ifdef FIXED
    cudaDeviceEnablePeerAccess(1 - device, 0);
#endif
    store<<<1, 1>>>(memory[1 - device]);
    cudaMemcpy(&seen[device], memory[1 - device], 4, cudaMemcpyDeviceToHost);
  }
  cudaPointerAttributes attributes;
  cudaPointerGetAttributes(&attributes, memory[1]);
  puts(seen[0] == 10 && seen[1] == 11 && attributes.device == 1 ? "ok" : "wrong");
}
