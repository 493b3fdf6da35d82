// A tensor-core product of tiles that arrive through cuda::barrier and memcpy_async.
// devices: cpu gpu
// nvcc: -arch=sm_80
#include <cstdio>
#include <cuda/barrier>
#include <mma.h>

using namespace nvcuda::wmma;

__global__ void square(const half *matrix, float *product) {
  __shared__ alignas(32) half tile[256];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> arrived;
  if (threadIdx.x == 0) init(&arrived, blockDim.x);
  __syncthreads();
  int own = 4 * threadIdx.x;
  cuda::memcpy_async(tile + own, matrix + own, cuda::aligned_size_t<8>(8), arrived);
  arrived.arrive_and_wait();
  if (threadIdx.x >= 32) return;

  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 1.0f);
  load_matrix_sync(left, tile, 16);
  load_matrix_sync(right, tile, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(product, sum, 16, mem_row_major);
}

int main() {
  half *matrix;
  float *product;
  cudaMallocManaged(&matrix, 256 * sizeof(half));
  cudaMallocManaged(&product, 256 * sizeof(float));
  for (int i = 0; i < 256; i++) matrix[i] = float(i % 7);
  square<<<1, 64>>>(matrix, product);
  cudaDeviceSynchronize();
  int wrong = 0;
  for (int i = 0; i < 256; i++) {
    int expected = 1;
    for (int k = 0; k < 16; k++) expected += (i / 16 * 16 + k) % 7 * ((16 * k + i % 16) % 7);
    wrong += product[i] != expected;
  }
  cudaFree(matrix);
  cudaFree(product);
  puts(wrong ? "wrong" : "ok");
}
