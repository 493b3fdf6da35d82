// global=64 local=32 in=64 out=64
int twice(int x) {
  return 2 * x;                           // LANES: 16
}

kernel void test(global const int *in, global int *out, int n) {
  local int tile[32 * 32];
  int i = get_global_id(0);               // LANES: 64
  int t = get_local_id(0);
  tile[32 * t] = in[i];                   // SHARED: 2 62
  barrier(CLK_LOCAL_MEM_FENCE);           // LANES: 64
  if (i % 4 == 0)                         // WAYS: 16 48
    tile[32 * t] = twice(i);              // LANES: 16
  if (i > n)                              // WAYS: 0 64
    tile[t] = 0;                          // LANES: 0
  atomic_add(&out[i], tile[32 * t]);      // GLOBAL: 2 8
}

kernel void reference(global int *out) {
  int i = get_global_id(0);
  out[i] = i % 4 ? i : 2 * i;
}
