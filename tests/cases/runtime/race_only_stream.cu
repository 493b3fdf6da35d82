// A program's only stream does not order the default one, which later reads a large result's end.
// -DFIXED waits, with a graph that is built by `cudaGraphAddNode`.
// variants: O3
#include <cstdio>
#include <unistd.h>

__global__ void fill(int *values) { values[blockIdx.x * blockDim.x + threadIdx.x] = 1; } // BUG: race

int main() {
  int *values, last = 0, count = 1 << 16;
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&values, count * sizeof(int));
#ifdef FIXED
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaGraphNode_t node;
  void *arguments[] = {&values};
  cudaGraphNodeParams parameters = {cudaGraphNodeTypeKernel};
  parameters.kernel = {(void *)fill, dim3(count / 256), dim3(256), 0, arguments};
  cudaGraphCreate(&graph, 0);
  cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &parameters);
  cudaGraphInstantiate(&executable, graph);
  cudaGraphLaunch(executable, stream);
  cudaStreamSynchronize(stream);
#else
  fill<<<count / 256, 256, 0, stream>>>(values);
  usleep(100000);
#endif
  cudaMemcpy(&last, values + count - 1, sizeof last, cudaMemcpyDeviceToHost); // BUG: race
  puts(last == 1 ? "ok" : "wrong");
}
