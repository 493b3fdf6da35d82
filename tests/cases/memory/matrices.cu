// Mistakes in the loads and stores that a warp makes as one. -DFIXED has none.
// variants: O3
#include "check.h"
#include <mma.h>

using namespace nvcuda::wmma;

__global__ void wide_stride(const float *in, float *out, int stride) {
  fragment<accumulator, 16, 16, 16, float> tile;
  load_matrix_sync(tile, in, 16, mem_row_major);
  store_matrix_sync(out, tile, stride, mem_row_major); // BUG: out-of-bounds
}

__global__ void rows_of_another_warp(unsigned *out) {
  __shared__ alignas(16) unsigned rows[64];
  rows[threadIdx.x] = 7; // BUG: race
#ifdef FIXED
  __syncthreads();
#endif
  unsigned row = __cvta_generic_to_shared(&rows[(threadIdx.x < 32 ? 32 : 0) + threadIdx.x % 8 * 4]), word;
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(word) : "r"(row) : "memory"); // BUG: race
  out[threadIdx.x] = word;
}

int main() {
#ifdef FIXED
  int stride = 16;
#else
  int stride = 20;
#endif
  float *tile = unwritten<float>(256);
  wide_stride<<<1, 32>>>(upload(std::vector<float>(256, 3)), tile, stride);
  EXPECT(tile, 256, 3);
  unsigned *out = zeroed<unsigned>(64);
  rows_of_another_warp<<<1, 64>>>(out);
  EXPECT(out, 64, 7);
  return finish();
}
