// A compiler may load four elements for three. Only using the fourth is a mistake.
// variants: O3
// mistakes: used
#include "check.h"

__device__ __forceinline__ int4 load_four(const int *from) {
  int4 four;
  asm volatile("ld.v4.s32 {%0, %1, %2, %3}, [%4];"
               : "=r"(four.x), "=r"(four.y), "=r"(four.z), "=r"(four.w) : "l"(from) : "memory"); // BUG used: out-of-bounds
  return four;
}

__global__ void from_shared(int *out) {
  extern __shared__ __align__(16) int cells[];
  cells[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int4 four = load_four(cells + 4);
  out[threadIdx.x] = four.x + four.y + four.z;
}

__global__ void fill(int *cells) { cells[threadIdx.x] = threadIdx.x; }

__global__ void from_loaded_pointer(int *const *cells, int *out) {
  int4 four = load_four(*cells + 4);
  out[threadIdx.x] = four.x + four.y + four.z;
}

template <bool USES_LAST> __global__ void from_global(const int *cells, int *out) {
  int4 four = load_four(cells + 4);
  out[threadIdx.x] = four.x + four.y + (USES_LAST ? four.w : four.z);
}

int main(int argc, char **) {
  int *cells = unwritten<int>(7), *out = zeroed<int>(21);
  fill<<<1, 7>>>(cells);
  from_shared<<<1, 7, 7 * sizeof(int)>>>(out);
  from_loaded_pointer<<<1, 7>>>(upload(std::vector<int *>{cells}), out + 7);
  if (argc > 1) from_global<true><<<1, 7>>>(cells, out + 14);
  from_global<false><<<1, 7>>>(cells, out + 14);
  EXPECT(out, 21, 15);
  return finish();
}
