// Builds CUDA sources as HIP. A CUDA warp is a wavefront of 32 lanes, or half of one of 64.
#pragma once
#define HIP_ENABLE_WARP_SYNC_BUILTINS
#include <hip/hip_runtime.h>
#include <cuda_names.h>
#include <type_traits>

#define cudaDeviceProp hipDeviceProp_t
#define cudaErrorMemoryAllocation hipErrorOutOfMemory
#define cudaDevAttrMultiProcessorCount hipDeviceAttributeMultiprocessorCount
#undef cudaFreeHost
#define cudaFreeHost hipHostFree
#undef cudaMallocHost
#define cudaMallocHost hipHostMalloc
#undef cudaHostAlloc
#define cudaHostAlloc hipHostMalloc
#define cudaPointerAttributes hipPointerAttribute_t
#define make_cudaExtent make_hipExtent
#define make_cudaPitchedPtr make_hipPitchedPtr
#define make_cudaPos make_hipPos
#define CUDART_CB

// Overloads that only CUDA has.
template <class T> hipError_t hipHostGetDevicePointer(T **mapped, void *own, unsigned flags) { return hipHostGetDevicePointer((void **)mapped, own, flags); }
template <class T> hipError_t hipFuncGetAttributes(hipFuncAttributes *found, T *kernel) { return hipFuncGetAttributes(found, (const void *)kernel); }
template <class T> hipError_t hipLaunchCooperativeKernel(T *kernel, dim3 grid, dim3 block, void **arguments) {
  return hipLaunchCooperativeKernel((const void *)kernel, grid, block, arguments, 0, 0);
}
inline hipError_t hipEventCreate(hipEvent_t *event, unsigned flags) { return hipEventCreateWithFlags(event, flags); }
inline hipError_t hipGraphInstantiate(hipGraphExec_t *made, hipGraph_t graph, unsigned long long flags = 0) {
  return hipGraphInstantiateWithFlags(made, graph, flags);
}

#define WARP __device__ __forceinline__

WARP unsigned warp_start() { return __lane_id() & 32; }
// HIP's own headers pass masks of 64 bits.
template <class Mask> WARP unsigned long long wave_mask(Mask mask) {
  return sizeof(Mask) == 8 ? mask : (unsigned long long)(unsigned)mask << warp_start();
}

// As HIP 7 defines it.
WARP void __syncwarp(unsigned = ~0u) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

#define SHUFFLE(name)                                                                                                    \
  template <class Mask, class T> WARP T warp##name(Mask mask, T value, int lane, int width = sizeof(Mask) == 8 ? warpSize : 32) { \
    return name(wave_mask(mask), value, lane, width);                                                                    \
  }
SHUFFLE(__shfl_sync) SHUFFLE(__shfl_up_sync) SHUFFLE(__shfl_down_sync) SHUFFLE(__shfl_xor_sync)
template <class Mask> WARP auto warp_ballot(Mask mask, int vote) {
  return std::make_unsigned_t<Mask>(__ballot_sync(wave_mask(mask), vote) >> (sizeof(Mask) == 8 ? 0 : warp_start()));
}
#undef SHUFFLE
#undef WARP

#define __shfl_sync warp__shfl_sync
#define __shfl_up_sync warp__shfl_up_sync
#define __shfl_down_sync warp__shfl_down_sync
#define __shfl_xor_sync warp__shfl_xor_sync
#define __ballot_sync warp_ballot
#define __any_sync(mask, vote) (warp_ballot(mask, vote) != 0)
#define __all_sync(mask, vote) (warp_ballot(mask, !(vote)) == 0)
#define __nanosleep(time) __builtin_amdgcn_s_sleep(1)
#define atomicAdd_block(address, value) __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)
#define __trap __builtin_trap

#define __NV_ATOMIC_RELAXED __ATOMIC_RELAXED
#define __NV_ATOMIC_ACQUIRE __ATOMIC_ACQUIRE
#define __NV_ATOMIC_RELEASE __ATOMIC_RELEASE
#define __NV_THREAD_SCOPE_BLOCK __HIP_MEMORY_SCOPE_WORKGROUP
#define __NV_THREAD_SCOPE_DEVICE __HIP_MEMORY_SCOPE_AGENT
#define __nv_atomic_load_n __hip_atomic_load
#define __nv_atomic_store_n __hip_atomic_store
