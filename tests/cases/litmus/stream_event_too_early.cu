// An event is recorded before the work that it should mark.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void produce(int *data) { data[threadIdx.x] = 42; } // BUG: race
__global__ void consume(int *data, int *out) { out[threadIdx.x] = data[threadIdx.x]; } // BUG: race

int main() {
  Memory memory = zeroed();
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t done;
  cudaEventCreate(&done);
  cudaEventRecord(done, first);
  produce<<<1, 64, 0, first>>>(memory.data);
  FIX(cudaEventRecord(done, first));
  cudaStreamWaitEvent(second, done);
  consume<<<1, 64, 0, second>>>(memory.data, memory.out);
  return expect(memory, 42);
}
