// global=1 local=1 in=1 out=3
// Correct: arguments at which libclc, left alone, is wrong or reads past a table.
kernel void test(global const int *in, global int *out, int n) {
  out[0] = convert_float_rtz(LONG_MAX * n) == 0x1.fffffep62f;
  out[1] = convert_float2_rtn((uint2)(UINT_MAX * n)).y == 0x1.fffffep31f;
  out[2] = fabs(sin(1e22 * n) + 0.8522008497671888) < 1e-15;
}

kernel void reference(global int *want) { want[get_global_id(0)] = 1; }
