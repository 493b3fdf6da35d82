// Asynchronous copies. The work-items share the elements out, and the engine keeps the events.

// Puts the work-item's latest copies under this event, or under a new one if it is zero.
ulong __wavescope_name_copies(ulong event) __attribute__((convergent, nomerge));
void __wavescope_await_copies(ulong event) __attribute__((convergent, nomerge));
// Every work-item of the group has to make the same calls of this, with the same values.
void __wavescope_agree(ulong value) __attribute__((convergent, nomerge));

HELPER ulong mixed(ulong a, ulong b) { return (rotate(a, 29ul) ^ b) * 0x9e3779b97f4a7c15; }

HELPER event_t name_copies(event_t event) {
  *(private ulong *)&event = __wavescope_name_copies(*(private ulong *)&event);
  return event;
}

BUILTIN void wait_group_events(int count, event_t *events) {
  for (int i = 0; i < count; i++) {
    __wavescope_agree(((ulong *)events)[i]);
    __wavescope_await_copies(((ulong *)events)[i]);
  }
  // Each work-item has to see what the others copied.
  __wavescope_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

#define START(BYTES) \
  __asm volatile("cp.async.ca.shared.global [%0], [%1], " #BYTES ";" :: "l"(to + at), "l"(from + at) : "memory")

// Until the wait, any other access to these bytes races.
HELPER void start(local char *to, const global char *from, uint bytes) {
  _Pragma("unroll") for (uint at = 0; at < bytes; at += 16) {
    if (bytes == 4) START(4);
    else if (bytes == 8) START(8);
    else START(16);
  }
}

// A work-item takes its neighbour's elements, so that its own unordered accesses show as races.
#define EACH_ELEMENT \
  __wavescope_agree(mixed(mixed(mixed(mixed(0, (ulong)to), (ulong)from), count), stride)); \
  for (size_t i = (get_local_linear_id() + 1) % group_items(); i < count; i += group_items())

#define COPIES(N, SCALAR) COPIES_OF(SCALAR##N)
#define COPIES_OF(TYPE) \
  BUILTIN event_t async_work_group_strided_copy(local TYPE *to, const global TYPE *from, size_t count, \
                                                size_t stride, event_t event) { \
    EACH_ELEMENT { \
      if (sizeof(TYPE) < 4) to[i] = from[i * stride]; \
      else start((local char *)(to + i), (const global char *)(from + i * stride), sizeof(TYPE)); \
    } \
    return name_copies(event); \
  } \
  BUILTIN event_t async_work_group_strided_copy(global TYPE *to, const local TYPE *from, size_t count, \
                                                size_t stride, event_t event) { \
    EACH_ELEMENT to[i * stride] = from[i]; \
    return name_copies(event); \
  } \
  BUILTIN event_t async_work_group_copy(local TYPE *to, const global TYPE *from, size_t count, event_t event) { \
    return async_work_group_strided_copy(to, from, count, 1, event); \
  } \
  BUILTIN event_t async_work_group_copy(global TYPE *to, const local TYPE *from, size_t count, event_t event) { \
    return async_work_group_strided_copy(to, from, count, 1, event); \
  } \
  BUILTIN void prefetch(const global TYPE *start, size_t count) {}

#define ALL_WIDTHS(SCALAR, _) FOR_WIDTHS(COPIES, SCALAR)
FOR_SCALARS(ALL_WIDTHS)
