// global=64 local=64 in=128 out=64
// Models double buffering that waits for only the first of two copies, and never for its copy out.
kernel void test(global const int *in, global int *out, int n) {
  local int first[64], second[64];
  int t = get_local_id(0);
  event_t events[2];
  events[0] = async_work_group_copy(first, in, 64, 0);
  events[1] = async_work_group_strided_copy(second, in, 64, 2, 0); // BUG: race
#ifdef FIXED
  wait_group_events(2, events);
#else
  wait_group_events(1, events);
#endif
  first[t] += second[63 - t]; // BUG: race
  barrier(CLK_LOCAL_MEM_FENCE);
  event_t stored = async_work_group_copy(out, first, 64, 0); // BUG: race
#ifdef FIXED
  wait_group_events(1, &stored);
#endif
}

kernel void reference(global int *want) { want[get_global_id(0)] = 126 - get_global_id(0); }
