// Calls and attributes that came after CUDA 13.0.
// needs: the newest CUDA
// variants: O3
#include "expect.h"
#include <atomic>

const int WORD_COUNT = 16 << 10;

__global__ void add_values(int *values) {
  extern __shared__ int words[];
  words[WORD_COUNT - 1] = values[1];
  values[0] += ((volatile int *)words)[WORD_COUNT - 1];
}

static std::atomic<bool> is_released;
static void wait_until_released(void *) {
  while (!is_released) {}
}

int main() {
  int *pinned, *values, result = 0;
  size_t parameter_count = 0;
  cudaStream_t stream;
  cudaStreamCreate(&stream), cudaMallocHost(&pinned, sizeof(int)), cudaMalloc(&values, 2 * sizeof(int));
  EXPECT_SUCCESS(cudaFuncGetParamCount((void *)add_values, &parameter_count));
  EXPECT(parameter_count == 1);

  EXPECT_SUCCESS(cudaLaunchHostFunc_v2(stream, wait_until_released, nullptr, cudaHostTaskSpinWait));
  cudaMemcpyAttributes attributes = {cudaMemcpySrcAccessOrderDuringApiCall};
  *pinned = 40;
  EXPECT_SUCCESS(cudaMemcpyWithAttributesAsync(values, pinned, sizeof(int), &attributes, stream));
  cudaMemcpy3DBatchOp operation = {{cudaMemcpyOperandTypePointer}, {cudaMemcpyOperandTypePointer}, {sizeof(int), 1, 1}, attributes.srcAccessOrder};
  operation.src.op.ptr.ptr = pinned, operation.dst.op.ptr.ptr = values + 1;
  *pinned = 1;
  EXPECT_SUCCESS(cudaMemcpy3DWithAttributesAsync(&operation, 0, stream));
  *pinned = 0;
  is_released = true;

  cudaLaunchAttribute mode = {cudaLaunchAttributeSharedMemoryMode};
  mode.val.sharedMemoryMode = cudaSharedMemoryModeAllowNonPortable;
  cudaLaunchConfig_t config = {1, 1, 4 * WORD_COUNT, stream, &mode, 1};
  EXPECT_SUCCESS(cudaLaunchKernelEx(&config, add_values, values));
  EXPECT_SUCCESS(cudaFuncSetAttribute(add_values, cudaFuncAttributeSharedMemoryMode, cudaSharedMemoryModeAllowNonPortable));
  cudaFuncAttributes function_attributes = {};
  cudaFuncGetAttributes(&function_attributes, add_values);
  EXPECT(function_attributes.sharedMemoryMode == cudaSharedMemoryModeAllowNonPortable);
  add_values<<<1, 1, 4 * WORD_COUNT, stream>>>(values);
  cudaMemcpy(&result, values, sizeof result, cudaMemcpyDeviceToHost);
  EXPECT(result == 42);
  puts("ok");
}
