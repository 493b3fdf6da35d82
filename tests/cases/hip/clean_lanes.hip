// Instructions that reach other lanes, against what AMD's manuals say of them.
#include "expect.h"

#define CHECK(...) atomicMax(wrong, (__VA_ARGS__) ? 0 : __LINE__)
#define DPP(control, rows, banks, zero) __builtin_amdgcn_update_dpp(-1, lane + 100, control, rows, banks, zero)

typedef _Float16 Halves4 __attribute__((ext_vector_type(4)));
typedef _Float16 Halves16 __attribute__((ext_vector_type(16)));
typedef float Singles8 __attribute__((ext_vector_type(8)));
typedef float Singles32 __attribute__((ext_vector_type(32)));
typedef double Doubles4 __attribute__((ext_vector_type(4)));

__device__ int left(int block, int row, int step) { return (3 * row + 5 * step + block) % 7; }
__device__ int right(int block, int step, int column) { return (column * column + step + 2 * block) % 11; }
__device__ int product(int block, int row, int column, int depth) {
  int sum = 1;
  for (int step = 0; step < depth; step++) sum += left(block, row, step) * right(block, step, column);
  return sum;
}

__global__ void exchange(int *wrong) {
  int lane = __lane_id(), in_row = lane % 16, row = lane - in_row;
  CHECK(DPP(0x1b, 15, 15, false) == 100 + (lane ^ 3));
  CHECK(DPP(0x103, 15, 15, false) == (in_row < 13 ? lane + 103 : -1));
  CHECK(DPP(0x112, 15, 15, true) == (in_row >= 2 ? lane + 98 : 0));
  CHECK(DPP(0x125, 5, 6, false) == (5 >> lane / 16 & 6 >> in_row / 4 & 1 ? 100 + row + (lane + 11) % 16 : -1));
  CHECK(DPP(0x140, 15, 15, false) == 100 + row + 15 - in_row);
  CHECK(__builtin_amdgcn_ds_swizzle(lane, 0x081f) == (lane ^ 2));
  CHECK(__builtin_amdgcn_ds_permute(4 * (lane ^ 9), lane) == (lane ^ 9));
  CHECK(__builtin_amdgcn_readlane(3 * lane, 21) == 63);
  if (lane % 3 == 1) {
    CHECK(DPP(0x111, 15, 15, false) == -1);
    CHECK(__builtin_amdgcn_readfirstlane(lane) == 1);
    CHECK(__popcll(__ballot(lane > 4)) == (warpSize + 1) / 3 - 2);
    CHECK(__builtin_amdgcn_ds_bpermute(4 * (lane % 2 ? 31 : 30), lane) == (lane % 2 ? 31 : 0));
  }
#ifdef __GFX9__
  CHECK(DPP(0x143, 12, 15, false) == (lane >= 32 ? 131 : -1));
  CHECK(DPP(0x138, 15, 15, false) == (lane > 0 ? lane + 99 : -1));
#else
  CHECK(__builtin_amdgcn_permlanex16(0, lane, 0x01234567, 0x89abcdef, false, false) == (lane ^ 23));
  CHECK(__builtin_amdgcn_mov_dpp8(lane, 067452301) == (lane ^ 1));
#endif
}

__global__ void multiply(int *wrong) {
  int lane = __lane_id();
#ifdef __GFX9__
  Halves4 a, b;
  for (int step = 0; step < 4; step++) a[step] = left(lane / 32, lane % 32, step), b[step] = right(lane / 32, step, lane % 32);
  Singles32 sums = __builtin_amdgcn_mfma_f32_32x32x4f16(a, b, Singles32(1), 0, 0, 0);
  for (int at = 0; at < 32; at++) CHECK(sums[at] == product(at / 16, at % 16 / 4 * 8 + lane / 32 * 4 + at % 4, lane % 32, 4));
  Doubles4 doubles = __builtin_amdgcn_mfma_f64_16x16x4f64(left(0, lane % 16, lane / 16), right(0, lane / 16, lane % 16), Doubles4(1), 0, 0, 0);
  for (int at = 0; at < 4; at++) CHECK(doubles[at] == product(0, 4 * at + lane / 16, lane % 16, 4));
#elif defined __GFX11__
  Halves16 a, b;
  for (int step = 0; step < 16; step++) a[step] = left(0, lane % 16, step), b[step] = right(0, step, lane % 16);
  Singles8 sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a, b, Singles8(1));
  for (int at = 0; at < 8; at++) CHECK(sums[at] == product(0, 2 * at + lane / 16, lane % 16, 16));
#endif
}

int main() {
  int *wrong;
  OK(hipMallocManaged(&wrong, 4));
  *wrong = 0;
  exchange<<<2, 128>>>(wrong);
  multiply<<<1, 64>>>(wrong);
  OK(hipDeviceSynchronize());
  if (*wrong) printf("line %d\n", *wrong), failures++;
  return finish();
}
