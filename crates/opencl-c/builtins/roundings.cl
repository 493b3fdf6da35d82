// Conversions to float and double with a directed rounding. libclc's are wrong near the limits.

#define VECTOR(N, TO, SUFFIX, FROM) \
  BUILTIN TO##N convert_##TO##N##SUFFIX(FROM##N x) { EACH(TO, N, convert_##TO##SUFFIX(x[i])) }

#define ROUNDED(SUFFIX, ROUNDING, TO, TO_R, FROM, FROM_R, TYPES) \
  BUILTIN TO convert_##TO##SUFFIX(FROM x) { \
    TO result; \
    __asm("cvt." ROUNDING "." TYPES " %0, %1;" : "=" TO_R(result) : FROM_R(x)); \
    return result; \
  } \
  FOR_VECTORS(VECTOR, TO, SUFFIX, FROM)

#define DIRECTED(...) \
  ROUNDED(_rtz, "rz", __VA_ARGS__) ROUNDED(_rtp, "rp", __VA_ARGS__) ROUNDED(_rtn, "rm", __VA_ARGS__)

DIRECTED(float, "f", int, "r", "f32.s32")
DIRECTED(float, "f", uint, "r", "f32.u32")
DIRECTED(float, "f", long, "l", "f32.s64")
DIRECTED(float, "f", ulong, "l", "f32.u64")
DIRECTED(float, "f", double, "d", "f32.f64")
DIRECTED(double, "d", long, "l", "f64.s64")
DIRECTED(double, "d", ulong, "l", "f64.u64")
