// Work-item functions, barriers, fences, and the mathematics that libclc lacks or cannot compile.

#define REGISTER(NAME) ({ uint value; __asm("mov.u32 %0, %%" NAME ";" : "=r"(value)); value; })
#define ALONG(AXIS, NAME, OTHERWISE) \
  (AXIS == 0 ? __nvvm_read_ptx_sreg_##NAME##_x() : AXIS == 1 ? __nvvm_read_ptx_sreg_##NAME##_y() \
   : AXIS == 2 ? __nvvm_read_ptx_sreg_##NAME##_z() : OTHERWISE)

// Global sizes fit in 32 bits.
HELPER uint from_start(uint axis) {
  return (uint)ALONG(axis, ctaid, 0) * ALONG(axis, ntid, 1) + ALONG(axis, tid, 0);
}

BUILTIN size_t get_local_id(uint axis) { return (uint)ALONG(axis, tid, 0); }
BUILTIN size_t get_group_id(uint axis) { return (uint)ALONG(axis, ctaid, 0); }
BUILTIN size_t get_local_size(uint axis) { return (uint)ALONG(axis, ntid, 1); }
BUILTIN size_t get_num_groups(uint axis) { return (uint)ALONG(axis, nctaid, 1); }
BUILTIN size_t get_enqueued_local_size(uint axis) { return get_local_size(axis); }
BUILTIN size_t get_global_size(uint axis) { return (uint)ALONG(axis, nctaid, 1) * ALONG(axis, ntid, 1); }
BUILTIN uint get_work_dim(void) { return REGISTER("envreg6"); }

BUILTIN size_t get_global_offset(uint axis) {
#define WORDS(LOW, HIGH) ((ulong)REGISTER("envreg" #HIGH) << 32 | REGISTER("envreg" #LOW))
  return axis == 0 ? WORDS(0, 1) : axis == 1 ? WORDS(2, 3) : axis == 2 ? WORDS(4, 5) : 0;
}

BUILTIN size_t get_global_id(uint axis) { return from_start(axis) + get_global_offset(axis); }

BUILTIN size_t get_global_linear_id(void) {
  return (from_start(2) * get_global_size(1) + from_start(1)) * get_global_size(0) + from_start(0);
}

BUILTIN size_t get_local_linear_id(void) {
  return (uint)((get_local_id(2) * get_local_size(1) + get_local_id(1)) * get_local_size(0) + get_local_id(0));
}

// Images lie in global memory.
BUILTIN void barrier(cl_mem_fence_flags flags) { __wavescope_barrier((flags | flags >> 1 & CLK_GLOBAL_MEM_FENCE) & 3); }

// OpenCL 1.2 gives these no scope, and programs use them between work-groups.
BUILTIN void mem_fence(cl_mem_fence_flags flags) { __asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
BUILTIN void read_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
BUILTIN void write_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }

#define CAST(SPACE, TEST) \
  __attribute__((always_inline)) SPACE void *__to_##SPACE(void *pointer) { \
    return TEST(pointer) ? (SPACE void *)pointer : 0; \
  }
CAST(global, __nvvm_isspacep_global)
CAST(local, __nvvm_isspacep_shared)
CAST(private, __nvvm_isspacep_local)

BUILTIN cl_mem_fence_flags get_fence(const void *pointer) {
  return __nvvm_isspacep_shared(pointer) ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE;
}
BUILTIN cl_mem_fence_flags get_fence(void *pointer) { return get_fence((const void *)pointer); }

#define UNARY_VECTOR(N, TYPE, NAME) BUILTIN TYPE##N NAME(TYPE##N x) { EACH(TYPE, N, NAME(x[i])) }
#define UNARY(TYPE, NAME, ...) \
  BUILTIN TYPE NAME(TYPE x) { return __VA_ARGS__; } \
  FOR_VECTORS(UNARY_VECTOR, TYPE, NAME)

// 2^n is applied in two halves, so that results near either end of the range round only once.
HELPER float exponential(float x) {
  float bounded = __builtin_fminf(__builtin_fmaxf(x, -105.0f), 89.0f), n = __builtin_rintf(bounded * M_LOG2E_F);
  float rest = __builtin_fmaf(bounded, 0x1.4ae0c0p-26f, __builtin_fmaf(bounded, M_LOG2E_F, -n));
  int low = (int)n >> 1, high = (int)n - low;
  return x != x ? x : __nvvm_ex2_approx_f(rest) * as_float((low + 127) << 23) * as_float((high + 127) << 23);
}
UNARY(float, exp, exponential(x))

UNARY(float, native_exp2, __nvvm_ex2_approx_f(x))
UNARY(float, native_exp, native_exp2(x * M_LOG2E_F))
UNARY(float, native_exp10, native_exp2(x * (M_LN10_F / M_LN2_F)))
UNARY(float, native_log2, __nvvm_lg2_approx_f(x))
UNARY(float, native_log, native_log2(x) * M_LN2_F)
UNARY(float, native_log10, native_log2(x) * (M_LN2_F / M_LN10_F))
UNARY(float, native_sin, sin(x))
UNARY(float, native_cos, cos(x))
UNARY(float, native_tan, tan(x))

#define NATIVE_POWER(N, _) BUILTIN float##N native_powr(float##N x, float##N y) { return powr(x, y); }
FOR_WIDTHS(NATIVE_POWER)

#define MAD_HI(N, TYPE) BUILTIN TYPE##N mad_hi(TYPE##N a, TYPE##N b, TYPE##N c) { return mul_hi(a, b) + c; }
#define INTEGER(TYPE, _) \
  UNARY(TYPE, ctz, popcount((TYPE)(~x & (x - 1ul)))) \
  FOR_WIDTHS(MAD_HI, TYPE)
FOR_INTEGERS(INTEGER)

// The back end takes any load of sixteen bytes to be aligned.
#define LOAD_BYTES(TYPE, SPACE) \
  BUILTIN TYPE##16 vload16(size_t offset, const SPACE TYPE *p) { \
    return (TYPE##16)(vload8(2 * offset, p), vload8(2 * offset + 1, p)); \
  }
#define FROM_ANY_SPACE(TYPE) LOAD_BYTES(TYPE, global) LOAD_BYTES(TYPE, local) LOAD_BYTES(TYPE, constant) LOAD_BYTES(TYPE, )
FROM_ANY_SPACE(char)
FROM_ANY_SPACE(uchar)

#define SMOOTHSTEP(N, _) \
  BUILTIN double##N smoothstep(double low, double high, double##N x) { return smoothstep((double##N)low, (double##N)high, x); }
FOR_VECTORS(SMOOTHSTEP)
