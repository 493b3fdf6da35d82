// 64-bit atomics of OpenCL 1.2, and C11's with their orders and scopes.

#define LEGACY(SPACE, PTX_SPACE, TYPE, NAME, OPERATION) \
  BUILTIN TYPE atom_##NAME(volatile SPACE TYPE *p, TYPE value) { \
    TYPE old; \
    __asm volatile("atom." PTX_SPACE "." OPERATION " %0, [%1], %2;" : "=l"(old) : "l"(p), "l"(value) : "memory"); \
    return old; \
  }

#define LEGACY_TYPE(SPACE, PTX_SPACE, TYPE, PTX_TYPE) \
  LEGACY(SPACE, PTX_SPACE, TYPE, add, "add.u64") \
  LEGACY(SPACE, PTX_SPACE, TYPE, xchg, "exch.b64") \
  LEGACY(SPACE, PTX_SPACE, TYPE, min, "min." PTX_TYPE) \
  LEGACY(SPACE, PTX_SPACE, TYPE, max, "max." PTX_TYPE) \
  LEGACY(SPACE, PTX_SPACE, TYPE, and, "and.b64") \
  LEGACY(SPACE, PTX_SPACE, TYPE, or, "or.b64") \
  LEGACY(SPACE, PTX_SPACE, TYPE, xor, "xor.b64") \
  BUILTIN TYPE atom_sub(volatile SPACE TYPE *p, TYPE value) { return atom_add(p, (TYPE)-(ulong)value); } \
  BUILTIN TYPE atom_inc(volatile SPACE TYPE *p) { return atom_add(p, (TYPE)1); } \
  BUILTIN TYPE atom_dec(volatile SPACE TYPE *p) { return atom_add(p, (TYPE)-1); } \
  BUILTIN TYPE atom_cmpxchg(volatile SPACE TYPE *p, TYPE expected, TYPE value) { \
    TYPE old; \
    __asm volatile("atom." PTX_SPACE ".cas.b64 %0, [%1], %2, %3;" \
                   : "=l"(old) : "l"(p), "l"(expected), "l"(value) : "memory"); \
    return old; \
  }

LEGACY_TYPE(global, "global", long, "s64")
LEGACY_TYPE(global, "global", ulong, "u64")
LEGACY_TYPE(local, "shared", long, "s64")
LEGACY_TYPE(local, "shared", ulong, "u64")

// PTX has no scope below the work-group's.
#define SCOPED(BEFORE, AFTER, ...) \
  if (scope == memory_scope_device) __asm volatile(BEFORE ".gpu" AFTER __VA_ARGS__ : "memory"); \
  else if (scope == memory_scope_all_devices) __asm volatile(BEFORE ".sys" AFTER __VA_ARGS__ : "memory"); \
  else __asm volatile(BEFORE ".cta" AFTER __VA_ARGS__ : "memory");

// `ACQUIRE`, `RELEASE` and `BOTH` are what those orders mean for this instruction.
#define ORDERED(OPCODE, ACQUIRE, RELEASE, BOTH, ...) \
  if (order == memory_order_relaxed) { SCOPED(OPCODE ".relaxed", __VA_ARGS__) } \
  else if (order == memory_order_acquire) { SCOPED(OPCODE ACQUIRE, __VA_ARGS__) } \
  else if (order == memory_order_release) { SCOPED(OPCODE RELEASE, __VA_ARGS__) } \
  else { \
    if (order == memory_order_seq_cst) { SCOPED("fence.sc", ";", : :) } \
    SCOPED(OPCODE BOTH, __VA_ARGS__) \
  }
#define UPDATE(...) ORDERED("atom", ".acquire", ".release", ".acq_rel", __VA_ARGS__)

BUILTIN void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order, memory_scope scope) {
  if (order == memory_order_relaxed || scope == memory_scope_work_item) return;
  if (order == memory_order_seq_cst) { SCOPED("fence.sc", ";", : :) }
  else { SCOPED("fence.acq_rel", ";", : :) }
}

#define LIST(...) __VA_ARGS__

// Opens the most explicit form of a function, after defining the other two by it.
#define FORMS(RESULT, NAME, PARAMETERS, ARGUMENTS) \
  BUILTIN RESULT NAME(LIST PARAMETERS) { \
    return NAME##_explicit(LIST ARGUMENTS, memory_order_seq_cst, memory_scope_device); \
  } \
  BUILTIN RESULT NAME##_explicit(LIST PARAMETERS, memory_order order) { \
    return NAME##_explicit(LIST ARGUMENTS, order, memory_scope_device); \
  } \
  BUILTIN RESULT NAME##_explicit(LIST PARAMETERS, memory_order order, memory_scope scope)

#define MODIFY(TYPE, R, NAME, OPERATION, OPERAND, VALUE) \
  FORMS(TYPE, NAME, (volatile atomic_##TYPE *p, OPERAND value), (p, value)) { \
    TYPE old; \
    UPDATE("." OPERATION " %0, [%1], %2;", : "=" R(old) : "l"(p), R(VALUE)) \
    return old; \
  }

#define COMPARE(TYPE, BITS_TYPE, BITS, R, NAME) \
  BUILTIN bool NAME##_explicit(volatile atomic_##TYPE *p, TYPE *expected, TYPE value, memory_order order, \
                               memory_order failure, memory_scope scope) { \
    BITS_TYPE old, wanted = as_##BITS_TYPE(*expected); \
    UPDATE(".cas.b" BITS " %0, [%1], %2, %3;", : "=" R(old) : "l"(p), R(wanted), R(as_##BITS_TYPE(value))) \
    if (old != wanted) *expected = as_##TYPE(old); \
    return old == wanted; \
  } \
  BUILTIN bool NAME##_explicit(volatile atomic_##TYPE *p, TYPE *expected, TYPE value, memory_order order, \
                               memory_order failure) { \
    return NAME##_explicit(p, expected, value, order, failure, memory_scope_device); \
  } \
  BUILTIN bool NAME(volatile atomic_##TYPE *p, TYPE *expected, TYPE value) { \
    return NAME##_explicit(p, expected, value, memory_order_seq_cst, memory_order_seq_cst); \
  }

// `R` is the constraint for a register of the type, and `BITS_R` for one of its bits.
#define ANY_TYPE(TYPE, R, BITS_TYPE, BITS, BITS_R) \
  BUILTIN void atomic_init(volatile atomic_##TYPE *p, TYPE value) { *(TYPE *)p = value; } \
  FORMS(TYPE, atomic_load, (volatile atomic_##TYPE *p), (p)) { \
    TYPE value; \
    ORDERED("ld", ".acquire", ".relaxed", ".acquire", ".b" BITS " %0, [%1];", : "=" R(value) : "l"(p)) \
    return value; \
  } \
  FORMS(void, atomic_store, (volatile atomic_##TYPE *p, TYPE value), (p, value)) { \
    ORDERED("st", ".relaxed", ".release", ".release", ".b" BITS " [%0], %1;", : : "l"(p), R(value)) \
  } \
  MODIFY(TYPE, R, atomic_exchange, "exch.b" BITS, TYPE, value) \
  COMPARE(TYPE, BITS_TYPE, BITS, BITS_R, atomic_compare_exchange_strong) \
  COMPARE(TYPE, BITS_TYPE, BITS, BITS_R, atomic_compare_exchange_weak)

#define INTEGER(TYPE, R, BITS_TYPE, BITS, SIGN) \
  ANY_TYPE(TYPE, R, BITS_TYPE, BITS, R) \
  MODIFY(TYPE, R, atomic_fetch_add, "add.u" BITS, TYPE, value) \
  MODIFY(TYPE, R, atomic_fetch_sub, "add.u" BITS, TYPE, -(BITS_TYPE)value) \
  MODIFY(TYPE, R, atomic_fetch_min, "min." SIGN BITS, TYPE, value) \
  MODIFY(TYPE, R, atomic_fetch_max, "max." SIGN BITS, TYPE, value) \
  MODIFY(TYPE, R, atomic_fetch_and, "and.b" BITS, TYPE, value) \
  MODIFY(TYPE, R, atomic_fetch_or, "or.b" BITS, TYPE, value) \
  MODIFY(TYPE, R, atomic_fetch_xor, "xor.b" BITS, TYPE, value)

INTEGER(int, "r", uint, "32", "s")
INTEGER(uint, "r", uint, "32", "u")
INTEGER(long, "l", ulong, "64", "s")
INTEGER(ulong, "l", ulong, "64", "u")
ANY_TYPE(float, "f", uint, "32", "r")
ANY_TYPE(double, "d", ulong, "64", "l")

// An `atomic_uintptr_t` moves by a `ptrdiff_t`.
MODIFY(ulong, "l", atomic_fetch_add, "add.u64", long, value)
MODIFY(ulong, "l", atomic_fetch_sub, "add.u64", long, -(ulong)value)

FORMS(bool, atomic_flag_test_and_set, (volatile atomic_flag *p), (p)) {
  return atomic_exchange_explicit(p, 1, order, scope);
}
FORMS(void, atomic_flag_clear, (volatile atomic_flag *p), (p)) { atomic_store_explicit(p, 0, order, scope); }
