// Models a graph that allocates its own scratch memory, and frees it one node too early.
// variants: O3
// devices: cpu
#include <cstdio>

__global__ void fill(int *scratch) { scratch[threadIdx.x] = 1; }

__global__ void sum(const int *scratch, int *out) {
  atomicAdd(out, scratch[threadIdx.x]); // BUG: use-after-free
}

int main() {
  int *scratch, *out, result;
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  cudaStreamCreate(&stream), cudaMalloc(&out, 4), cudaMemset(out, 0, 4);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaMallocAsync(&scratch, 128, stream);
  fill<<<1, 32, 0, stream>>>(scratch);
#ifndef FIXED
  cudaFreeAsync(scratch, stream);
#endif
  sum<<<1, 32, 0, stream>>>(scratch, out);
#ifdef FIXED
  cudaFreeAsync(scratch, stream);
#endif
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&executable, graph);
  for (int i = 0; i < 3; i++) cudaGraphLaunch(executable, stream);
  cudaGraphExecDestroy(executable), cudaGraphDestroy(graph);
  cudaMemcpy(&result, out, 4, cudaMemcpyDeviceToHost);
  puts(result == 96 ? "ok" : "wrong");
}
