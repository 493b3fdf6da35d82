// Correct: barriers and warp operations that only some threads reach.
#include "check.h"
#include <cooperative_groups.h>

namespace cg = cooperative_groups;

__global__ void early_return(int *out, int count) {
  __shared__ int cells[64];
  if (threadIdx.x >= count) return;
  cells[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = cells[count - 1 - threadIdx.x];
}

__global__ void barrier_for_some_blocks(int *out) {
  if (blockIdx.x % 2) __syncthreads();
  out[blockIdx.x * 32 + threadIdx.x] = 5;
}

__global__ void unused_absent_lanes(int *out, int count) {
  if (threadIdx.x >= count) return;
  int next = __shfl_down_sync(~0u, threadIdx.x, 1);
  out[threadIdx.x] = threadIdx.x + 1 < count ? next : count;
}

__global__ void meet_from_two_branches(int *out) {
  int value;
  if (threadIdx.x % 2) value = 2 * __shfl_xor_sync(~0u, threadIdx.x, 1);
  else value = __shfl_xor_sync(~0u, threadIdx.x, 1) + threadIdx.x + 1;
  out[threadIdx.x] = value;
}

__global__ void aggregated_counter(int *count, int *out) {
  if (threadIdx.x % 3) return;
  auto active = cg::coalesced_threads();
  int first = 0;
  if (active.thread_rank() == 0) first = atomicAdd(count, active.size());
  out[active.shfl(first, 0) + active.thread_rank()] = 1;
}

__global__ void counted(int *out) { out[threadIdx.x] = __syncthreads_count(threadIdx.x % 4 == 0); }

int main() {
  int *out = zeroed<int>(64);
  early_return<<<1, 64>>>(out, 40);
  EXPECT(out, 40, 39 - i);
  barrier_for_some_blocks<<<2, 32>>>(out);
  EXPECT(out, 64, 5);
#ifndef __HIP__ // It traps unless a mask names exactly the lanes that are in the call.
  unused_absent_lanes<<<1, 32>>>(out, 20);
  EXPECT(out, 20, i + 1);
  meet_from_two_branches<<<1, 32>>>(out);
  EXPECT(out, 32, 2 * (i ^ 1));
#endif
  aggregated_counter<<<1, 64>>>(zeroed<int>(1), out);
  EXPECT(out, 22, 1);
  counted<<<1, 60>>>(out);
  EXPECT(out, 60, 15);
  return finish();
}
