// A tile goes in and out of shared memory by bulk copies. -DFIXED keeps the second inside its buffer.
// nvcc: -arch=sm_90
// variants: O3
#include <cstdio>
#include <cuda/barrier>
#include <cuda/ptx>

__global__ void reverse(const int *in, int *out) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  __shared__ alignas(16) int before[128], after[128];
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  if (threadIdx.x == 100) cuda::memcpy_async(before, in, cuda::aligned_size_t<16>(sizeof before), barrier);
  barrier.arrive_and_wait();
  after[threadIdx.x] = before[127 - threadIdx.x];
  cuda::ptx::fence_proxy_async();
  __syncthreads();
  if (threadIdx.x > 0) return;
  cuda::ptx::cp_async_bulk(cuda::ptx::space_global, cuda::ptx::space_shared, out, after, 512); // BUG: out-of-bounds
  cuda::ptx::cp_async_bulk_commit_group();
  cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<0>());
}

int main() {
  int *in, *out;
  cudaMallocManaged(&in, 512);
#ifdef FIXED
  cudaMallocManaged(&out, 512);
#else
  cudaMallocManaged(&out, 496);
#endif
  for (int i = 0; i < 128; i++) in[i] = i;
  reverse<<<1, 128>>>(in, out);
  cudaDeviceSynchronize();
  puts(out[0] == 127 && out[123] == 4 ? "ok" : "wrong");
}
