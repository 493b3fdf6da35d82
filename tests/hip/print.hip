// Many waves print at once, and then the host prints the same.
#include <cstdio>
#include <hip/hip_runtime.h>

#define LONG "a text that takes more than the fifty-six bytes which one packet has for a lane"

__host__ __device__ void describe(int t) {
  if (t % 3) printf("%3d %-6s|%+.2f %#llx %c %hhd %*u%%\n", t, t % 2 ? "odd" : "even", t / 8.0f, t * 0x123456789ll, 'a' + t % 26, t, t % 5, 7u);
  else printf("%d: %.9s, %s\n", t, LONG, &LONG[t % 20]);
}

__global__ void describe_all() { describe(blockIdx.x * blockDim.x + threadIdx.x); }

int main() {
  describe_all<<<4, 100>>>();
  hipDeviceSynchronize();
  puts("host");
  for (int t = 0; t < 400; t++) describe(t);
}
