// global=128 local=64 in=128 out=128
int triple(int value) {
  return 3 * value;  // triple
}

kernel void test(global const int *in, global int *out, int n) {
  local int tile[64];
  int id = get_global_id(0);
  float half_id = id / 2.0f;
  tile[get_local_id(0)] = in[id];  // fill
  barrier(CLK_LOCAL_MEM_FENCE);
  int2 pair = (int2)(tile[0], triple(id));  // call
  out[id] = pair.x + pair.y;  // store
}

kernel void reference(global int *out) {
  int id = get_global_id(0);
  out[id] = id / 64 * 64 + 3 * id;
}
