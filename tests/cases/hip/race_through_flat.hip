// A pointer that may be shared or global reaches shared memory by a second address.
#include "expect.h"

__global__ void relay(int *out, const int *table, int is_staged) {
  __shared__ int staged[128];
  unsigned t = threadIdx.x;
  staged[t] = 0;
  __syncthreads();
  staged[t] = t; // BUG: race
  const int *from = is_staged ? staged : table;
  out[t] = from[127 - t]; // BUG: race
}

int main() {
  int *out, *table;
  OK(hipMalloc(&out, 512));
  OK(hipMalloc(&table, 512));
  OK(hipMemset(table, 0, 512));
  relay<<<1, 128>>>(out, table, 1);
  OK(hipDeviceSynchronize());
  return finish();
}
