// Correct: common idioms that mix plain and atomic accesses, or load more than they use.
#include "check.h"

// The plain load is only a guess, which the loop verifies.
__global__ void maximum(float *best) {
  int *word = (int *)best, old = *word, assumed;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, __float_as_int(fmaxf(blockIdx.x * 64 + threadIdx.x, __int_as_float(assumed))));
  } while (old != assumed);
}

// The block that draws the last ticket has seen every other block's.
__global__ void reset_by_the_last(unsigned *tickets) {
  __shared__ bool last;
  if (threadIdx.x == 0) last = atomicInc(tickets, gridDim.x) == gridDim.x - 1;
  __syncthreads();
  if (last && threadIdx.x == 33) *tickets = 7;
}

__global__ void fourth_from_three(float4 *points) {
  float4 other = points[(threadIdx.x + 1) % 64];
  points[threadIdx.x].w = other.x + other.y + other.z;
}

int main() {
  float *best = zeroed<float>(1);
  maximum<<<5, 64>>>(best);
  EXPECT(best, 1, 319);
  unsigned *tickets = zeroed<unsigned>(1);
  reset_by_the_last<<<5, 64>>>(tickets);
  EXPECT(tickets, 1, 7);
  float *points = upload(std::vector<float>(256, 1));
  fourth_from_three<<<1, 64>>>((float4 *)points);
  EXPECT(points, 256, i % 4 == 3 ? 3 : 1);
  return finish();
}
