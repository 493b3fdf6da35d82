// global=64 local=64 in=64 out=64
// Models an asynchronous copy written as if each work-item made its own.
kernel void test(global const int *in, global int *out, int n) {
  local int tile[64];
  int t = get_local_id(0);
#ifdef FIXED
  event_t event = async_work_group_copy(tile, in, 64, 0);
#else
  event_t event = async_work_group_copy(tile + t, in + t, 1, 0); // BUG: barrier
#endif
  wait_group_events(1, &event);
  out[t] = tile[t];
}

kernel void reference(global int *want) { want[get_global_id(0)] = get_global_id(0); }
