// Entry points, logs, advice, graph queries and the events of a whole context.
// variants: O3
// nvcc: -Wno-deprecated-declarations
#include "driver.h"
#include "expect.h"
#include <cstring>
#include <initializer_list>
#include <unistd.h>

__global__ void add_one(int *value) { *value += 1; }
static void delay_stream(void *) { usleep(50000); }

static void test_entry_points() {
  for (const char *symbol : {"cuMemcpyBatchAsync", "cuCtxGetDevice", "cuCtxSynchronize"}) {
    void *address = nullptr;
    cudaGetDriverEntryPoint(symbol, &address, cudaEnableDefault);
    EXPECT(address && address == driver_function(symbol));
  }
}

static void test_logs() {
  cudaLogIterator iterator;
  char text[256];
  size_t size = sizeof text;
  EXPECT_SUCCESS(cudaLogsCurrent(&iterator, 0));
  EXPECT_SUCCESS(cudaLogsDumpToMemory(&iterator, text, &size, 0));
  EXPECT(size == 0);
}

static int get_range_attribute(cudaMemRangeAttribute attribute, void *start, size_t size) {
  int value;
  EXPECT_SUCCESS(cudaMemRangeGetAttribute(&value, sizeof value, attribute, start, size));
  return value;
}

static void test_advice(cudaStream_t stream) {
  size_t half = 2 << 20, first_index = 0;
  char *memory;
  cudaMallocManaged(&memory, 2 * half);
  cudaMemLocation device = {cudaMemLocationTypeDevice, 0}, host = {cudaMemLocationTypeHost, 0};
  cudaMemAdvise(memory, half, cudaMemAdviseSetReadMostly, device);
  cudaMemAdvise(memory, 2 * half, cudaMemAdviseSetPreferredLocation, host);
  cudaMemAdvise(memory, 2 * half, cudaMemAdviseSetAccessedBy, device);
  void *second_half = memory + half;
  EXPECT_SUCCESS(cudaMemDiscardBatchAsync(&second_half, &half, 1, 0, stream));
  EXPECT_SUCCESS(cudaMemPrefetchBatchAsync(&second_half, &half, 1, &device, &first_index, 1, 0, stream));
  EXPECT(get_range_attribute(cudaMemRangeAttributeReadMostly, memory, half) == 1);
  EXPECT(get_range_attribute(cudaMemRangeAttributeReadMostly, memory, 2 * half) == 0);
  EXPECT(get_range_attribute(cudaMemRangeAttributePreferredLocation, memory, 2 * half) == cudaCpuDeviceId);
  EXPECT(get_range_attribute(cudaMemRangeAttributeAccessedBy, second_half, half) == 0);
  EXPECT(get_range_attribute(cudaMemRangeAttributeLastPrefetchLocation, second_half, half) == 0);
  EXPECT(get_range_attribute(cudaMemRangeAttributeLastPrefetchLocation, memory, 2 * half) == cudaInvalidDeviceId);
}

static void test_graph(int *value) {
  cudaGraph_t graph;
  cudaGraphNode_t copy, first, second;
  int host_value;
  void *arguments[] = {&value};
  cudaKernelNodeParams kernel = {(void *)add_one, 1, 1, 0, arguments};
  cudaGraphCreate(&graph, 0);
  cudaGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, value, &host_value, sizeof(int), cudaMemcpyHostToDevice);
  cudaGraphAddKernelNode(&first, graph, &copy, 1, &kernel), cudaGraphAddKernelNode(&second, graph, &first, 1, &kernel);
  cudaMemcpy3DParms parameters;
  EXPECT_SUCCESS(cudaGraphMemcpyNodeGetParams(copy, &parameters));
  EXPECT(parameters.dstPtr.ptr == value && parameters.srcPtr.ptr == &host_value && parameters.extent.width == sizeof(int));
  EXPECT(parameters.kind == cudaMemcpyHostToDevice);

  cudaKernelNodeAttrValue attribute = {}, copied = {};
  attribute.cooperative = 1;
  cudaGraphKernelNodeSetAttribute(first, cudaKernelNodeAttributeCooperative, &attribute);
  EXPECT_SUCCESS(cudaGraphKernelNodeCopyAttributes(second, first));
  cudaGraphKernelNodeGetAttribute(second, cudaKernelNodeAttributeCooperative, &copied);
  EXPECT(copied.cooperative == 1);

  char path[] = "/tmp/graph_XXXXXX", text[4096] = {};
  int file = mkstemp(path);
  EXPECT_SUCCESS(cudaGraphDebugDotPrint(graph, path, 0));
  EXPECT(read(file, text, sizeof text - 1) > 0 && unlink(path) == 0);
  EXPECT(strstr(text, "digraph") && strstr(text, "add_one") && strstr(text, "MEMCPY") && strstr(text, "->"));
}

// Each fill must run after the one before, though the first is delayed.
static void test_context_events(cudaStream_t first, int *value) {
  cudaStream_t second, third;
  cudaEvent_t event;
  CUcontext context;
  int result;
  DRIVER(cuCtxGetCurrent, &context);
  cudaEventCreate(&event), cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaLaunchHostFunc(first, delay_stream, nullptr), cudaMemsetAsync(value, 1, sizeof(int), first);
  DRIVER(cuCtxRecordEvent, context, event);
  cudaStreamWaitEvent(second, event), cudaMemsetAsync(value, 2, sizeof(int), second);
  cudaEventRecord(event, second);
  DRIVER(cuCtxWaitEvent, context, event);
  cudaStreamCreateWithFlags(&third, cudaStreamNonBlocking), cudaMemsetAsync(value, 0, sizeof(int), third);
  add_one<<<1, 1, 0, third>>>(value);
  cudaDeviceSynchronize();
  cudaMemcpy(&result, value, sizeof result, cudaMemcpyDeviceToHost);
  EXPECT(result == 1);
}

int main() {
  int device_index = 0, *value;
  size_t max_width = 0;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaStream_t stream;
  EXPECT_SUCCESS(cudaSetValidDevices(&device_index, 1));
  EXPECT_SUCCESS(cudaDeviceGetTexture1DLinearMaxWidth(&max_width, &format, 0));
  EXPECT(max_width >= 1 << 27);
  cudaMalloc(&value, sizeof(int)), cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  test_entry_points(), test_logs(), test_advice(stream), test_graph(value), test_context_events(stream, value);
  puts("ok");
}
