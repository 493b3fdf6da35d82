// A race that rocPRIM makes on purpose is not reported. The same race in the user's code is.
// mistakes: own
#include "expect.h"

__global__ void radix_sort_onesweep_iteration_of_user(int *out) {
  __shared__ int keys[2];
  keys[threadIdx.x != 0] = threadIdx.x; // BUG own: race
  __syncthreads();
  out[threadIdx.x] = keys[0];
}

__global__ void radix_sort_onesweep_iteration(int *out);

int main(int count, char **) {
  int *out;
  OK(hipMalloc(&out, 128 * sizeof *out));
  (count > 1 ? radix_sort_onesweep_iteration_of_user : radix_sort_onesweep_iteration)<<<1, 128>>>(out);
  OK(hipDeviceSynchronize());
  return finish();
}

#line 1 "/include/rocprim/sort.hpp"
__global__ void radix_sort_onesweep_iteration(int *out) {
  __shared__ int keys[2];
  keys[threadIdx.x != 0] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = keys[0];
}
