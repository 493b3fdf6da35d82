// A pool declares its pieces through NVTX. They lie back to back. -DFIXED leaves the mistakes out.
// variants: O3
#include <cstdio>
#include <nvtx3/nvToolsExtMem.h>

__global__ void fill(int *out, int shift) { out[threadIdx.x + shift] = 1; } // BUG: out-of-bounds
__global__ void stale(int *out) { out[threadIdx.x] = 2; } // BUG: use-after-free
__global__ void twice(int *values) { values[threadIdx.x] *= 2; } // BUG: uninitialized

nvtxDomainHandle_t domain;
nvtxMemHeapHandle_t heap;

int *take(char *start, size_t size) {
  nvtxMemVirtualRangeDesc_t range = {size, start};
  nvtxMemRegionsRegisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, sizeof range, &range};
  nvtxMemRegionsRegister(domain, &batch);
  return (int *)start;
}

void give_back(void *start) {
  nvtxMemRegionRef_t region = {start};
  nvtxMemRegionsUnregisterBatch_t batch = {NVTX_EXT_COMPATID_MEM, sizeof batch, NVTX_MEM_REGION_REF_TYPE_POINTER, 1, sizeof region, &region};
  nvtxMemRegionsUnregister(domain, &batch);
}

int main() {
  char *pool;
  cudaMalloc(&pool, 4096);
  domain = nvtxDomainCreateA("pool");
  nvtxMemVirtualRangeDesc_t range = {2048, pool};
  nvtxMemHeapDesc_t description = {NVTX_EXT_COMPATID_MEM, sizeof description, 0, NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, sizeof range, &range};
  heap = nvtxMemHeapRegister(domain, &description);
  int *a = take(pool, 128), *b = take(pool + 128, 128), *c = take(pool + 256, 128), last[33];
  for (int *piece : {a, b, c, (int *)(pool + 2048)}) fill<<<1, 32>>>(piece, 0);
  twice<<<1, 32>>>(c);
  give_back(a);
#ifndef FIXED
  fill<<<1, 32>>>(b, 1);
  stale<<<1, 32>>>(a);
  twice<<<1, 32>>>(take(pool, 128));
  cudaMemcpy(last, b, 132, cudaMemcpyDeviceToHost); // BUG: out-of-bounds
#endif
  cudaMemcpy(last, c, 128, cudaMemcpyDeviceToHost);
  nvtxMemHeapUnregister(domain, heap);
  fill<<<1, 1024>>>((int *)pool, 0);
  cudaFree(pool);
  puts(last[0] == 2 ? "ok" : "wrong");
}
