// global=1 local=1 in=1 out=8
// Correct: arithmetic, functions and conversions of half.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

kernel void test(global const int *in, global int *out, int n) {
  half one = n, whole;
  half4 v = (half4)(1, 4, 9, 16) * one;
  out[0] = dot(sqrt(v), (half4)one) - 10;
  out[1] = convert_half_rtp(2048 + n) - convert_half_rtn(2048.0f + n) - one;
  out[2] = as_short(nextafter(one, 2 * one)) - as_short(one) + 1;
  out[3] = 4 * fract(2.75h * one, &whole);
  out[4] = 2 * whole;
  out[5] = convert_uchar_sat(300 * one) - 250;
  out[6] = select(v, v + 2, isless(v, (half4)5)).y;
  out[7] = fma(one, 2.0h, clamp(v, 0.0h, 5.0h).w);
}

kernel void reference(global int *want) { want[get_global_id(0)] = get_global_id(0); }
