// Makes one launch on mock_driver.c, with its arguments in a buffer, and then the calls that its argument names.
#include <cuda.h>
#include <string>

static const char *PTX = R"(.version 8.0
.target sm_90
.address_size 64
.entry nothing(.param .u32 first, .param .align 64 .b8 second[64]) { ret; })";

static void fill_twice(const std::string &order) {
  CUdeviceptr memory;
  CUstream first, second;
  CUevent event;
  cuMemAlloc(&memory, 64), cuEventCreate(&event, 0);
  cuStreamCreate(&first, CU_STREAM_NON_BLOCKING), cuStreamCreate(&second, CU_STREAM_NON_BLOCKING);
  cuMemsetD8Async(memory, 1, 64, first);
  if (order == "context-records") cuCtxRecordEvent(nullptr, event), cuStreamWaitEvent(second, event, 0);
  if (order == "context-waits") cuEventRecord(event, first), cuCtxWaitEvent(nullptr, event);
  cuMemsetD8Async(memory, 2, 64, second);
}

int main(int, char **arguments) {
  CUmodule module;
  CUfunction kernel;
  cuInit(0), cuModuleLoadData(&module, PTX), cuModuleGetFunction(&kernel, module, "nothing");
  int buffer[28] = {1};
  buffer[12] = 2;
  size_t size = sizeof buffer;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, buffer, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);

  std::string calls = arguments[1];
  CUDA_LAUNCH_PARAMS each[2] = {{kernel}, {kernel}};
  if (calls == "old-launches") cuLaunchGrid(kernel, 1, 1), cuLaunchCooperativeKernelMultiDevice(each, 2, 0);
  else if (calls != "none") fill_twice(calls);
}
