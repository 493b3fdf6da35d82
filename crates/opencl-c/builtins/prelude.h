// What every part of the library starts with.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// Inlined code has its caller's source line, which is where findings should point.
#define BUILTIN __attribute__((overloadable, always_inline))
#define HELPER static inline __attribute__((overloadable, always_inline))

#define FOR_VECTORS(M, ...) \
  M(2, __VA_ARGS__) M(3, __VA_ARGS__) M(4, __VA_ARGS__) M(8, __VA_ARGS__) M(16, __VA_ARGS__)
#define FOR_WIDTHS(M, ...) M(, __VA_ARGS__) FOR_VECTORS(M, __VA_ARGS__)
#define FOR_INTEGERS(M, ...) \
  M(char, __VA_ARGS__) M(uchar, __VA_ARGS__) M(short, __VA_ARGS__) M(ushort, __VA_ARGS__) \
  M(int, __VA_ARGS__) M(uint, __VA_ARGS__) M(long, __VA_ARGS__) M(ulong, __VA_ARGS__)
#define FOR_SCALARS(M, ...) \
  FOR_INTEGERS(M, __VA_ARGS__) M(half, __VA_ARGS__) M(float, __VA_ARGS__) M(double, __VA_ARGS__)

// Returns the vector whose component `i` is the expression.
#define EACH(TYPE, N, ...) \
  TYPE##N result; \
  _Pragma("unroll") for (int i = 0; i < N; i++) result[i] = __VA_ARGS__; \
  return result;

#define WAVE 32

// The engine's barrier, which orders only the memory that `CLK_*_MEM_FENCE` flags name.
void __wavescope_barrier(uint fences) __attribute__((convergent, nomerge));

HELPER uint group_items(void) { return get_local_size(0) * get_local_size(1) * get_local_size(2); }
