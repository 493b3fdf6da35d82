// Prints what the runtime answers to calls at the edge of what it accepts. error_codes.txt holds
// what CUDA 13.0 printed on an H100, and the software GPU must print the same.
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#define SHOW(...) printf("%s = %d\n", #__VA_ARGS__, (int)(__VA_ARGS__))
#define LAUNCH(...) (cudaGetLastError(), __VA_ARGS__, printf("%s = %d\n", #__VA_ARGS__, cudaGetLastError()))

__device__ int table[4] = {1, 2, 3, 4};
__managed__ int shared_count = 5;
__global__ void nothing() {}
__global__ void __launch_bounds__(64) narrow() {}
__global__ void traps() { __trap(); }
static void not_a_kernel() {}
static void on_host(void *) {}

static char *device, *pinned, *managed, host[4096];

static void allocations() {
  char *p = host;
  size_t pitch = 1;
  SHOW(cudaMalloc(&p, 0)); SHOW(p == nullptr); p = host;
  SHOW(cudaMallocManaged(&p, 0)); SHOW(p == nullptr); p = host;
  SHOW(cudaMallocHost(&p, 0)); SHOW(p == nullptr); p = host;
  SHOW(cudaMallocAsync(&p, 0, 0)); SHOW(p == nullptr);
  SHOW(cudaMallocPitch(&p, &pitch, 0, 4)); SHOW(pitch);
  SHOW(cudaMallocPitch(&p, &pitch, 100, 4)); SHOW(pitch); SHOW(cudaFree(p));
  SHOW(cudaMalloc(&p, 1ull << 50)); SHOW(cudaPeekAtLastError()); SHOW(cudaGetLastError()); SHOW(cudaGetLastError());
  SHOW(cudaMalloc((void **)nullptr, 16));
  SHOW(cudaMallocManaged(&p, 16, 9));
  SHOW(cudaHostAlloc(&p, 16, 64));
  SHOW(cudaFree(nullptr)); SHOW(cudaFreeHost(nullptr)); SHOW(cudaFreeAsync(nullptr, 0));
  SHOW(cudaFree(host)); SHOW(cudaFree(device + 16)); SHOW(cudaFree(pinned));
  SHOW(cudaFreeHost(host)); SHOW(cudaFreeHost(device));
  cudaMalloc(&p, 16); SHOW(cudaFree(p)); SHOW(cudaFree(p));
  cudaMalloc(&p, 16); SHOW(cudaFreeAsync(p, 0));
  cudaMallocAsync(&p, 16, 0); cudaDeviceSynchronize(); SHOW(cudaFree(p));
  cudaMallocManaged(&p, 16); SHOW(cudaFreeAsync(p, 0));
  cudaMallocManaged(&p, 16); SHOW(cudaFreeHost(p));
  SHOW(cudaHostUnregister(host));
  SHOW(cudaHostRegister(host, 0, 0));
  SHOW(cudaHostRegister(host, 1024, 0)); SHOW(cudaHostRegister(host, 1024, 0));
  SHOW(cudaHostRegister(pinned, 16, 0));
  SHOW(cudaHostGetDevicePointer(&p, host + 8, 0)); SHOW(p == host + 8);
  SHOW(cudaMemcpy(device, host + 512, 1024, cudaMemcpyHostToDevice));
  SHOW(cudaHostUnregister(host + 8)); SHOW(cudaHostUnregister(host));
  SHOW(cudaHostGetDevicePointer(&p, host, 0));
  unsigned flags;
  SHOW(cudaHostGetFlags(&flags, pinned)); SHOW(flags);
  for (char *pointer : {device, pinned, managed, &host[0], (char *)nullptr, (char *)&shared_count}) {
    cudaPointerAttributes about;
    SHOW(cudaPointerGetAttributes(&about, pointer));
    printf("  type %d device %d, %d %d\n", about.type, about.device, about.devicePointer == pointer, about.hostPointer == pointer);
  }
  cudaMemLocation here = {cudaMemLocationTypeDevice, 0};
  SHOW(cudaMemPrefetchAsync(managed, 1024, here, 0)); SHOW(cudaMemPrefetchAsync(device, 1024, here, 0));
  SHOW(cudaMemAdvise(managed, 1024, cudaMemAdviseSetReadMostly, here));
}

static void transfers() {
  SHOW(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, nullptr, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(nullptr, host, 4, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(device, host, 1025, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy(host, device + 1000, 25, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpy(device, host, 4, (cudaMemcpyKind)7));
  const char *names[] = {"device", "pinned", "managed", "host"};
  char *places[] = {device, pinned, managed, host};
  for (int to = 0; to < 4; to++)
    for (int from = 0; from < 4; from++) {
      printf("%s from %s:", names[to], names[from]);
      for (int kind = 0; kind < 5; kind++) printf(" %d", cudaMemcpy(places[to], places[from] + 64, 4, (cudaMemcpyKind)kind));
      puts("");
    }
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 2, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 8, host, 16, 16, 1, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 512, host, 16, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemcpy2D(device, 504, host, 16, 16, 3, cudaMemcpyHostToDevice));
  SHOW(cudaMemset(nullptr, 0, 0)); SHOW(cudaMemset(host, 0, 4)); SHOW(cudaMemset(pinned, 0, 4));
  SHOW(cudaMemset(device, 0, 1025)); SHOW(cudaMemset2D(device, 8, 0, 16, 2));
  SHOW(cudaMemcpyToSymbol(table, host, 17)); SHOW(cudaMemcpyToSymbol(table, host, 4, 16));
  SHOW(cudaMemcpyToSymbol(host, host, 4)); SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
  SHOW(cudaMemcpyFromSymbol(host, shared_count, 4)); SHOW(host[0]);
  size_t size;
  SHOW(cudaGetSymbolSize(&size, table)); SHOW(size);
}

static void launches() {
  LAUNCH(nothing<<<0, 1>>>()); LAUNCH(nothing<<<1, 0>>>()); LAUNCH(nothing<<<1, 1025>>>());
  LAUNCH(nothing<<<1, dim3(1, 1, 65)>>>()); LAUNCH(nothing<<<dim3(1, 65536), 1>>>());
  LAUNCH(narrow<<<1, 65>>>()); LAUNCH(nothing<<<1, 1, 49153>>>());
  SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20));
  SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536));
  LAUNCH(nothing<<<1, 1, 65536>>>());
  SHOW(cudaLaunchKernel((void *)nullptr, 1, 1, nullptr, 0, 0));
  SHOW(cudaLaunchKernel((void *)not_a_kernel, 1, 1, nullptr, 0, 0));
  SHOW(cudaLaunchCooperativeKernel((void *)nothing, 1 << 20, 32, nullptr, 0, 0));
  cudaFuncAttributes about;
  SHOW(cudaFuncGetAttributes(&about, narrow));
  SHOW(about.maxThreadsPerBlock); SHOW(about.maxDynamicSharedSizeBytes); SHOW(about.ptxVersion); SHOW(about.preferredShmemCarveout);
  int blocks;
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, nothing, 256, 0)); SHOW(blocks);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, narrow, 256, 0)); SHOW(blocks);
  SHOW(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, nothing, 0, 0));
}

static void streams() {
  int value, other;
  unsigned flags;
  size_t limit;
  cudaDeviceProp properties;
  SHOW(cudaSetDevice(99)); SHOW(cudaSetDevice(-1)); SHOW(cudaGetDeviceProperties(&properties, 99));
  SHOW(cudaDeviceGetAttribute(&value, (cudaDeviceAttr)9999, 0));
  SHOW(cudaDeviceCanAccessPeer(&value, 0, 0)); SHOW(value); SHOW(cudaDeviceEnablePeerAccess(0, 0));
  SHOW(cudaGetDeviceFlags(&flags)); SHOW(flags);
  SHOW(cudaDeviceGetLimit(&limit, cudaLimitMallocHeapSize)); SHOW(limit); SHOW(cudaDeviceGetLimit(&limit, (cudaLimit)99));
  SHOW(cudaDeviceGetStreamPriorityRange(&value, &other)); SHOW(value); SHOW(other);
  cudaStream_t stream;
  cudaEvent_t start, end, untimed;
  float time;
  SHOW(cudaStreamCreateWithFlags(&stream, 8)); SHOW(cudaStreamDestroy(0)); SHOW(cudaEventCreateWithFlags(&start, 64));
  cudaEventCreate(&start); cudaEventCreate(&end); cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
  SHOW(cudaEventQuery(start)); SHOW(cudaEventSynchronize(start)); SHOW(cudaStreamWaitEvent(0, start));
  SHOW(cudaEventElapsedTime(&time, start, end)); SHOW(cudaEventRecord(nullptr));
  cudaEventRecord(start); cudaEventRecord(untimed); cudaDeviceSynchronize();
  SHOW(cudaEventElapsedTime(&time, start, untimed)); SHOW(cudaEventElapsedTime(&time, start, start));
  SHOW(cudaLaunchHostFunc(0, nullptr, nullptr));
}

static void captures() {
  cudaStream_t stream, other;
  cudaEvent_t event;
  cudaGraph_t graph;
  cudaStreamCaptureStatus status;
  char *p;
  size_t count;
  cudaStreamCreate(&stream); cudaStreamCreate(&other); cudaEventCreate(&event);
  auto begin = [&] { puts("capture"); return cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); };
  SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal)); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); SHOW(begin()); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); SHOW(cudaStreamSynchronize(stream)); SHOW(cudaStreamIsCapturing(stream, &status)); SHOW(status);
  LAUNCH(nothing<<<1, 1, 0, stream>>>()); SHOW(cudaStreamEndCapture(stream, &graph)); SHOW(graph == nullptr);
  begin(); SHOW(cudaDeviceSynchronize()); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); SHOW(cudaMalloc(&p, 16)); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); LAUNCH(nothing<<<1, 1>>>()); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); cudaEventRecord(event, stream); SHOW(cudaEventQuery(event)); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); cudaEventRecord(event, stream); cudaStreamWaitEvent(other, event); nothing<<<1, 1, 0, other>>>();
  SHOW(cudaStreamEndCapture(stream, &graph));
  cudaEventRecord(event, other); begin(); SHOW(cudaStreamWaitEvent(stream, event)); SHOW(cudaStreamEndCapture(stream, &graph));
  begin(); nothing<<<1, 1, 0, stream>>>(); cudaMemsetAsync(device, 0, 4, stream); cudaLaunchHostFunc(stream, on_host, nullptr);
  SHOW(cudaStreamEndCapture(stream, &graph)); SHOW(cudaGraphGetNodes(graph, nullptr, &count)); SHOW(count);
}

static void failures() {
  char *p;
  cudaGetLastError();
  traps<<<1, 1>>>();
  SHOW(cudaDeviceSynchronize()); SHOW(cudaGetLastError()); SHOW(cudaGetLastError()); SHOW(cudaPeekAtLastError());
  SHOW(cudaMalloc(&p, 16)); SHOW(cudaFree(device)); LAUNCH(nothing<<<1, 1>>>());
  int index;
  SHOW(cudaGetDevice(&index)); SHOW(cudaSetDevice(0));
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaMalloc(&device, 1024); cudaMallocHost(&pinned, 1024); cudaMallocManaged(&managed, 1024);
  allocations();
  transfers();
  launches();
  streams();
  captures();
  for (int error : {0, 1, 2, 9, 13, 101, 400, 600, 700, 710, 719, 801, 12345})
    printf("%s: %s\n", cudaGetErrorName((cudaError_t)error), cudaGetErrorString((cudaError_t)error));
  SHOW(cudaDeviceReset()); SHOW(cudaGetLastError()); SHOW(cudaMemset(device, 0, 4));
  cudaMalloc(&device, 16);
  failures();
}
