// Each way to use a value that was never written. -DFIXED writes them all first.
#include "check.h"

__global__ void branch(int *in, int *out) {
  if (in[threadIdx.x] > 3) atomicAdd(out, 1); // BUG: uninitialized
}

__global__ void address(int *in, int *out) {
  atomicAdd(&out[in[threadIdx.x] & 31], 1); // BUG: uninitialized
}

__global__ void doubled(int *in, int *out) {
  out[threadIdx.x] = 2 * in[threadIdx.x]; // BUG: uninitialized
}

__global__ void counter(int *count) {
  atomicAdd(count, 1); // BUG: uninitialized
}

__global__ void copy(int *from, int *to) { to[threadIdx.x] = from[threadIdx.x]; }

__global__ void after_copy(int *in, int *out) {
  out[threadIdx.x] = in[threadIdx.x] + 1; // BUG: uninitialized
}

__global__ void one_byte(unsigned *in, unsigned *out) {
  *out = *in / 3; // BUG: uninitialized
}

__global__ void shared_tail(int *out, int count) {
  __shared__ int part[64];
  if (threadIdx.x < count) part[threadIdx.x] = 1;
  for (int step = 32; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step]; // MAYBE: uninitialized
  }
  if (threadIdx.x == 0) *out = part[0]; // BUG: uninitialized
}

__global__ void local_array(int *out, int count) {
  int values[64];
  for (int i = 0; i < count; i++) values[i] = i;
  out[threadIdx.x] = values[63 - threadIdx.x] * 3; // BUG: uninitialized
}

__global__ void accumulator(float *out, int count) {
#ifdef FIXED
  float sum = 0;
#else
  float sum;
#endif
  for (int i = 0; i < count; i++) sum += i;
  out[threadIdx.x] = sum; // BUG: uninitialized
}

int *input() {
#ifdef FIXED
  return zeroed<int>(32);
#else
  return unwritten<int>(32);
#endif
}

int main() {
  int *out = zeroed<int>(32), *copied = zeroed<int>(32), *partly = input();
  branch<<<1, 32>>>(input(), out);
  address<<<1, 32>>>(input(), out);
  doubled<<<1, 32>>>(input(), out);
  counter<<<1, 32>>>(input());
  copy<<<1, 32>>>(input(), copied);
  after_copy<<<1, 32>>>(copied, out);
  cudaMemset(partly, 1, 3);
  one_byte<<<1, 1>>>((unsigned *)partly, (unsigned *)out);
#ifdef FIXED
  int count = 64;
#else
  int count = 50;
#endif
  shared_tail<<<1, 64>>>(out, count);
  local_array<<<1, 32>>>(out, count);
  accumulator<<<1, 32>>>((float *)out, count);
  return finish();
}
