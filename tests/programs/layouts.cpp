// Holds our declarations of CUDA's structures against the real headers, through the fields'
// values where the runtime fills them in, and by their offsets otherwise.
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_runtime_api.h>

static_assert(sizeof(CUDA_MEMCPY2D) == 128 && offsetof(CUDA_MEMCPY2D, dstXInBytes) == 56);
static_assert(sizeof(CUDA_MEMCPY3D) == 200 && offsetof(CUDA_MEMCPY3D, dstXInBytes) == 88);
static_assert(sizeof(CUDA_MEMCPY3D_PEER) == 200 && offsetof(CUDA_MEMCPY3D_PEER, srcPitch) == 72);
static_assert(sizeof(cudaMemcpy3DParms) == 160 && offsetof(cudaMemcpy3DParms, dstArray) == 64);
static_assert(sizeof(CUlaunchAttribute) == 72 && sizeof(cudaLaunchAttribute) == 72);
static_assert(offsetof(CUlaunchConfig, hStream) == 32 && offsetof(cudaLaunchConfig_t, stream) == 32);
static_assert(sizeof(cudaKernelNodeParams) == 56 && offsetof(CUDA_KERNEL_NODE_PARAMS, kern) == 56);
static_assert(sizeof(cudaMemsetParams) == 40 && sizeof(CUDA_MEMSET_NODE_PARAMS) == 40);
static_assert(offsetof(cudaMemAllocNodeParams, bytesize) == 104 && offsetof(CUDA_MEM_ALLOC_NODE_PARAMS, dptr) == 112);
static_assert(offsetof(cudaGraphInstantiateParams, result_out) == 24);
static_assert(offsetof(cudaFuncAttributes, nonPortableClusterSizeAllowed) == 72);
static_assert(offsetof(cudaPointerAttributes, hostPointer) == 16);

#define SAME(field, attribute)                                        \
  if (cudaDeviceGetAttribute(&value, cudaDevAttr##attribute, 0) || !value || (int)guarded.device.field != value) \
    return printf("wrong " #field "\n")

int main() {
  struct { cudaDeviceProp device; unsigned char after; } guarded;
  int value, version;
  memset(&guarded, 0xaa, sizeof guarded);
  cudaGetDeviceProperties(&guarded.device, 0);
  SAME(sharedMemPerBlock, MaxSharedMemoryPerBlock);
  SAME(warpSize, WarpSize);
  SAME(maxGridSize[2], MaxGridDimZ);
  SAME(totalConstMem, TotalConstantMemory);
  SAME(major, ComputeCapabilityMajor);
  SAME(multiProcessorCount, MultiProcessorCount);
  SAME(canMapHostMemory, CanMapHostMemory);
  SAME(surfaceAlignment, SurfaceAlignment);
  SAME(asyncEngineCount, AsyncEngineCount);
  SAME(l2CacheSize, L2CacheSize);
  SAME(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
  SAME(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor);
  SAME(cooperativeLaunch, CooperativeLaunch);
  SAME(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
  SAME(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
  SAME(memoryPoolsSupported, MemoryPoolsSupported);
  cudaRuntimeGetVersion(&version);
  bool fits = guarded.after == 0xaa && (&guarded.after)[-1] == 0;
  printf("%s, %s\n", guarded.device.name, fits && version / 1000 == CUDART_VERSION / 1000 ? "ok" : "wrong");
}
