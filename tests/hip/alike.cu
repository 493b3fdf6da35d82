// Small programs that must compute the same as CUDA and as HIP. PROGRAM [NAME...] runs some or all.
// Each prints a line: its name, the relative error that its maths may have, and a result for each thread.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <cuda_fp16.h>
#include <type_traits>
#include <vector>

const int BLOCK = 128, THREADS = 2 * BLOCK;

// What a thread is given. The first few of each are at the edges of their ranges.
struct Input {
  int i, j;
  unsigned u, v;
  long long l, m;
  float x, y;
  double d, e;
};

struct Context {
  const Input *all;
  int *scratch;
};

struct Program {
  const char *name;
  void (*run)(Context);
};
std::vector<Program> programs;

template <class T> void launch(const char *name, double tolerance, void (*kernel)(T *, Context), Context context) {
  T *out, results[THREADS];
  cudaMalloc(&out, sizeof results);
  cudaMemset(context.scratch, 0, 4096);
  kernel<<<THREADS / BLOCK, BLOCK, 4 * BLOCK>>>(out, context);
  cudaMemcpy(results, out, sizeof results, cudaMemcpyDeviceToHost);
  cudaFree(out);
  printf("%s %g", name, tolerance);
  for (T result : results) std::is_integral<T>() ? printf(" %lld", (long long)result) : printf(" %.17g", (double)result);
  puts("");
}

#define PROGRAM(T, name, tolerance)                                                                        \
  __device__ __forceinline__ T name##_of(Input in, int t, int *scratch, const Input *all);                 \
  __global__ void name(T *out, Context context) {                                                          \
    int t = blockIdx.x * blockDim.x + threadIdx.x;                                                         \
    out[t] = name##_of(context.all[t], t, context.scratch, context.all);                                   \
  }                                                                                                        \
  int name##_added = (programs.push_back({#name, [](Context it) { launch(#name, tolerance, name, it); }}), 0); \
  __device__ __forceinline__ T name##_of(Input in, int t, int *scratch, const Input *all)

using u64 = unsigned long long;
const unsigned ALL = ~0u;

// Integers.
PROGRAM(int, divide, 0) { return in.j == 0 || in.j == -1 ? 0 : in.i / in.j * 31u + in.i % in.j + in.i / 7 + in.i % 10; }
PROGRAM(unsigned, divide_unsigned, 0) { return in.v ? in.u / in.v * 31 + in.u % (in.v >> 20 | 1) + in.u / 13 : 0; }
PROGRAM(long long, divide_wide, 0) {
  long long divisor = in.m >> t % 60;
  return divisor == 0 || divisor == -1 ? 0 : (u64)(in.l / divisor) ^ in.l % divisor ^ (u64)in.l / (u64)divisor ^ in.l / 1000;
}
PROGRAM(u64, multiply_high, 0) { return __umul64hi(in.l, in.m) + __mul64hi(in.l, in.m) + __mulhi(in.i, in.j) + __umulhi(in.u, in.v) + (u64)in.l * in.m; }
PROGRAM(unsigned, multiply_narrow, 0) { return __mul24(in.i >> 8, in.j >> 8) + __umul24(in.u >> 8, in.v >> 8) + (short)in.i * (short)in.j + __sad(in.i >> 2, in.j >> 2, 5); }
PROGRAM(unsigned, count_bits, 0) { return __popc(in.u) | __clz(in.u >> t % 32) << 6 | __ffs(in.u << t % 32) << 12 | __popcll(in.l) << 18 | __clzll((u64)in.l >> t % 64) << 25; }
PROGRAM(u64, move_bits, 0) { return __brevll(in.l) ^ __brev(in.u) ^ __byte_perm(in.u, in.v, in.i & 0x7777) ^ __funnelshift_l(in.u, in.v, t) ^ (u64)__funnelshift_r(in.u, in.v, t) << 32; }
PROGRAM(u64, shift_wide, 0) { return (u64)in.l << t % 64 ^ in.m >> t % 61 ^ (u64)in.m >> t % 59 ^ (in.u >> 5 & 0x3ff) ^ (int)(in.u << 7) >> 20; }
PROGRAM(long long, order, 0) { return (u64)min(in.i, in.j) + max(in.u, in.v) + min(max(in.i, -1000), 99999) + max(in.l, in.m) + ((u64)in.l < (u64)in.m) + abs(in.i >> 1); }
PROGRAM(int, bytes, 0) {
  const signed char *small = (const signed char *)all;
  const unsigned short *half = (const unsigned short *)all;
  unsigned char sum = small[t] + small[3 * t + 1];
  short product = half[t] * small[t + 5];
  return sum * product + min((unsigned short)in.u, half[2 * t]) + (signed char)(in.u >> 8) / 3 + (short)in.v / (small[t] | 1);
}
PROGRAM(u64, hash, 0) {
  u64 state = in.l;
  for (int round = 0; round < 5 + t % 7; round++) state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9 + (state << 13 | state >> 51);
  return state;
}
PROGRAM(u64, very_wide, 0) {
  unsigned __int128 product = (unsigned __int128)(u64)in.l * (u64)in.m + in.u;
  return (u64)(product >> t % 100) + (u64)(product >> 64);
}

// Floating point.
PROGRAM(float, divide_float, 0) { return in.x / in.y; }
PROGRAM(double, divide_double, 0) { return in.d / in.e; }
PROGRAM(float, root_float, 0) { return sqrtf(fabsf(in.x)); }
PROGRAM(double, root_double, 0) { return sqrt(fabs(in.d)); }
PROGRAM(double, fused, 0) { return fma(in.d, in.e, (double)fmaf(in.x, in.y, -in.x)); }
PROGRAM(float, rounding, 0) { return floorf(in.x) + 2 * ceilf(in.y) + 4 * truncf(in.x) + 8 * rintf(in.y) + 16 * roundf(in.x); }
PROGRAM(double, rounding_double, 0) { return floor(in.d) + 2 * ceil(in.e) + 4 * trunc(in.d) + 8 * rint(in.e) + 16 * round(in.d); }
PROGRAM(float, extremes, 0) { return fminf(in.x, in.y) + 2 * fmaxf(fminf(in.y, 3), -2) + copysignf(1, in.y) + (in.x != in.x ? 0 : __saturatef(in.x)); }
PROGRAM(int, classify, 0) { return isnan(in.x) + 2 * isinf(in.x) + 4 * isfinite(in.d) + 8 * signbit(in.e) + 16 * (in.x < in.y) + 32 * !(in.d >= in.e); }
PROGRAM(long long, to_integer, 0) { return fabsf(in.x) < 1e9 && fabs(in.d) < 1e9 ? (int)in.x + (unsigned)fabs(in.d) + (long long)(in.d * 4096) + (u64)fabsf(in.x * 65536) + __float2int_rn(in.x) : 0; }
PROGRAM(double, from_integer, 0) { return t % 2 ? (double)(float)in.l + (float)in.u + (float)in.i + (unsigned char)in.v : (double)in.l + (double)(u64)in.m + in.u + (float)in.d; }
PROGRAM(double, exponents, 0) {
  int single = 0, wide = 0;
  return isfinite(in.x) && isfinite(in.d) ? frexpf(in.x, &single) + frexp(in.d, &wide) + single + wide + ldexpf(in.x, t % 9 - 4) + ldexp(in.d, -t) : 0;
}
PROGRAM(double, remainders, 0) { return t % 2 ? fmodf(in.x, in.y) : fmod(in.d, in.e); }
PROGRAM(float, exponential, 1e-6) { return t % 3 == 0 ? expf(in.x) : t % 3 == 1 ? exp2f(in.x) : expm1f(in.x); }
PROGRAM(float, logarithm, 1e-6) { return t % 3 == 0 ? logf(fabsf(in.x)) : t % 3 == 1 ? log2f(fabsf(in.x)) : log1pf(fabsf(in.x)); }
PROGRAM(float, trigonometry, 1e-6) { return t % 4 == 0 ? sinf(in.x) : t % 4 == 1 ? cosf(1e6f * in.x) : t % 4 == 2 ? tanf(in.x) : atan2f(in.x, in.y); }
PROGRAM(float, special, 2e-6) { return t % 4 == 0 ? powf(fabsf(in.x), in.y) : t % 4 == 1 ? tanhf(in.x) : t % 4 == 2 ? erff(in.x) : cbrtf(in.x); }
PROGRAM(double, maths_double, 1e-15) { return t % 5 == 0 ? exp(in.d) : t % 5 == 1 ? log(fabs(in.d)) : t % 5 == 2 ? sin(1e10 * in.d) : t % 5 == 3 ? pow(fabs(in.d), in.e) : atan(in.d); }
PROGRAM(float, approximate, 1e-4) {
  float x = 1 + t / 100.f;
  return __expf(x) + __logf(x) + __sinf(x) + __cosf(x) + rsqrtf(x) + __fdividef(3, x);
}
PROGRAM(float, halves, 0) { return __half2float(__hfma(__float2half(in.x), __float2half(in.y), __hmul(__float2half(in.y), __int2half_rn(t)))); }
PROGRAM(float, half_pairs, 0) {
  __half2 pair = __floats2half2_rn(in.x, in.y), sum = __hfma2(pair, __lowhigh2highlow(pair), __hneg2(pair));
  return __low2float(sum) + 4 * __high2float(sum) + __hlt(__low2half(pair), __high2half(pair));
}

// Control flow and calls.
PROGRAM(int, collatz, 0) {
  int steps = 0;
  for (unsigned n = t + 1; n != 1; steps++) {
    if (steps > 90 && t % 3) break;
    n = n % 2 ? 3 * n + 1 : n / 2;
  }
  return steps;
}
PROGRAM(unsigned, interpreter, 0) {
  unsigned value = in.v;
  for (unsigned code = in.u; code; code >>= 3) switch (code & 7) {
    case 0: continue;
    case 1: value += 77; break;
    case 2: value *= 5;
    case 3: value ^= code; break;
    case 4: if (value % 5 == 0) return value; break;
    case 6: while (value % 4) value++; break;
    default: value = ~value;
    }
  return value;
}
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
PROGRAM(int, recursion, 0) { return fibonacci(t % 9); }
struct Shape { __device__ virtual int area(int size) const = 0; };
struct Square : Shape { __device__ int area(int size) const override { return size * size; } };
struct Strip : Shape { int width; __device__ int area(int size) const override { return size * width; } };
__device__ __noinline__ int measure(const Shape &shape, int size) { return shape.area(size); }
PROGRAM(int, virtual_calls, 0) {
  Square square;
  Strip strip;
  strip.width = t % 11;
  return measure(t % 3 ? (Shape &)square : strip, t);
}
struct Many { int values[20]; };
__device__ __noinline__ Many reversed(Many many, int *count) {
  Many result;
  for (int k = 0; k < 20; k++, ++*count) result.values[k] = many.values[19 - k];
  return result;
}
PROGRAM(int, large_arguments, 0) {
  Many many;
  int count = 0;
  for (int k = 0; k < 20; k++) many.values[k] = k * t;
  return reversed(many, &count).values[t % 20] + count;
}

// Memory.
PROGRAM(int, private_sort, 0) {
  int values[24];
  for (int k = 0; k < 24; k++) {
    int at = k, value = all[(t + k) % THREADS].i;
    for (; at > 0 && values[at - 1] > value; at--) values[at] = values[at - 1];
    values[at] = value;
  }
  return values[t % 24];
}
PROGRAM(unsigned, small_array, 0) {
  unsigned values[6] = {in.u, in.v, 3, 4, in.u + 1, 6};
  values[in.v % 6] += t;
  return values[in.u % 6] + values[2];
}
__constant__ short squares[8] = {0, 1, 4, 9, 16, 25, 36, -49};
__device__ const char *const words[] = {"zero", "one", "two"};
PROGRAM(int, tables, 0) {
  static const float weights[] = {0.5, 1.5, 2.5, 8};
  return squares[t % 8] + squares[blockIdx.x + 6] + words[t % 3][t % 2] + 2 * weights[t % 4];
}
__device__ __noinline__ int add_through(int *pointer, int value) { return *pointer += value; }
PROGRAM(int, generic_pointers, 0) {
  __shared__ int shared[BLOCK];
  int own = 1;
  shared[threadIdx.x] = 2;
  return add_through(t % 3 == 0 ? &own : t % 3 == 1 ? &shared[threadIdx.x] : &scratch[t], t) + own + shared[threadIdx.x];
}
PROGRAM(unsigned, unaligned_copy, 0) {
  unsigned char bytes[13];
  unsigned word;
  memcpy(bytes, (const char *)all + t, sizeof bytes);
  memcpy(&word, bytes + t % 9, sizeof word);
  return word;
}
PROGRAM(unsigned, shared_vectors, 0) {
  __shared__ uint4 tile[BLOCK];
  __shared__ unsigned char marks[BLOCK];
  extern __shared__ short pairs[];
  int own = threadIdx.x, other = (own * 37 + 5) % BLOCK;
  tile[own] = make_uint4(in.u, in.v, t, 7), marks[own] = in.u, pairs[own] = in.i, pairs[BLOCK + own] = in.j;
  __syncthreads();
  uint4 found = tile[other];
  return found.x + 3 * found.y + found.z * found.w + marks[other] + pairs[other] * pairs[BLOCK + other];
}
PROGRAM(int, block_scan, 0) {
  __shared__ int sums[2][BLOCK];
  int own = threadIdx.x, side = 0;
  sums[0][own] = in.i >> 10;
  for (int step = 1; step < BLOCK; step *= 2, side ^= 1) {
    __syncthreads();
    sums[side ^ 1][own] = sums[side][own] + (own >= step ? sums[side][own - step] : 0);
  }
  return sums[side][own];
}
__device__ u64 exercise_atomics(int *cells, Input in) {
  atomicAdd(cells, in.i >> 8), atomicSub(cells + 1, 3), atomicMin(cells + 2, in.i), atomicMax((unsigned *)cells + 3, in.u);
  atomicOr(cells + 4, 1 << in.u % 29), atomicXor(cells + 5, in.j), atomicInc((unsigned *)cells + 6, 50), atomicDec((unsigned *)cells + 7, 50);
  atomicAdd((float *)cells + 8, (float)(in.u % 16)), atomicAdd((double *)cells + 5, 0.25), atomicAdd((u64 *)cells + 6, (u64)in.l);
  for (int seen = 0, expected = 1; seen != expected;) expected = seen, seen = atomicCAS(cells + 9, expected, expected + 2);
  __syncthreads();
  return cells[threadIdx.x % 14];
}
PROGRAM(u64, global_atomics, 0) { return exercise_atomics(scratch + 16 * blockIdx.x, in); }
PROGRAM(u64, shared_atomics, 0) {
  __shared__ __align__(8) int cells[16];
  if (threadIdx.x < 16) cells[threadIdx.x] = 0;
  __syncthreads();
  return exercise_atomics(cells, in);
}

// Lanes together.
PROGRAM(u64, shuffles, 0) {
  return (u64)__shfl_sync(ALL, in.l, t * 7 % 32) + __shfl_up_sync(ALL, in.u, 3) + __shfl_down_sync(ALL, in.v, 2, 8) + __shfl_xor_sync(ALL, in.u, 5);
}
PROGRAM(float, warp_sum, 0) {
  float sum = in.u % 1000;
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(ALL, sum, step);
  return sum;
}
PROGRAM(unsigned, votes, 0) {
  unsigned odd = __ballot_sync(ALL, in.u % 2), result = odd + __any_sync(ALL, in.u % 50 == 0) + 2 * __all_sync(ALL, in.u % 50);
  return in.u % 2 ? result + __shfl_sync(odd, in.v, __ffs(odd) - 1) : result;
}
#if (__GFX10__ || __GFX11__) && !__OPTIMIZE__
// clang 19 cannot compile the library's own for these.
__device__ int count_votes(int *cell, bool vote) { return atomicAdd(cell + blockIdx.x, vote), __syncthreads(), cell[blockIdx.x]; }
#define __syncthreads_count(vote) count_votes(scratch, vote)
#define __syncthreads_or(vote) count_votes(scratch + 8, vote)
#define __syncthreads_and(vote) !count_votes(scratch + 16, !(vote))
#endif
PROGRAM(int, block_votes, 0) { return __syncthreads_count(in.u % 3 == 0) * 4 + 2 * !!__syncthreads_or(t == 200) + !!__syncthreads_and(t != 7); }

int main(int argc, char **argv) {
  static Input inputs[THREADS];
  u64 state = 8;
  auto random = [&] { return state = state * 6364136223846793005 + 1442695040888963407, state ^ state >> 32; };
  auto real = [&] { return (long long)random() / 0x1p59; };
  const int integers[] = {0, 1, -1, INT32_MAX, INT32_MIN};
  const double reals[] = {0, -0.0, 2.5, -0.5, 1e-40, 1e30, INFINITY, NAN};
  for (int t = 0; t < THREADS; t++) {
    Input &in = inputs[t];
    in.u = in.i = t < 25 ? integers[t % 5] : random(), in.v = in.j = t < 25 ? integers[t / 5] : random() >> t % 50;
    in.l = t < 25 ? (u64)in.i << 32 | in.v : random(), in.m = t < 25 ? in.j : random();
    in.x = in.d = t < 64 ? reals[t % 8] : real(), in.y = in.e = t < 64 ? reals[t / 8] : real();
  }
  Context context;
  cudaMalloc((void **)&context.all, sizeof inputs);
  cudaMalloc(&context.scratch, 4096);
  cudaMemcpy((void *)context.all, inputs, sizeof inputs, cudaMemcpyHostToDevice);
  cudaDeviceSetLimit(cudaLimitStackSize, 8192);
  for (Program program : programs) {
    bool is_wanted = argc == 1;
    for (int k = 1; k < argc; k++) is_wanted |= !strcmp(argv[k], program.name);
    if (is_wanted) program.run(context);
  }
}
