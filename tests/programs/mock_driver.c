// Stands for NVIDIA's driver, in calls that the software GPU lacks or answers otherwise. It runs nothing.
// Its one kernel takes a word, and a structure that is aligned to 64 bytes, where an H100 has them.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUCCEEDS(name) int name(void) { return 0; }
#define GIVES(name, type, value) int name(type *result) { return *result = value, 0; }
#define ALLOCATES(name) int name(void **result, size_t bytes) { return *result = calloc(bytes, 1), 0; }

SUCCEEDS(cuInit) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuCtxPushCurrent_v2) SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuCtxRecordEvent) SUCCEEDS(cuCtxWaitEvent) SUCCEEDS(cuEventRecord) SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuMemsetD8Async) SUCCEEDS(cuMemcpyHtoDAsync_v2) SUCCEEDS(cuMemcpyDtoHAsync_v2)
SUCCEEDS(cuFuncSetAttribute) SUCCEEDS(cuLaunchGrid) SUCCEEDS(cuLaunchCooperativeKernelMultiDevice)

static uint64_t handles = 16;
GIVES(cuStreamCreate, uint64_t, ++handles) GIVES(cuEventCreate, uint64_t, ++handles)
GIVES(cuModuleLoadData, uint64_t, 2) GIVES(cuModuleLoadDataEx, uint64_t, 3) GIVES(cuFuncGetModule, uint64_t, 2)
GIVES(cuModuleGetFunction, uint64_t, ++handles) GIVES(cuModuleGetGlobal_v2, uint64_t, 4096)
GIVES(cuCtxGetCurrent, uint64_t, 1) GIVES(cuCtxGetDevice, int, 0) GIVES(cuDriverGetVersion, int, 13000)
ALLOCATES(cuMemAlloc_v2) ALLOCATES(cuMemHostAlloc)

int cuMemHostGetDevicePointer_v2(void **mapped, void *own) { return *mapped = own, 0; }
int cuDeviceGetName(char *name, int room, int device) { return snprintf(name, room, "mock"), device; }
int cuDeviceGetAttribute(int *value, int which) { return *value = which == 75 ? 9 : which == 76 ? 0 : 1 << 16, 0; }
int cuFuncGetAttribute(int *value, int which) { return *value = which == 0 ? 1024 : 0, 0; }

int cuFuncGetParamInfo(void *function, size_t index, size_t *offset, size_t *size) {
  *offset = index ? 48 : 0, *size = index ? 64 : 4;
  return index > 1;
}

int cuKernelGetParamInfo(void) { return 1; }

int cuLaunchKernelEx(void *config, void *function, int **arguments) {
  return printf("launched with %d and %d\n", *arguments[0], *arguments[1]), 0;
}
