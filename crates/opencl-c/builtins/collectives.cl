// Functions of a whole sub-group or work-group. A sub-group is a wave of the engine.

BUILTIN uint get_max_sub_group_size(void) { return min(group_items(), (uint)WAVE); }
BUILTIN uint get_num_sub_groups(void) { return (group_items() + WAVE - 1) / WAVE; }
BUILTIN uint get_enqueued_num_sub_groups(void) { return get_num_sub_groups(); }
BUILTIN uint get_sub_group_id(void) { return get_local_linear_id() / WAVE; }
BUILTIN uint get_sub_group_local_id(void) { return __nvvm_read_ptx_sreg_laneid(); }
BUILTIN uint get_sub_group_size(void) { return min(group_items() - WAVE * get_sub_group_id(), (uint)WAVE); }

HELPER uint members(void) { return ~0u >> (WAVE - get_sub_group_size()); }

HELPER uint active(void) {
  uint lanes;
  __asm volatile("activemask.b32 %0;" : "=r"(lanes));
  return lanes;
}

BUILTIN void sub_group_barrier(cl_mem_fence_flags flags) {
  __asm volatile("bar.warp.sync %0;" :: "r"(members()) : "memory");
}
BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { barrier(flags); }

#define WITH_SCOPE(NAME) \
  BUILTIN void NAME(cl_mem_fence_flags flags, memory_scope scope) { \
    bool is_wide = scope == memory_scope_device || scope == memory_scope_all_devices; \
    if (is_wide) mem_fence(flags); \
    NAME(flags); \
    if (is_wide) mem_fence(flags); \
  }
WITH_SCOPE(sub_group_barrier)
WITH_SCOPE(work_group_barrier)

HELPER uint word_of(uint lanes, uint word, uint lane) {
  __asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, %2;" : "+r"(word) : "r"(lane), "r"(lanes));
  return word;
}

// A slot for each sub-group, in the local memory that the engine sets aside.
HELPER local ulong *slots(void) {
  uint address;
  __asm("mov.u32 %0, %%reserved_smem_offset_1;" : "=r"(address));
  return (local ulong *)(ulong)address;
}

#define SHUFFLES(TYPE, _) \
  HELPER TYPE value_of(uint lanes, TYPE x, uint lane) { \
    union { TYPE value; uint words[2]; } bits = {.words = {0, 0}}; \
    bits.value = x; \
    bits.words[0] = word_of(lanes, bits.words[0], lane); \
    if (sizeof x > 4) bits.words[1] = word_of(lanes, bits.words[1], lane); \
    return bits.value; \
  } \
  BUILTIN TYPE sub_group_shuffle(TYPE x, uint lane) { return value_of(active(), x, lane); } \
  BUILTIN TYPE sub_group_shuffle_xor(TYPE x, uint mask) { \
    return sub_group_shuffle(x, get_sub_group_local_id() ^ mask); \
  } \
  BUILTIN TYPE sub_group_shuffle_up(TYPE x, uint delta) { \
    uint lane = get_sub_group_local_id(); \
    return sub_group_shuffle(x, lane >= delta ? lane - delta : lane); \
  } \
  BUILTIN TYPE sub_group_shuffle_down(TYPE x, uint delta) { \
    uint lane = get_sub_group_local_id(); \
    return sub_group_shuffle(x, lane + delta < get_sub_group_size() ? lane + delta : lane); \
  }
FOR_SCALARS(SHUFFLES)

#define ADD(a, b) (a + b)

#define OPERATION(TYPE, NAME, COMBINE, IDENTITY) \
  BUILTIN TYPE sub_group_scan_inclusive_##NAME(TYPE x) { \
    uint lane = get_sub_group_local_id(); \
    _Pragma("unroll") for (uint step = 1; step < WAVE; step *= 2) { \
      TYPE other = value_of(members(), x, sub_sat(lane, step)); \
      x = lane >= step ? COMBINE(other, x) : x; \
    } \
    return x; \
  } \
  BUILTIN TYPE sub_group_scan_exclusive_##NAME(TYPE x) { \
    uint lane = get_sub_group_local_id(); \
    TYPE before = value_of(members(), sub_group_scan_inclusive_##NAME(x), sub_sat(lane, 1u)); \
    return lane == 0 ? (TYPE)IDENTITY : before; \
  } \
  BUILTIN TYPE sub_group_reduce_##NAME(TYPE x) { \
    return value_of(members(), sub_group_scan_inclusive_##NAME(x), get_sub_group_size() - 1); \
  } \
  /* Over all work-items of the first `count` sub-groups. */ \
  HELPER TYPE leading_##NAME(TYPE x, uint count) { \
    TYPE own = sub_group_reduce_##NAME(x), total = IDENTITY; \
    if (get_sub_group_local_id() == 0) *(local TYPE *)(slots() + get_sub_group_id()) = own; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    for (uint i = 0; i < count; i++) total = COMBINE(total, *(local TYPE *)(slots() + i)); \
    barrier(CLK_LOCAL_MEM_FENCE); \
    return total; \
  } \
  BUILTIN TYPE work_group_reduce_##NAME(TYPE x) { return leading_##NAME(x, get_num_sub_groups()); } \
  BUILTIN TYPE work_group_scan_inclusive_##NAME(TYPE x) { \
    return COMBINE(leading_##NAME(x, get_sub_group_id()), sub_group_scan_inclusive_##NAME(x)); \
  } \
  BUILTIN TYPE work_group_scan_exclusive_##NAME(TYPE x) { \
    return COMBINE(leading_##NAME(x, get_sub_group_id()), sub_group_scan_exclusive_##NAME(x)); \
  }

#define COLLECTIVES(TYPE, MIN, MAX, LOWEST, HIGHEST) \
  OPERATION(TYPE, add, ADD, 0) \
  OPERATION(TYPE, min, MIN, HIGHEST) \
  OPERATION(TYPE, max, MAX, LOWEST) \
  BUILTIN TYPE sub_group_broadcast(TYPE x, uint lane) { return value_of(members(), x, lane); } \
  BUILTIN TYPE work_group_broadcast(TYPE x, size_t i, size_t j, size_t k) { \
    if (get_local_id(0) == i && get_local_id(1) == j && get_local_id(2) == k) *(local TYPE *)slots() = x; \
    barrier(CLK_LOCAL_MEM_FENCE); \
    x = *(local TYPE *)slots(); \
    barrier(CLK_LOCAL_MEM_FENCE); \
    return x; \
  } \
  BUILTIN TYPE work_group_broadcast(TYPE x, size_t i, size_t j) { return work_group_broadcast(x, i, j, 0); } \
  BUILTIN TYPE work_group_broadcast(TYPE x, size_t i) { return work_group_broadcast(x, i, 0, 0); }

COLLECTIVES(int, min, max, INT_MIN, INT_MAX)
COLLECTIVES(uint, min, max, 0, UINT_MAX)
COLLECTIVES(long, min, max, LONG_MIN, LONG_MAX)
COLLECTIVES(ulong, min, max, 0, ULONG_MAX)
COLLECTIVES(half, __builtin_fminf16, __builtin_fmaxf16, -INFINITY, INFINITY)
COLLECTIVES(float, fmin, fmax, -INFINITY, INFINITY)
COLLECTIVES(double, fmin, fmax, -INFINITY, INFINITY)

BUILTIN int sub_group_all(int predicate) { return sub_group_reduce_min(predicate != 0); }
BUILTIN int sub_group_any(int predicate) { return sub_group_reduce_max(predicate != 0); }
BUILTIN int work_group_all(int predicate) { return work_group_reduce_min(predicate != 0); }
BUILTIN int work_group_any(int predicate) { return work_group_reduce_max(predicate != 0); }
