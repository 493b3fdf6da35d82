// A launch that keeps writing much memory, which makes checkpoints dear.
__global__ void stream(float *to, const float *from) {
  for (int round = 0; round < 16; round++) {
    long i = (blockIdx.x * 16L + round) * blockDim.x + threadIdx.x;
    float value = from[i] + round;
    to[i] = value;  // store
  }
}

int main() {
  float *to, *from;
  cudaMalloc(&to, 256 << 20);
  cudaMalloc(&from, 256 << 20);
  cudaMemset(from, 0, 256 << 20);
  stream<<<1 << 14, 256>>>(to, from);
  cudaDeviceSynchronize();
}
