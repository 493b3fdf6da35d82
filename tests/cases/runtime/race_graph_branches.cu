// Models a captured graph whose side branch reads what the main branch still writes. The graph is
// then updated, nested in another, and launched again.
// variants: O3
#include <cstdio>

__global__ void produce(int *data, int value) {
  data[threadIdx.x] = value; // BUG: race
}

__global__ void consume(const int *data, int *sum) {
  atomicAdd(sum, data[threadIdx.x]); // BUG: race
}

int *data, *sum, *result;
cudaStream_t stream, side;

cudaGraph_t capture(int value) {
  cudaEvent_t forked, joined;
  cudaGraph_t graph;
  cudaEventCreate(&forked), cudaEventCreate(&joined);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  cudaEventRecord(forked, stream);
  produce<<<1, 32, 0, stream>>>(data, value);
#ifdef FIXED
  cudaEventRecord(forked, stream);
#endif
  cudaStreamWaitEvent(side, forked);
  consume<<<1, 32, 0, side>>>(data, sum);
  cudaEventRecord(joined, side);
  cudaStreamWaitEvent(stream, joined);
  cudaMemcpyAsync(result, sum, 4, cudaMemcpyDeviceToHost, stream);
  cudaStreamEndCapture(stream, &graph);
  return graph;
}

int main() {
  cudaStreamCreate(&stream), cudaStreamCreate(&side);
  cudaMalloc(&data, 128), cudaMalloc(&sum, 4), cudaMallocHost(&result, 4);
  cudaMemset(data, 0, 128), cudaMemset(sum, 0, 4);
  cudaGraphExec_t executable, nested;
  cudaGraphExecUpdateResultInfo update;
  cudaGraphInstantiate(&executable, capture(1));
  cudaGraphLaunch(executable, stream);
  cudaGraphExecUpdate(executable, capture(10), &update);
  cudaGraphLaunch(executable, side);
  cudaDeviceSynchronize();
  bool ok = *result == 32 * 11;

  cudaGraph_t outer;
  cudaGraphNode_t cleared, child, last;
  cudaGraphCreate(&outer, 0);
  cudaMemsetParams clear = {sum, 0, 0, 4, 1, 1};
  cudaGraphAddMemsetNode(&cleared, outer, nullptr, 0, &clear);
  cudaGraphAddChildGraphNode(&child, outer, &cleared, 1, capture(2));
  void *arguments[] = {&data, &sum};
  cudaKernelNodeParams again = {(void *)consume, 1, 32, 0, arguments};
  cudaGraphAddKernelNode(&last, outer, &child, 1, &again);
  cudaGraphInstantiate(&nested, outer);
  again.blockDim = 8;
  cudaGraphExecKernelNodeSetParams(nested, last, &again);
  cudaGraphLaunch(nested, stream);
  cudaStreamSynchronize(stream);
  ok &= *result == 64;
  cudaMemcpy(result, sum, 4, cudaMemcpyDeviceToHost);
  puts(ok && *result == 80 && cudaGetLastError() == cudaSuccess ? "ok" : "wrong");
}
