// Models scratch memory that is freed in one stream while a kernel of another may still read it.
// The pause lets the kernel win, which must not hide the bug.
// variants: O3
#include <cstdio>
#include <unistd.h>

__global__ void sum(const int *scratch, int *out) {
  atomicAdd(out, scratch[threadIdx.x]); // BUG: use-after-free
}

int main() {
  int *scratch, *out, result;
  cudaStream_t owner, user;
  cudaEvent_t event;
  cudaStreamCreate(&owner), cudaStreamCreate(&user), cudaEventCreate(&event);
  cudaMalloc(&out, 4), cudaMemset(out, 0, 4);
  cudaMallocAsync(&scratch, 128, owner);
  cudaMemsetAsync(scratch, 1, 128, owner);
  cudaEventRecord(event, owner);
  cudaStreamWaitEvent(user, event);
  sum<<<1, 32, 0, user>>>(scratch, out);
  usleep(50000);
#ifdef FIXED
  cudaEventRecord(event, user);
  cudaStreamWaitEvent(owner, event);
#endif
  cudaFreeAsync(scratch, owner);
  cudaMemcpy(&result, out, 4, cudaMemcpyDeviceToHost);
  puts(result == 32 * 0x01010101 ? "ok" : "wrong");
}
