// What the `random` test's programs are built on. As HIP, each function also runs on the host. As CUDA, it prints a digest.
#ifndef RANDOM_H
#define RANDOM_H
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>

typedef uint32_t u32;
typedef uint64_t u64;
const int GROUPS = 3, WORDS = 64;

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define DEVICE __host__ __device__
#define API(name) hip##name
#define ones __builtin_popcountll
#define leading_zeros __builtin_clz
#define trailing_zeros __builtin_ctzll
#define swapped __builtin_bswap32
#define reversed __builtin_bitreverse32
typedef _Float16 Half;
const int GROUP = 100;
#else
#include <cuda_fp16.h>
#define DEVICE __device__
#define API(name) cuda##name
#define ones __popcll
#define leading_zeros __clz
#define trailing_zeros(value) (__ffsll(value) - 1)
#define swapped(value) __byte_perm(value, 0, 0x123)
#define reversed __brev
typedef __half Half;
const int GROUP = 96;
#endif

struct Context {
  const u32 *in;
  u32 *total, *own, thread, group;
};

struct Large {
  u32 words[20];
};

// On the device these go by way of the other lanes, and come to the same.
#ifdef __HIP_DEVICE_COMPILE__
DEVICE inline u32 voted(bool holds) { return __ballot(holds) >> __lane_id() & 1; }
DEVICE inline u32 shuffled(u32 value) { return __shfl(value, __lane_id()); }
DEVICE inline void count(u32 *total, u32 value) { atomicAdd(total, value); }
#elif defined __NVCC__
DEVICE inline u32 voted(bool holds) { return __ballot_sync(__activemask(), holds) >> threadIdx.x % 32 & 1; }
DEVICE inline u32 shuffled(u32 value) { return __shfl_sync(__activemask(), value, threadIdx.x % 32); }
DEVICE inline void count(u32 *total, u32 value) { atomicAdd(total, value); }

template <class T> DEVICE T exchanged(T value, u32 from) {
  __shared__ T values[GROUP];
  values[threadIdx.x] = value;
  __syncthreads();
  value = values[from % GROUP];
  __syncthreads();
  return value;
}

DEVICE inline u32 tallied(u32 value, u32 bin) {
  __shared__ u32 bins[GROUP];
  bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[bin % 7], value);
  __syncthreads();
  value = bins[threadIdx.x % 7];
  __syncthreads();
  return value;
}
#else
DEVICE inline u32 voted(bool holds) { return holds; }
DEVICE inline u32 shuffled(u32 value) { return value; }
DEVICE inline void count(u32 *total, u32 value) { *total += value; }
#endif

DEVICE inline u32 bits(float value) { return __builtin_bit_cast(u32, value); }
DEVICE inline u64 bits(double value) { return __builtin_bit_cast(u64, value); }
template <class T> DEVICE T real(u32 value) { return (T)((int)(value % 4001) - 2000) / 64 + (T)0.0078125; }
DEVICE inline u32 split(double value) {
  int exponent;
  u64 fraction = bits(frexp(value, &exponent));
  return (fraction >> 30) + exponent;
}

DEVICE __attribute__((noinline)) inline u32 fold(Large a, Large b, u32 at, u32 *also) {
  *also += b.words[at % 20];
  return a.words[at % 19] * 3 + b.words[19];
}

#define EIGHT(x) u32 x##0, u32 x##1, u32 x##2, u32 x##3, u32 x##4, u32 x##5, u32 x##6, u32 x##7
#define SPREAD(x) x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7
DEVICE __attribute__((noinline)) inline u32 many(EIGHT(a), EIGHT(b), EIGHT(c), EIGHT(d), EIGHT(e)) {
  return a0 + 2 * b3 + 3 * c7 + 5 * d6 + 7 * d7 + 11 * e0 + 13 * e7;
}

DEVICE inline u32 descend(u32 value, u32 depth) {
  if (depth == 0) return value;
  return value & 1 ? descend(value / 2, depth - 1) * 3 + 1 : descend(value + 7, depth - 1) ^ descend(value * 5, depth / 2);
}

DEVICE inline u32 twice(u32 value) { return 2 * value; }
DEVICE inline u32 square(u32 value) { return value * value; }
DEVICE __attribute__((noinline)) inline u32 apply(u32 (*function)(u32), u32 value) { return function(value) + 1; }

template <u64 (*F)(Context)> __global__ void each(const u32 *in, u32 *total, u32 *own, u64 *out) {
  u32 at = blockIdx.x * blockDim.x + threadIdx.x;
  out[at] = F({in, total, own + 4 * at, threadIdx.x, blockIdx.x});
}

template <u64 (*F)(Context)> int run(const char *name) {
  static u32 *in, *own;
  static u64 *out;
  if (!in) {
    API(MallocManaged)(&in, 4 * (WORDS + 1));
    API(MallocManaged)(&own, 16 * GROUPS * GROUP);
    API(MallocManaged)(&out, 8 * GROUPS * GROUP);
    for (u32 at = 0; at < WORDS; at++) in[at] = at * 2654435761u ^ at << 7;
  }
  u32 total = in[WORDS] = 0;
  for (int at = 0; at < 4 * GROUPS * GROUP; at++) own[at] = 0;
  each<F><<<GROUPS, GROUP>>>(in, in + WORDS, own, out);
  int wrong = API(DeviceSynchronize)() != API(Success);
#ifdef __HIP__
  for (u32 at = 0; at < GROUPS * GROUP; at++) {
    u32 written[4] = {};
    wrong += out[at] != F({in, &total, written, at % GROUP, at / GROUP}) || memcmp(written, own + 4 * at, 16);
  }
  wrong += total != in[WORDS];
  if (wrong) printf("%s: %d wrong\n", name, wrong);
#else
  u64 digest = in[WORDS];
  for (u32 at = 0; at < 4 * GROUPS * GROUP; at++) digest = (digest ^ digest >> 29) * 6364136223846793005 + out[at / 4] + own[at];
  printf("%s %016lx\n", name, digest);
#endif
  return wrong;
}
#endif
