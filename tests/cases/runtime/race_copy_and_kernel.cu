// Models double buffering that refills a half while the kernel may still be reading it.
// variants: O3
#include <cstdio>

__global__ void sum(const int *half, int *out) {
  atomicAdd(out, half[threadIdx.x]); // BUG: race
}

int main() {
  int *buffer, *out, *ones;
  cudaStream_t copies, kernels;
  cudaEvent_t filled, used[2];
  cudaStreamCreate(&copies), cudaStreamCreate(&kernels);
  cudaEventCreate(&filled), cudaEventCreate(used), cudaEventCreate(used + 1);
  cudaMalloc(&buffer, 256), cudaMalloc(&out, 4), cudaMallocHost(&ones, 128);
  cudaMemset(out, 0, 4);
  for (int i = 0; i < 32; i++) ones[i] = 1;
  for (int step = 0; step < 200; step++) {
    int *half = buffer + step % 2 * 32;
#ifdef FIXED
    cudaStreamWaitEvent(copies, used[step % 2]);
#endif
    cudaMemcpyAsync(half, ones, 128, cudaMemcpyHostToDevice, copies); // BUG: race
    cudaEventRecord(filled, copies);
    cudaStreamWaitEvent(kernels, filled);
    sum<<<1, 32, 0, kernels>>>(half, out);
    cudaEventRecord(used[step % 2], kernels);
  }
  cudaMemcpy(ones, out, 4, cudaMemcpyDeviceToHost);
  puts(*ones == 6400 ? "ok" : "wrong");
}
