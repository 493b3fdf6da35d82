// Adjoining mappings are one range, and two mappings of one handle are the same bytes.
// -DFIXED leaves the mistakes out.
// variants: O3
#include "driver.h"

__global__ void across(int *seam) { seam[(int)threadIdx.x - 16] = threadIdx.x; }
__global__ void beyond(int *end) { *end = 1; } // BUG: out-of-bounds
__global__ void stale(int *start) { *start = 1; } // BUG: use-after-free

int main() {
  cudaFree(0);
  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED};
  where.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t size;
  CUdeviceptr base;
  CUmemGenericAllocationHandle handles[2];
  DRIVER(cuMemGetAllocationGranularity, &size, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  DRIVER(cuMemAddressReserve, &base, 4 * size, 0, 0, 0);
  for (auto &handle : handles) DRIVER(cuMemCreate, &handle, size, &where, 0);
  for (int slot : {1, 0, 3}) {
    DRIVER(cuMemMap, base + slot * size, size, 0, handles[slot % 2], 0);
    DRIVER(cuMemSetAccess, base + slot * size, size, &access, 1);
  }
  for (auto handle : handles) DRIVER(cuMemRelease, handle);
  across<<<1, 32>>>((int *)(base + size));
  int seen = 0;
  cudaMemcpy(&seen, (void *)(base + 3 * size), 4, cudaMemcpyDeviceToHost);
  DRIVER(cuMemUnmap, base, size);
#ifndef FIXED
  beyond<<<1, 1>>>((int *)(base + 2 * size));
  stale<<<1, 1>>>((int *)base);
  cudaDeviceSynchronize();
#endif
  for (int slot : {1, 3}) DRIVER(cuMemUnmap, base + slot * size, size);
  DRIVER(cuMemAddressFree, base, 4 * size);
  puts(seen == 16 ? "ok" : "wrong");
}
