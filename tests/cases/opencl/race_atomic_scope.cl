// global=128 local=32 in=128 out=6
// options: -cl-std=CL3.0
// Models a last-group reduction whose counter has only the work-group's scope.
#ifdef FIXED
#define SCOPE memory_scope_device
#else
#define SCOPE memory_scope_work_group
#endif

kernel void test(global const int *in, global int *out, int n) {
  if (get_local_id(0) != 0) return;
  out[get_group_id(0)] = 4; // BUG: race
  if (atomic_fetch_add_explicit((global atomic_int *)out + 4, 1, memory_order_acq_rel, SCOPE) == 3) // MAYBE: race
    out[5] = (out[0] + out[1] + out[2] + out[3]) / 4; // BUG: race
}

kernel void reference(global int *want) { want[get_global_id(0)] = 4; }
