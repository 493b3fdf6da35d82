// Probes for optional features, as PyTorch and Triton do, and handles each refusal.
// variants: O3
// mistakes: mode attribute limit portable
#include "driver.h"
#include <string>

// CU_FUNC_ATTRIBUTE_SHARED_MEMORY_MODE and its values, which CUDA 13.0's header lacks.
const auto SHARED_MEMORY_MODE = CUfunction_attribute(17);
const int REQUIRE_PORTABLE = 1, ALLOW_OVERSIZED = 3;
const int WORD_COUNT = 16 << 10;

__global__ void write_last_word(int *output) {
  extern __shared__ int words[];
  words[WORD_COUNT - 1] = 7;
  *output = ((volatile int *)words)[WORD_COUNT - 1];
}

static void CUDA_CB ignore_message(void *, CUlogLevel, char *, size_t) {}
static void CUDA_CB ignore_notification(cudaAsyncNotificationInfo_t *, void *, cudaAsyncCallbackHandle_t) {}

#define PROBE(name, ...) ((decltype(&name))driver_function(#name))(__VA_ARGS__)

int main(int argument_count, char **arguments) {
  std::string mistake = argument_count > 1 ? arguments[1] : "";
  int *output, result = 0;
  cudaMalloc(&output, sizeof result);
  CUlogsCallbackHandle log_callback;
  DRIVER(cuLogsRegisterCallback, ignore_message, nullptr, &log_callback);

  cudaAsyncCallbackHandle_t notification;
  cudaDeviceRegisterAsyncNotification(0, ignore_notification, nullptr, &notification);
  CUdevResource resource;
  PROBE(cuDeviceGetDevResource, 0, &resource, CU_DEV_RESOURCE_TYPE_SM);
  CUfunction function;
  cudaGetFuncBySymbol(&function, (void *)write_last_word);
  auto set_attribute = (decltype(&cuFuncSetAttribute))driver_function("cuFuncSetAttribute");
  set_attribute(function, CUfunction_attribute(30), 1);
  cudaDeviceSetLimit(cudaLimit(30), 1);
  if (set_attribute(function, SHARED_MEMORY_MODE, ALLOW_OVERSIZED))
    set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 4 * WORD_COUNT);

  write_last_word<<<1, 1, 4 * WORD_COUNT>>>(output);
  if (mistake == "mode") set_attribute(function, SHARED_MEMORY_MODE, 99); // BUG mode: api
  if (mistake == "attribute") set_attribute(function, CUfunction_attribute(9999), 1); // BUG attribute: api
  if (mistake == "limit") set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 1 << 20); // BUG limit: api
  if (mistake == "portable" && set_attribute(function, SHARED_MEMORY_MODE, REQUIRE_PORTABLE))
    set_attribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 0);
  write_last_word<<<1, 1, 4 * WORD_COUNT>>>(output); // BUG portable: api
  cudaMemcpy(&result, output, sizeof result, cudaMemcpyDeviceToHost);
  DRIVER(cuLogsUnregisterCallback, log_callback);
  puts(result == 7 ? "ok" : "wrong");
}
