// mistakes: block shared grid copy symbol freed
#include "expect.h"
#include <string>

__device__ int counts[4];

__global__ void __launch_bounds__(128) fill(int *out) { out[threadIdx.x] = 1; }

int main(int argc, char **argv) {
  std::string mistake = argc > 1 ? argv[1] : "";
  int *out, own[129] = {};
  OK(hipMalloc(&out, 128 * sizeof(int)));
  fill<<<1, 128>>>(out);
  if (mistake == "block") fill<<<1, 256>>>(out); // BUG block: api
  if (mistake == "shared") hipLaunchKernelGGL(fill, 1, 128, 65537, 0, out); // BUG shared: api
  if (mistake == "grid") fill<<<1 << 26, 128>>>(out); // BUG grid: api
  if (mistake == "copy") hipMemcpyDtoH(own, out, sizeof own); // BUG copy: out-of-bounds
  if (mistake == "symbol") hipMemcpyToSymbol(HIP_SYMBOL(counts), own, 20); // BUG symbol: out-of-bounds
  OK(hipFree(out));
  if (mistake == "freed") hipHostFree(out); // BUG freed: invalid-free
  return finish();
}
