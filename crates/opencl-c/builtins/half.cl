// Functions of half, which are computed in float and rounded once.

#define CONVERSIONS(N, _) \
  HELPER float##N wide(half##N x) { return __builtin_convertvector(x, float##N); } \
  HELPER half##N narrow(float##N x) { return __builtin_convertvector(x, half##N); } \
  HELPER short##N truth(int##N x) { return __builtin_convertvector(x, short##N); }
FOR_VECTORS(CONVERSIONS)
HELPER float wide(half x) { return x; }
HELPER half narrow(float x) { return x; }
HELPER int truth(int x) { return x; }

#define UNARY(N, NAME) BUILTIN half##N NAME(half##N x) { return narrow(NAME(wide(x))); }
#define BINARY(N, NAME) BUILTIN half##N NAME(half##N x, half##N y) { return narrow(NAME(wide(x), wide(y))); }
#define TERNARY(N, NAME) \
  BUILTIN half##N NAME(half##N x, half##N y, half##N z) { return narrow(NAME(wide(x), wide(y), wide(z))); }
#define WITH_INTEGER(N, NAME) BUILTIN half##N NAME(half##N x, int##N n) { return narrow(NAME(wide(x), n)); }
#define WITH_SCALAR(N, NAME) BUILTIN half##N NAME(half##N x, half y) { return NAME(x, (half##N)y); }
#define FOUR(M, N, A, B, C, D) M(N, A) M(N, B) M(N, C) M(N, D)

// Functions with a second result, for a pointer into each address space.
#define TWO_RESULTS(N, SPACE) \
  BUILTIN half##N fract(half##N x, SPACE half##N *whole) { \
    float##N second, first = fract(wide(x), &second); \
    *whole = narrow(second); \
    return narrow(first > 0x1.ffcp-1f ? 0x1.ffcp-1f : first); \
  } \
  SECOND_HALF(N, SPACE, modf) SECOND_HALF(N, SPACE, sincos) \
  BUILTIN half##N frexp(half##N x, SPACE int##N *exponent) { return KEEP(N, exponent, frexp(wide(x), &own)); } \
  BUILTIN half##N lgamma_r(half##N x, SPACE int##N *sign) { return KEEP(N, sign, lgamma_r(wide(x), &own)); } \
  BUILTIN half##N remquo(half##N x, half##N y, SPACE int##N *quotient) { \
    return KEEP(N, quotient, remquo(wide(x), wide(y), &own)); \
  }
#define KEEP(N, SECOND, CALL) ({ int##N own; float##N first = CALL; *SECOND = own; narrow(first); })
#define SECOND_HALF(N, SPACE, NAME) \
  BUILTIN half##N NAME(half##N x, SPACE half##N *other) { \
    float##N second, first = NAME(wide(x), &second); \
    *other = narrow(second); \
    return narrow(first); \
  }

#define MATHEMATICS(N, _) \
  FOUR(UNARY, N, acos, acosh, acospi, asin) FOUR(UNARY, N, asinh, asinpi, atan, atanh) \
  FOUR(UNARY, N, atanpi, cbrt, ceil, cos) FOUR(UNARY, N, cosh, cospi, erf, erfc) \
  FOUR(UNARY, N, exp, exp2, exp10, expm1) FOUR(UNARY, N, fabs, floor, lgamma, log) \
  FOUR(UNARY, N, log2, log10, log1p, logb) FOUR(UNARY, N, rint, round, rsqrt, sin) \
  FOUR(UNARY, N, sinh, sinpi, sqrt, tan) FOUR(UNARY, N, tanh, tanpi, tgamma, trunc) \
  UNARY(N, degrees) UNARY(N, radians) UNARY(N, sign) \
  FOUR(BINARY, N, atan2, atan2pi, copysign, fdim) FOUR(BINARY, N, fmax, fmin, fmod, hypot) \
  FOUR(BINARY, N, maxmag, minmag, pow, powr) FOUR(BINARY, N, remainder, max, min, step) \
  FOUR(TERNARY, N, mad, clamp, mix, smoothstep) \
  WITH_INTEGER(N, ldexp) WITH_INTEGER(N, pown) WITH_INTEGER(N, rootn) \
  TWO_RESULTS(N, global) TWO_RESULTS(N, local) TWO_RESULTS(N, ) \
  BUILTIN half##N fma(half##N x, half##N y, half##N z) { return __builtin_elementwise_fma(x, y, z); } \
  BUILTIN int##N ilogb(half##N x) { return ilogb(wide(x)); } \
  BUILTIN half##N nan(ushort##N code) { return as_half##N((ushort##N)(code | (ushort)0x7e00)); } \
  BUILTIN half##N bitselect(half##N a, half##N b, half##N c) { \
    return as_half##N(bitselect(as_short##N(a), as_short##N(b), as_short##N(c))); \
  } \
  SELECT(N, short) SELECT(N, ushort)
#define SELECT(N, CONDITION) \
  BUILTIN half##N select(half##N a, half##N b, CONDITION##N c) { \
    return as_half##N(select(as_short##N(a), as_short##N(b), c)); \
  }
FOR_WIDTHS(MATHEMATICS)

BUILTIN half nextafter(half x, half y) {
  if (x != x || y != y) return x + y;
  if (x == y) return y;
  if (x == 0) return copysign(as_half((short)1), y);
  return as_half((short)(as_short(x) + ((x < y) == (x > 0) ? 1 : -1)));
}

#define TEST(RESULT, N, NAME) BUILTIN RESULT NAME(half##N x) { return truth(NAME(wide(x))); }
#define COMPARISON(RESULT, N, NAME) BUILTIN RESULT NAME(half##N x, half##N y) { return truth(NAME(wide(x), wide(y))); }
#define RELATIONS(RESULT, N) \
  TEST(RESULT, N, isfinite) TEST(RESULT, N, isinf) TEST(RESULT, N, isnan) TEST(RESULT, N, signbit) \
  COMPARISON(RESULT, N, isequal) COMPARISON(RESULT, N, isnotequal) COMPARISON(RESULT, N, isgreater) \
  COMPARISON(RESULT, N, isgreaterequal) COMPARISON(RESULT, N, isless) COMPARISON(RESULT, N, islessequal) \
  COMPARISON(RESULT, N, islessgreater) COMPARISON(RESULT, N, isordered) COMPARISON(RESULT, N, isunordered) \
  BUILTIN RESULT isnormal(half##N x) { return truth(isfinite(wide(x)) & (fabs(wide(x)) >= 0x1p-14f)); }
RELATIONS(int, )

#define LOAD(N, SPACE) \
  BUILTIN half##N vload##N(size_t offset, const SPACE half *p) { return as_half##N(vload##N(offset, (const SPACE short *)p)); }
#define STORE(N, SPACE) \
  BUILTIN void vstore##N(half##N x, size_t offset, SPACE half *p) { vstore##N(as_short##N(x), offset, (SPACE short *)p); }

#define VECTORS(N, _) \
  RELATIONS(short##N, N) \
  FOUR(WITH_SCALAR, N, fmax, fmin, max, min) \
  BUILTIN half##N nextafter(half##N x, half##N y) { EACH(half, N, nextafter(x[i], y[i])) } \
  BUILTIN half##N ldexp(half##N x, int n) { return ldexp(x, (int##N)n); } \
  BUILTIN half##N clamp(half##N x, half low, half high) { return clamp(x, (half##N)low, (half##N)high); } \
  BUILTIN half##N mix(half##N x, half##N y, half a) { return mix(x, y, (half##N)a); } \
  BUILTIN half##N step(half edge, half##N x) { return step((half##N)edge, x); } \
  BUILTIN half##N smoothstep(half low, half high, half##N x) { return smoothstep((half##N)low, (half##N)high, x); } \
  LOAD(N, global) LOAD(N, local) LOAD(N, constant) LOAD(N, ) STORE(N, global) STORE(N, local) STORE(N, )
FOR_VECTORS(VECTORS)

#define GEOMETRY(N, _) \
  UNARY(N, normalize) \
  BUILTIN half length(half##N x) { return length(wide(x)); } \
  BUILTIN half dot(half##N x, half##N y) { return dot(wide(x), wide(y)); } \
  BUILTIN half distance(half##N x, half##N y) { return distance(wide(x), wide(y)); }
GEOMETRY(, ) GEOMETRY(2, ) GEOMETRY(3, ) GEOMETRY(4, )
BINARY(3, cross) BINARY(4, cross)

#define SHUFFLE(N, M) \
  BUILTIN half##N shuffle(half##M x, ushort##N mask) { return as_half##N(shuffle(as_short##M(x), mask)); } \
  BUILTIN half##N shuffle2(half##M x, half##M y, ushort##N mask) { \
    return as_half##N(shuffle2(as_short##M(x), as_short##M(y), mask)); \
  }
#define SHUFFLES(N) SHUFFLE(N, 2) SHUFFLE(N, 4) SHUFFLE(N, 8) SHUFFLE(N, 16)
SHUFFLES(2) SHUFFLES(4) SHUFFLES(8) SHUFFLES(16)
