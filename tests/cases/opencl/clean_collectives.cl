// global=80 local=40 in=80 out=80
// options: -cl-std=CL3.0
// Correct: sub-group and work-group functions with a partial sub-group, and generic pointers.
int spaces(int *p) { return !!to_global(p) + 2 * !!to_local(p) + 4 * !!to_private(p); }

kernel void test(global const int *in, global int *out, int n) {
  local int shared;
  int t = get_local_linear_id(), lane = get_sub_group_local_id(), size = t < 32 ? 32 : 8;
  out[get_global_linear_id()] = (get_sub_group_size() == size)
    + (sub_group_reduce_add(1L << 32) == (long)size << 32)
    + (sub_group_scan_exclusive_add(0.5f) == lane / 2.0f)
    + (sub_group_broadcast(t, 3) == t - lane + 3)
    + (sub_group_shuffle_xor((double)t, 1) == (t ^ 1))
    + (work_group_scan_inclusive_add(t) == t * (t + 1) / 2)
    + (work_group_reduce_max(-t - 1) == -1)
    + (work_group_broadcast(t, 39) == 39)
    + (work_group_any(t == 35) & !work_group_all(t != 35))
    + (spaces(out) == 1 & spaces(&shared) == 2 & spaces(&t) == 4);
}

kernel void reference(global int *want) { want[get_global_id(0)] = 10; }
