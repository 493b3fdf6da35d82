// Hand-written loads need their own waits. Vector memory answers in order, so a wait may leave later loads under way.
// mistakes: none too_few shared scalar
#include "expect.h"
#include <cstring>

#ifdef __GFX11__
#define GLOBAL_LOAD "global_load_b32"
#define SHARED_LOAD "ds_load_b32"
#define SCALAR_LOAD "s_load_b32"
#else
#define GLOBAL_LOAD "global_load_dword"
#define SHARED_LOAD "ds_read_b32"
#define SCALAR_LOAD "s_load_dword"
#endif
#define TWO_LOADS(wait, which) \
  asm volatile(GLOBAL_LOAD " %1, %3, off\n" GLOBAL_LOAD " %2, %3, off offset:4\n" wait "\nv_mov_b32 %0, %" #which \
               "\ns_waitcnt vmcnt(0)" : "=v"(value), "=&v"(first), "=&v"(second) : "v"(in))
#define ONE_LOAD(load, wait, kind, address) \
  asm volatile(load "\n" wait "\nv_mov_b32 %0, %1\ns_waitcnt lgkmcnt(0)" : "=v"(value), "=&" kind(first) : kind(address))

__global__ void read(const int *in, int *out, char mistake) {
  __shared__ volatile int cell;
  cell = 5;
  __syncthreads();
  int value, first, second;
  switch (mistake) {
    case 'n': TWO_LOADS("", 1); break; // BUG none: race
    case 'o': TWO_LOADS("s_waitcnt vmcnt(1)", 2); break; // BUG too_few: race
    case 'h': ONE_LOAD(SHARED_LOAD " %1, %2", "s_waitcnt vmcnt(0)", "v", 0); break; // BUG shared: race
    case 'c': ONE_LOAD(SCALAR_LOAD " %1, %2, 0", "s_waitcnt lgkmcnt(1)", "s", (const int *)__builtin_amdgcn_kernarg_segment_ptr()); break; // BUG scalar: race
    default: TWO_LOADS("s_waitcnt vmcnt(1)", 1);
  }
  *out = value + cell;
}

int main(int count, char **words) {
  int *cells;
  OK(hipMallocManaged(&cells, 12));
  cells[0] = cells[1] = 7;
  read<<<1, 1>>>(cells, cells + 2, count == 1 ? 0 : words[1][0] == 'n' ? 'n' : words[1][1]);
  OK(hipDeviceSynchronize());
  EXPECT(cells[2] == 12);
  return finish();
}
