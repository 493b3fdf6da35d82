// Conversions to and from half.

#define VECTOR(N, TO, SUFFIX, FROM) \
  BUILTIN TO##N convert_##TO##N##SUFFIX(FROM##N x) { EACH(TO, N, convert_##TO##SUFFIX(x[i])) }

// One instruction rounds once, from a type that holds every value of `FROM`.
#define ROUNDED(FROM, WIDE, PTX_TYPE, R, SUFFIX, ROUNDING) \
  BUILTIN half convert_half##SUFFIX(FROM x) { \
    ushort bits; \
    __asm("cvt." ROUNDING ".f16." PTX_TYPE " %0, %1;" : "=h"(bits) : R((WIDE)x)); \
    return as_half(bits); \
  } \
  FOR_VECTORS(VECTOR, half, SUFFIX, FROM)

#define TO_HALF(...) \
  ROUNDED(__VA_ARGS__, , "rn") ROUNDED(__VA_ARGS__, _rte, "rn") ROUNDED(__VA_ARGS__, _rtz, "rz") \
  ROUNDED(__VA_ARGS__, _rtp, "rp") ROUNDED(__VA_ARGS__, _rtn, "rm")

TO_HALF(char, float, "f32", "f")
TO_HALF(uchar, float, "f32", "f")
TO_HALF(short, float, "f32", "f")
TO_HALF(ushort, float, "f32", "f")
TO_HALF(int, int, "s32", "r")
TO_HALF(uint, uint, "u32", "r")
TO_HALF(long, long, "s64", "l")
TO_HALF(ulong, ulong, "u64", "l")
TO_HALF(half, float, "f32", "f")
TO_HALF(float, float, "f32", "f")
TO_HALF(double, double, "f64", "d")

#define THROUGH_FLOAT(TO, SUFFIX) \
  BUILTIN TO convert_##TO##SUFFIX(half x) { return convert_##TO##SUFFIX((float)x); } \
  FOR_VECTORS(VECTOR, TO, SUFFIX, half)

#define FROM_HALF(TO, SATURATION) \
  THROUGH_FLOAT(TO, SATURATION) THROUGH_FLOAT(TO, SATURATION##_rte) THROUGH_FLOAT(TO, SATURATION##_rtz) \
  THROUGH_FLOAT(TO, SATURATION##_rtp) THROUGH_FLOAT(TO, SATURATION##_rtn)

FOR_INTEGERS(FROM_HALF, )
FOR_INTEGERS(FROM_HALF, _sat)
FROM_HALF(float, )
FROM_HALF(double, )
