// Correct: each way of ordering two streams, a kernel that waits for a later one, host threads,
// and a cooperative launch.
// devices: cpu woven
// variants: O3
// nvcc: -arch=sm_80
#include <atomic>
#include <cooperative_groups.h>
#include <cstdio>
#include <thread>

__global__ void add(int *value) { ++*value; }
__global__ void signal(volatile int *flag) { *flag = 1; }

__global__ void await(volatile int *flag) {
  while (!*flag) {}
}

__global__ void rotate(int *values) {
  values[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  values[gridDim.x + blockIdx.x] = values[(blockIdx.x + 1) % gridDim.x];
}

int main() {
  int *value, *flag, *values, results[9];
  cudaStream_t first, second, blocking;
  cudaEvent_t event;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaStreamCreate(&blocking);
  cudaEventCreate(&event);
  cudaMalloc(&value, 4), cudaMalloc(&flag, 4), cudaMalloc(&values, 32);
  cudaMemset(flag, 0, 4);
  cudaMemset(value, 0, 4);

  add<<<1, 1, 0, blocking>>>(value);
  cudaStreamDestroy(blocking);
  add<<<1, 1>>>(value);
  add<<<1, 1, 0, cudaStreamPerThread>>>(value);
  cudaEventRecord(event, cudaStreamPerThread);
  cudaStreamWaitEvent(first, event);
  add<<<1, 1, 0, first>>>(value);
  while (cudaStreamQuery(first) == cudaErrorNotReady) std::this_thread::yield();
  add<<<1, 1, 0, second>>>(value);
  std::atomic<bool> called{false};
  cudaLaunchHostFunc(second, [](void *called) { *(std::atomic<bool> *)called = true; }, &called);
  while (!called) std::this_thread::yield();
  std::thread([&] { add<<<1, 1, 0, first>>>(value), cudaStreamSynchronize(first); }).join();
  add<<<1, 1, 0, second>>>(value);

  // CUDA loads a kernel at its first launch, which cannot happen while another one spins.
  cudaFuncAttributes loaded;
  cudaFuncGetAttributes(&loaded, signal);
  await<<<1, 1, 0, first>>>(flag);
  signal<<<1, 1, 0, second>>>(flag);
  cudaDeviceSynchronize();

  void *arguments[] = {&values};
  cudaLaunchCooperativeKernel((void *)rotate, 4, 1, arguments);
  cudaMemcpy(results, values, 32, cudaMemcpyDeviceToHost);
  cudaMemcpy(results + 8, value, 4, cudaMemcpyDeviceToHost);
  bool ok = cudaGetLastError() == cudaSuccess && results[4] == 1 && results[7] == 0 && results[8] == 7;
  puts(ok ? "ok" : "wrong");
}
