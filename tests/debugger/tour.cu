// Variables of each kind and space. Tests find their lines by the labels.
#include <cstdio>

struct Scale { int count; float factor; };
struct Mixed { int whole; double part; };

__device__ int counter = 7;
__constant__ float table[4] = {1, 2, 3, 4};

__device__ float twice(float value) {
  float result = value * 2;  // twice
  return result;
}

__forceinline__ __device__ int plus(int a, int b) {
  int sum = a + b;  // plus
  return sum;
}

__device__ int factorial(int n) {
  if (n < 2)
    return 1;  // base
  return n * factorial(n - 1);
}

__device__ Mixed split(int n) { return {n, n + 0.5}; }

__global__ void tour(float *out, const float *in, Scale scale, int bias) {
  __shared__ float tile[64];
  extern __shared__ int extra[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;  // first
  float own[4];
  for (int j = 0; j < 4; j++)
    own[j] = in[i] * table[j];  // loop
  tile[threadIdx.x] = own[i % 4];  // fill
  extra[threadIdx.x] = -i;
  __syncthreads();  // barrier
  float mirrored = twice(tile[63 - threadIdx.x]);  // call
  int total = 0;
  if (i % 2)  // branch
    total = plus(i, 100);  // odd
  Mixed mixed = split(i);  // joined
  total += factorial(scale.count) + bias + counter + mixed.whole - i;
  out[i] = mirrored * scale.factor + total;  // store
}  // end

__global__ void second(float *out) {
  out[threadIdx.x] += 0;  // second
}

int main(int argc, char **argv) {
  float host[256], *in, *out;
  for (int i = 0; i < 256; i++) host[i] = i;
  cudaMalloc(&in, sizeof host);
  cudaMalloc(&out, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  tour<<<4, 64, 256>>>(out, in, Scale{3, 0.5f}, argc - 1);  // launch
  second<<<1, 32>>>(out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  printf("out: %g %g %g\n", host[0], host[1], host[255]);  // print
}
