// One step too far, or off alignment, in each kind of memory. -DFIXED takes the step back.
#include "check.h"

__constant__ int weights[8] = {1, 2, 3, 4, 5, 6, 7, 8}, biases[8] = {1};

__global__ void constant(int *out, int step) {
  out[threadIdx.x] = weights[threadIdx.x + step] + biases[step]; // BUG: out-of-bounds
}

__global__ void dynamic_shared(int *out, int step) {
  extern __shared__ int cells[];
  cells[threadIdx.x + step] = 1; // BUG: out-of-bounds
}

__global__ void before_shared(int *out, int step) {
  __shared__ int low[32], high[32];
  low[threadIdx.x] = high[threadIdx.x] = 1;
  __syncthreads();
  out[threadIdx.x] = low[0] + high[(int)threadIdx.x - step]; // BUG: out-of-bounds
}

__global__ void two_local_arrays(int *out, int count, int step) {
  int low[4], high[4];
  for (int i = 0; i < count; i++) low[i] = high[i] = i + out[i];
  *out = low[count - 1 + step] + high[count - 1]; // BUG: out-of-bounds
}

struct Table {
  int values[4];
};

__global__ void parameter(int *out, const __grid_constant__ Table table, int step) {
  *out = table.values[3 + step]; // BUG: out-of-bounds
}

__global__ void wide(int *out, int step) {
  *(long long *)(out + step) = step; // BUG: misaligned
}

__global__ void vector_tail(int *out, int step) {
  ((int4 *)out)[step] = make_int4(1, 2, 3, step); // BUG: out-of-bounds
}

__global__ void null(int *pointer) {
  pointer[threadIdx.x] = 1; // BUG: out-of-bounds
}

int main() {
#ifdef FIXED
  int step = 0;
#else
  int step = 1;
#endif
  int *out = zeroed<int>(32);
  constant<<<1, 8>>>(out, step);
  dynamic_shared<<<1, 32, 32 * sizeof(int)>>>(out, step);
  before_shared<<<1, 32>>>(out, step);
  two_local_arrays<<<1, 1>>>(out, 4, step);
  parameter<<<1, 1>>>(out, {{1, 2, 3, 4}}, step);
  wide<<<1, 1>>>(out, step);
  vector_tail<<<1, 1>>>(zeroed<int>(6), step);
  null<<<1, 32>>>(step ? nullptr : out);
  return finish();
}
