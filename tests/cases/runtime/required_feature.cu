// Exits when an optional feature is refused, so the call was no probe.
// variants: O3
// devices: cpu
// fails: unsupported call `cuDeviceGetDevResource`
#include "driver.h"

int main() {
  CUdevResource resource;
  DRIVER(cuDeviceGetDevResource, 0, &resource, CU_DEV_RESOURCE_TYPE_SM);
}
