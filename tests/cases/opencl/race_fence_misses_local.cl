// global=64 local=64 in=64 out=64
// Models work-items that exchange data through local memory across a barrier that fences only
// global memory.
kernel void test(global const int *in, global int *out, int n) {
  local int tile[64];
  int t = get_local_id(0);
  tile[t] = in[t]; // BUG: race
#ifdef FIXED
  barrier(CLK_LOCAL_MEM_FENCE);
#else
  barrier(CLK_GLOBAL_MEM_FENCE);
#endif
  out[t] = tile[63 - t]; // BUG: race
}

kernel void reference(global int *want) { want[get_global_id(0)] = 63 - get_global_id(0); }
