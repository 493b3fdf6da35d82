// The compiler adds constants to the addresses of variables, which then point into their neighbours.
// mistakes: overflow
#include "expect.h"

__device__ int count = 2, first[8] = {1, 2, 3, 4, 5, 6, 7, 8}, second[8] = {10, 20}, third[8] = {100, 200};

__global__ void sum(int *out, int back, int stray) {
  int total = 0;
  for (int value : first) total += value;
  for (int *at = second + 8; at != second + back;) total += *--at;
  total += (third - 3000)[threadIdx.x + 3000] + (first - 1)[count];
  out[threadIdx.x] = total + second[stray]; // BUG overflow: out-of-bounds
}

int main(int argc, char **) {
  int *out;
  OK(hipMallocManaged(&out, 8));
  sum<<<1, 2>>>(out, 1, argc > 1 ? 8 : 7);
  OK(hipDeviceSynchronize());
  EXPECT(out[0] == 158 && out[1] == 258);
  return finish();
}
