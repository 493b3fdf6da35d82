// A child opens its parent's memory and event, and adds to what the parent wrote.
// variants: O3
#include <cstdio>
#include <sys/wait.h>
#include <unistd.h>

__global__ void add(int *total, int value) { *total += value; }

int main() {
  struct { cudaIpcMemHandle_t memory; cudaIpcEventHandle_t event; } shared;
  int ends[2], *total, status, seen = 0;
  cudaEvent_t event;
  if (pipe(ends) != 0) return 2;
  if (fork() == 0) {
    if (read(ends[0], &shared, sizeof shared) != sizeof shared) return 2;
    cudaIpcOpenMemHandle((void **)&total, shared.memory, cudaIpcMemLazyEnablePeerAccess);
    cudaIpcOpenEventHandle(&event, shared.event);
    cudaStreamWaitEvent(0, event);
    add<<<1, 1>>>(total, 20);
    cudaDeviceSynchronize();
    return cudaIpcCloseMemHandle(total);
  }
  cudaMalloc(&total, 4);
  cudaMemset(total, 0, 4);
  cudaEventCreate(&event, cudaEventDisableTiming | cudaEventInterprocess);
  cudaIpcGetMemHandle(&shared.memory, total);
  cudaIpcGetEventHandle(&shared.event, event);
  add<<<1, 1>>>(total, 1);
  cudaEventRecord(event);
  if (write(ends[1], &shared, sizeof shared) != sizeof shared) return 2;
  wait(&status);
  cudaMemcpy(&seen, total, 4, cudaMemcpyDeviceToHost);
  puts(status == 0 && seen == 21 ? "ok" : "wrong");
}
