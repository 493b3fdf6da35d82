// Threads that go round a barrier or a warp operation, and carry on. -DFIXED takes them all through.
#include "check.h"

__global__ void barrier_in_branch(int *out, int count) {
  if (threadIdx.x < count) {
    out[64 + threadIdx.x] = 1;
    __syncthreads(); // BUG: barrier
  }
  out[threadIdx.x] = 2;
}

__global__ void uneven_loop(int *out, int count) {
  int sum = 0;
  for (int i = threadIdx.x; i < 64 + count; i += 64) {
    sum += out[64 + threadIdx.x];
    __syncthreads(); // BUG: barrier
  }
  out[threadIdx.x] = sum;
}

__global__ void uneven_loop_at_the_end(int *out, int count) {
  for (int i = threadIdx.x; i < 64 + count; i += 64) {
    out[i] = i;
    __syncthreads(); // BUG: barrier
  }
}

__global__ void vote_in_branch(int *out, int count) {
  int ayes = 0;
  if (threadIdx.x < count) ayes = __ballot_sync(~0u, threadIdx.x % 2); // BUG: warp-sync
  out[threadIdx.x] = ayes;
}

__global__ void reads_returned_lane(int *out, int count) {
  if (threadIdx.x >= count) return;
  int sum = threadIdx.x;
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step); // BUG: warp-sync // Not in HIP: the vote above traps, which ends the context.
  if (threadIdx.x % 32 == 0) out[threadIdx.x] = sum;
}

__global__ void left_out_of_mask(int *out, int count) {
  out[threadIdx.x] = 1;
  __syncwarp(count == 64 ? ~0u : 0xffff); // BUG: warp-sync // Not in HIP: its __syncwarp has no mask.
}

int main() {
#ifdef FIXED
  int count = 64;
#else
  int count = 40;
#endif
  int *out = zeroed<int>(128);
  for (auto kernel : {barrier_in_branch, uneven_loop, uneven_loop_at_the_end, vote_in_branch,
                      reads_returned_lane, left_out_of_mask})
    kernel<<<1, 64>>>(out, count);
  return finish();
}
