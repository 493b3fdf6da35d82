// Known access patterns, in two warps. GLOBAL gives a line's requests and sectors, SHARED its
// requests and bank conflicts, and DIVERGENT how often its warps part.

#include <cstdio>

__global__ void sectors(volatile float *floats, volatile char *bytes, float4 *vectors, int *counter) {
  int t = threadIdx.x;
  floats[t] = 1;                           // GLOBAL: 2 8
  floats[t + 1] = 1;                       // GLOBAL: 2 10
  floats[2 * t] = 1;                       // GLOBAL: 2 16
  floats[33 * t] = 1;                      // GLOBAL: 2 64
  floats[63 - t] = 1;                      // GLOBAL: 2 8
  floats[t % 2 * 1024] = 1;                // GLOBAL: 2 4
  bytes[t] = 1;                            // GLOBAL: 2 2
  vectors[t] = make_float4(t, t, t, t);    // O GLOBAL: 2 32
  atomicAdd(counter, t * t);               // O GLOBAL: 2 2
  if (t % 32 < 8)                          // DIVERGENT: 2
    floats[t] = 2;                         // GLOBAL: 2 2
  if (t < 32)                              // DIVERGENT: 0
    bytes[t] = 2;                          // GLOBAL: 1 1
}

__global__ void banks() { // <b>&amp;</b><script>document.title = 1</script>
  __shared__ __align__(16) volatile float words[64 * 34];
  volatile double *doubles = (volatile double *)words;
  volatile char *bytes = (volatile char *)words;
  int t = threadIdx.x;
  words[t] = 1;                            // SHARED: 2 0
  words[2 * t] = 1;                        // SHARED: 2 2
  words[32 * t] = 1;                       // SHARED: 2 62
  words[33 * t] = 1;                       // SHARED: 2 0
  words[5] = 1;                            // SHARED: 2 0
  words[t % 4 * 32] = 1;                   // SHARED: 2 6
  bytes[t] = 1;                            // SHARED: 2 0
  bytes[128 * t] = 1;                      // SHARED: 2 62
  words[t % 2 * 2080 + t / 2 % 2 * 32] = 1; // SHARED: 2 6
  doubles[t] = 1;                          // SHARED: 2 0
  doubles[2 * t] = 1;                      // SHARED: 2 4
  doubles[16 * t] = 1;                     // SHARED: 2 60
}

// Patterns of every density, with some lanes idle, through a pointer that may lead to either space.
template <class T> __global__ void scattered(T *global, int rounds) {
  __shared__ T shared[1024];
  unsigned random = threadIdx.x * 2654435761u + 12345;
#pragma unroll 1
  for (int round = 0; round < rounds; round++) {
    random = random * 1664525 + 1013904223;
    unsigned index = round % 3 == 0 ? threadIdx.x * (round % 7) + round : random >> 22 >> round % 9;
    T *where = round % 5 == 4 ? (random & 256 ? global : shared) : round % 2 ? global : shared;
    if (random >> 12 & 3 || round % 4) where[index] = global[1024 + (index ^ 1)];
    __syncwarp();
  }
}

int main() {
  char *memory;
  cudaMalloc(&memory, 1 << 16);
  sectors<<<1, 64>>>((float *)memory, memory, (float4 *)memory, (int *)memory);
  banks<<<1, 64>>>();
  scattered<<<1, 64>>>((short *)memory, 60);
  scattered<<<1, 64>>>((float *)memory, 60);
  scattered<<<1, 64>>>((double *)memory, 60);
  scattered<<<1, 64>>>((float4 *)memory, 60);
  puts(cudaDeviceSynchronize() == cudaSuccess ? "ok" : "wrong");
}
