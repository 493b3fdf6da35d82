// A copy on one stream overwrites what a kernel on another reads.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void consume(int *data, int *out) { out[threadIdx.x] = data[threadIdx.x]; } // BUG: race

int main() {
  Memory memory = zeroed();
  cudaStream_t compute = new_stream(), copy = EITHER(new_stream(), compute);
  consume<<<1, 64, 0, compute>>>(memory.data, memory.out);
  cudaMemcpyAsync(memory.data + 60, memory.flag, 64, cudaMemcpyDeviceToDevice, copy); // BUG: race
  return expect(memory, 0);
}
