// Built with neither -g nor -lineinfo, a report gives functions and names both flags.
// variants: plain

__global__ void fill(int *out) {
  out[threadIdx.x] = 1; // BUG: out-of-bounds
}

int main() {
  int *out;
  cudaMalloc(&out, 64);
  fill<<<1, 32>>>(out);
  cudaDeviceSynchronize();
  cudaFree(out);
}
