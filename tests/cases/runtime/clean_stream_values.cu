// A stream waits for a word that another writes later, which orders their kernels.
// variants: O3
#include "driver.h"

__global__ void add(int *total, int value) { *total = 10 * *total + value; }

int main() {
  int *words, total = 0;
  cudaMalloc(&words, 8);
  cudaMemset(words, 0, 8);
  add<<<1, 1>>>(words, 0);
  cudaDeviceSynchronize();
  cudaStream_t first, second;
  for (auto stream : {&first, &second}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  DRIVER(cuStreamWaitValue32, second, (CUdeviceptr)(words + 1), 3, CU_STREAM_WAIT_VALUE_GEQ);
  add<<<1, 1, 0, second>>>(words, 2);
  bool waits = cudaStreamQuery(second) == cudaErrorNotReady;
  add<<<1, 1, 0, first>>>(words, 1);
  DRIVER(cuStreamWriteValue32, first, (CUdeviceptr)(words + 1), 5, 0);
  cudaDeviceSynchronize();
  cudaMemcpy(&total, words, 4, cudaMemcpyDeviceToHost);
  puts(waits && total == 12 ? "ok" : "wrong");
}
