// What only AMD's machine code shows. Tests find their lines by the labels.
#include <hip/hip_runtime.h>
#include <cstdio>

__shared__ short outside[3];

__global__ void arrays(int *out) {
  __shared__ char letters[5];
  __shared__ int second[20], first[20];
  __shared__ double total;
  __shared__ float larger[33];
  __shared__ int count;
  int t = threadIdx.x;
  if (t < 3) outside[t] = -t - 1;
  if (t < 5) letters[t] = t < 4 ? 'a' + t : 0;
  if (t < 20) first[t] = t, second[t] = 100 + t;
  if (t < 33) larger[t] = t / 2.f;
  if (t == 0) total = 2.5, count = 77;
  __syncthreads();
  int sum = outside[t % 3] + letters[t % 5] + first[t % 20] + second[t % 20];
  out[t] = sum + larger[t % 33] + total + count;
}

__global__ void sides(int *out) {
  int t = threadIdx.x, value = 0;
  if (t % 4 == 1) {  // choice
    value = 10;      // then
  } else {
    value = 20;  // else
  }
  out[t] = value;  // after
}

// Each wave is short, and the launch is long.
__global__ void many(int *out) {
  if (blockIdx.x == ~0u) out[threadIdx.x] = 1;  // many
}

__device__ int peek(int *flag) { return __hip_atomic_load(flag, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

__global__ void waits(int *flags) {
  if (blockIdx.x == 1) {
    atomicExch(flags, 1);
    return;
  }
  while (peek(flags) == 0) {}
  atomicExch(flags + 1, 1);  // woken
  while (atomicAdd(flags + 2, 0) == 0) {}  // forever
}

// The word around the last byte reaches past the allocation.
__global__ void bytes(char *five) { __hip_atomic_fetch_or(five + threadIdx.x, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

int main(int argc, char **) {
  int *out, host[40];
  hipMalloc(&out, 1024);
  hipMemset(out, 0, 1024);
  if (argc == 2) many<<<1 << 23, 256>>>(out);
  if (argc == 3) waits<<<2, 64>>>(out);
  char *five;
  hipMalloc(&five, 5);
  hipMemset(five, 0, 5);
  bytes<<<1, 5>>>(five);
  arrays<<<1, 40>>>(out);
  sides<<<1, 40>>>(out);
  hipMemcpy(host, out, sizeof host, hipMemcpyDeviceToHost);
  printf("out: %d %d %d\n", host[0], host[1], host[39]);
}
