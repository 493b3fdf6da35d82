// global=16 local=16 in=16 out=16
// Correct: four work-items each update their own components of one vector.
char2 swapped(char2 pair) { return pair.yx; }
kernel void set(global int *cell, char2 scale, char2 value) { *cell = scale.y * value.x; }

kernel void test(global const int *in, global int *out, int n) {
  int t = get_local_id(0);
  global int4 *cell = (global int4 *)out + t / 4;
  if (t % 4 == 0) cell->x += swapped((char2)(0, t)).x;
  if (t % 4 == 1) cell->wy = cell->yw + (int2)(t + 2, t);
  if (t % 4 == 2) (*cell)[t % 4] = t;
}

kernel void reference(global int *want) { set(want + get_global_id(0), (char2)(7, 1), (char2)(get_global_id(0), 5)); }
