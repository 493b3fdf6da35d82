// `sin.approx.2pi`, from PTX 9.5.
// needs: the newest CUDA
// variants: O3
#include <cstdio>

__global__ void compute_sine(float *value) { *value = __sin2pif(*value); }

int main() {
  float *value;
  cudaMallocManaged(&value, sizeof(float));
  *value = 0.25f;
  compute_sine<<<1, 1>>>(value);
  cudaDeviceSynchronize();
  puts(fabsf(*value - 1) < 1e-5f ? "ok" : "wrong");
}
