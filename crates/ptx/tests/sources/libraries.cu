// Uses the libraries that come with CUDA, for the breadth of the inline PTX in them.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace cg = cooperative_groups;

__global__ void blocks(unsigned *data) {
  using Sort = cub::BlockRadixSort<unsigned, 64, 2>;
  using Scan = cub::BlockScan<unsigned, 64>;
  __shared__ Sort::TempStorage sort;
  __shared__ Scan::TempStorage scan;
  unsigned keys[2] = {data[threadIdx.x], data[threadIdx.x + 64]};
  Sort(sort).Sort(keys);
  Scan(scan).ExclusiveSum(keys, keys);
  data[threadIdx.x] = keys[0] + keys[1];
}

__global__ void groups(int *data) {
  __shared__ int tile[64];
  auto block = cg::this_thread_block();
  cg::memcpy_async(block, tile, data, sizeof tile);
  cg::wait(block);
  data[0] = cg::reduce(cg::tiled_partition<8>(block), tile[threadIdx.x], cg::plus<int>());
  data[1] = cg::coalesced_threads().shfl(data[2], 0);
  cg::this_grid().sync();
  cuda::atomic_ref<int, cuda::thread_scope_device>(data[3]).fetch_max(4, cuda::memory_order_acq_rel);
  cuda::atomic_ref<int>(data[4]).wait(0);
}

__global__ void barriers(int *data) {
  __shared__ alignas(16) int tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, blockDim.x);
  __syncthreads();
  cuda::memcpy_async(tile + threadIdx.x, data + threadIdx.x, sizeof(int), barrier);
  barrier.arrive_and_wait();
  data[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void narrow(__half2 *h, __nv_bfloat162 *b, __nv_fp8_e4m3 *e, unsigned *u) {
  h[0] = h2exp(h2log(h2sin(h[1]))) / h2sqrt(__hfma2_relu(h[2], h[3], __hlt2(h[4], h[5])));
  b[0] = h2exp(b[1]) * __hmax2_nan(b[2], __floats2bfloat162_rn(float(e[0]), __low2float(h[6])));
  e[1] = __nv_fp8_e4m3(__high2float(b[3]));
  atomicAdd(h + 7, h[8]);
  atomicAdd(&b[4].x, b[5].y);
  u[0] = __vaddss2(u[1], u[2]) + __vsadu4(u[1], u[2]) + __vavgs4(u[1], u[2]) + __vcmpgts4(u[1], u[2]) +
         __vabsdiffs2(u[1], u[2]) + __vimax3_s16x2_relu(u[1], u[2], u[3]) + __dp4a(u[1], u[2], u[3]) +
         __fns(u[1], u[2], u[3]) + __funnelshift_lc(u[1], u[2], u[3]);
}

__global__ void mathematics(float *f, double *d) {
  f[0] = powf(f[1], f[2]) + sinf(f[3]) + erfcf(f[4]) + tanhf(f[5]) + fmodf(f[6], f[7]) + __expf(f[8]);
  d[0] = pow(d[1], d[2]) + sin(d[3]) + lgamma(d[4]) + rsqrt(d[5]) + cbrt(d[6]) + llround(d[7]);
}
