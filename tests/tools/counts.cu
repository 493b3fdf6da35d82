// Kernels with known counts. LANES is how many threads run a line, and WAYS how many go each way at
// its branch, least first. Marks with a G hold only without optimisation.

#include <cstdio>

__global__ void bounded(int *out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x; // LANES: 384
  if (i < n)                                     // WAYS: 84 300
    out[i] = i;                                  // LANES: 300
  if (i > 1000 + n)                              // WAYS: 0 384
    out[0] = n * 7;                              // LANES: 0
}

__global__ void triangle(volatile int *out) {
#pragma unroll 1
  for (int k = 0; k < threadIdx.x; k++) // G LANES: 2080
    out[threadIdx.x] = k;               // LANES: 2016
  out[threadIdx.x] = 1;                 // LANES: 64
}

__global__ void early(int *out, int n) {
  __shared__ int tile[64];
  if (threadIdx.x >= n) return;                   // WAYS: 48 80
  tile[threadIdx.x] = 1;                          // LANES: 80
  __syncthreads();                                // LANES: 80
  atomicAdd(out, tile[n - 1 - threadIdx.x]);      // LANES: 80
}

__device__ __forceinline__ void mark(volatile int *slot) {
  *slot = 2; // LANES: 40
}

__device__ __forceinline__ void outer(volatile int *slot) {
  mark(slot); // LANES: 8
}

__global__ void inlined(int *out) {
  mark(out + threadIdx.x);      // LANES: 32
  if (threadIdx.x % 4 == 0)     // WAYS: 8 24
    outer(out + threadIdx.x);   // LANES: 8
}

__device__ __noinline__ int fibonacci(int n) {
  if (n < 2) return n;                                                // G WAYS: 56 88
  return fibonacci(n - 1) + fibonacci(n - 2);                         // G LANES: 56
}

__device__ __noinline__ void even(int *slot) { *slot = 4; } // LANES: 16
__device__ __noinline__ void odd(int *slot) {
  if (threadIdx.x > 24) asm volatile("exit;");
  *slot = 5; // LANES: 12
}
__device__ void (*handlers[2])(int *) = {even, odd};

__global__ void calls(volatile int *out) {
  out[threadIdx.x] = fibonacci(threadIdx.x % 4 + 1);    // LANES: 32
  handlers[threadIdx.x % 2]((int *)out + threadIdx.x);  // LANES: 32
  out[threadIdx.x] = 6;                                 // LANES: 28
}

__device__ int sign(int n);
__constant__ int table[4] = {1, 2, 3, 4};

__global__ void constants(int *out) {
  out[threadIdx.x] = table[threadIdx.x % 4] * sign(threadIdx.x); // LANES: 64
}

__device__ __noinline__ int sign(int n) {
  if (n >= 0) return 1; // G LANES: 64
  return -1;            // G LANES: 0
}

__global__ void never(int *out) {
  *out = 8; // LANES: 0
}

int main() {
  int *out, host[512] = {};
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(out, host, sizeof host, cudaMemcpyHostToDevice);
  bounded<<<3, 128>>>(out, 300);
  triangle<<<1, 64>>>(out);
  early<<<dim3(1, 2), 64>>>(out, 40);
  inlined<<<1, 32>>>(out);
  calls<<<1, 32>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaMemsetAsync(out, 0, 64, stream);
  constants<<<1, 32, 0, stream>>>(out);
  constants<<<1, 32, 0, stream>>>(out);
  cudaFree(out);
  puts(cudaDeviceSynchronize() == cudaSuccess && host[0] == 6 && host[31] == 3 && host[299] == 299 ? "ok" : "wrong");
}
