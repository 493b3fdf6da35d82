// The calls that HIP does not share with CUDA. It builds with HIP 5's headers too.
#include "expect.h"
#include <cstring>

__global__ void nothing() {}

int attribute(hipDeviceAttribute_t which) {
  int value = -1;
  OK(hipDeviceGetAttribute(&value, which, 0));
  return value;
}

template <class Properties> void describe(hipError_t (*ask)(Properties *, int)) {
  struct { Properties p; int after; } both;
  memset(&both, 0x55, sizeof both);
  OK(ask(&both.p, 0));
  const Properties &p = both.p;
  printf("%s: %d.%d, %d lanes\n", p.gcnArchName, p.major, p.minor, p.warpSize);
  EXPECT(both.after == 0x55555555 && ((int *)&both.after)[-2] != 0x55555555);
  EXPECT(p.sharedMemPerBlock == 65536 && p.maxSharedMemoryPerMultiProcessor == 65536 && p.maxThreadsDim[2] == 1024);
  EXPECT(p.arch.hasDoubles && p.arch.has3dGrid && !p.arch.hasDynamicParallelism && p.totalGlobalMem > 1 << 28);
  EXPECT(p.warpSize == attribute(hipDeviceAttributeWarpSize));
  EXPECT(p.multiProcessorCount == attribute(hipDeviceAttributeMultiprocessorCount));
  EXPECT(p.clockInstructionRate == attribute(hipDeviceAttributeClockInstructionRate));
  EXPECT(p.texturePitchAlignment == attribute(hipDeviceAttributeTexturePitchAlignment));
  EXPECT(p.cooperativeLaunch == 1 && attribute(hipDeviceAttributeCooperativeLaunch) == 1);
  EXPECT(p.concurrentManagedAccess == 1 && p.managedMemory == 1 && p.isLargeBar == 0 && p.pciBusID == 1);
}

void memory() {
  int *device, *pinned, *managed, own[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  OK(hipExtMallocWithFlags((void **)&device, sizeof own, hipDeviceMallocFinegrained));
  OK(hipHostMalloc(&pinned, sizeof own, hipHostMallocMapped | hipHostMallocNonCoherent));
  OK(hipMallocManaged(&managed, sizeof own));
  hipPointerAttribute_t found;
  OK(hipPointerGetAttributes(&found, device + 1));
  EXPECT(found.type == hipMemoryTypeDevice && found.devicePointer == device + 1 && !found.isManaged);
  OK(hipPointerGetAttributes(&found, managed));
  EXPECT(found.type == hipMemoryTypeManaged && found.isManaged);
  hipMemoryType type;
  OK(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, pinned));
  EXPECT(type == hipMemoryTypeHost);

  OK(hipMemsetD32(device, 9, 8));
  hip_Memcpy2D rows = {};
  rows.srcMemoryType = hipMemoryTypeHost, rows.srcHost = own, rows.srcPitch = 8;
  rows.dstMemoryType = hipMemoryTypeDevice, rows.dstDevice = device, rows.dstPitch = 16;
  rows.WidthInBytes = 8, rows.Height = 2;
  OK(hipMemcpyParam2D(&rows));
  OK(hipMemcpyWithStream(pinned, device, sizeof own, hipMemcpyDeviceToHost, 0));
  EXPECT(pinned[1] == 2 && pinned[2] == 9 && pinned[4] == 3);

  hipPitchedPtr cube;
  hipExtent extent = make_hipExtent(8, 2, 2);
  OK(hipMalloc3D(&cube, extent));
  OK(hipMemset3DAsync(cube, 1, extent, 0));
#if HIP_VERSION_MAJOR >= 6
  HIP_MEMCPY3D back = {};
  back.srcMemoryType = hipMemoryTypeDevice, back.srcDevice = cube.ptr, back.srcPitch = cube.pitch, back.srcHeight = 2, back.srcZ = 1;
  back.dstMemoryType = hipMemoryTypeHost, back.dstHost = own, back.dstPitch = 8, back.dstHeight = 2;
  back.WidthInBytes = 8, back.Height = 2, back.Depth = 1;
  OK(hipDrvMemcpy3D(&back));
  EXPECT(own[3] == 0x01010101 && own[4] == 5);
#endif

  hipGraph_t graph;
  hipGraphNode_t node;
  hipGraphExec_t executable;
  hipMemsetParams fill = {}, kept;
  fill.dst = managed, fill.elementSize = 4, fill.width = 8, fill.height = 1, fill.value = 77;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddMemsetNode(&node, graph, nullptr, 0, &fill));
  OK(hipGraphMemsetNodeGetParams(node, &kept));
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  OK(hipGraphLaunch(executable, hipStreamPerThread));
  OK(hipStreamSynchronize(hipStreamPerThread));
  EXPECT(managed[7] == 77 && kept.value == 77 && kept.width == 8 && kept.elementSize == 4);

  for (void *address : {(void *)device, (void *)pinned, (void *)managed, cube.ptr}) OK(hipFree(address));
}

void errors() {
  int value;
  EXPECT(hipDeviceGetAttribute(&value, hipDeviceAttributeWarpSize, 5) == hipErrorInvalidDevice);
  EXPECT(!strcmp(hipGetErrorName(hipPeekAtLastError()), "hipErrorInvalidDevice"));
  EXPECT(!strcmp(hipGetErrorString(hipPeekAtLastError()), "invalid device ordinal"));
  // Until HIP 7, a call that succeeds clears it.
  OK(hipRuntimeGetVersion(&value));
  EXPECT(hipGetLastError() == (value < 70000000 ? hipSuccess : hipErrorInvalidDevice));
  EXPECT(value / 10000000 == HIP_VERSION_MAJOR);
}

#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
extern "C" hipError_t hipGetDevicePropertiesR0000(hipDeviceProp_tR0000 *, int);
#endif

int main() {
  describe(hipGetDeviceProperties);
#if HIP_VERSION_MAJOR >= 6
  describe(hipGetDevicePropertiesR0000);
#endif
  hipEvent_t event;
  OK(hipEventCreateWithFlags(&event, hipEventDisableTiming | hipEventDisableSystemFence));
  memory();
  errors();
  nothing<<<1, 1>>>();
  return finish();
}
