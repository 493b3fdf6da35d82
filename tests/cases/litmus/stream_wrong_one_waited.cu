// The host waits for the wrong stream.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void produce(int *data) { data[threadIdx.x] = 42; } // BUG: race
__global__ void consume(int *data, int *out) { out[threadIdx.x] = data[threadIdx.x]; } // BUG: race

int main() {
  Memory memory = zeroed();
  cudaStream_t first = new_stream(), second = new_stream();
  produce<<<1, 64, 0, first>>>(memory.data);
  cudaStreamSynchronize(EITHER(second, first));
  consume<<<1, 64, 0, second>>>(memory.data, memory.out);
  return expect(memory, 42);
}
