// The benchmark's kernels, which build as CUDA and as OpenCL C. All are correct.

#ifdef __OPENCL_VERSION__
#define KERNEL kernel void
#define GLOBAL global
#define SHARED local
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define LOCAL_X ((int)get_local_id(0))
#define LOCAL_Y ((int)get_local_id(1))
#define GROUP_X ((int)get_group_id(0))
#define GROUP_Y ((int)get_group_id(1))
#define atomicAdd atomic_add
#define expf exp
#define fmaxf fmax
#define rsqrtf rsqrt
#else
#define KERNEL extern "C" __global__ void
#define GLOBAL
#define SHARED __shared__
#define SYNC() __syncthreads()
#define LOCAL_X ((int)threadIdx.x)
#define LOCAL_Y ((int)threadIdx.y)
#define GROUP_X ((int)blockIdx.x)
#define GROUP_Y ((int)blockIdx.y)
#endif

#include "shapes.h"

#define INDEX (GROUP_X * GROUP + LOCAL_X)
#define COLUMN (GROUP_X * TILE + LOCAL_X)
#define ROW (GROUP_Y * TILE + LOCAL_Y)

KERNEL launch(GLOBAL int *out, int n) {
  if (INDEX < n) out[INDEX] = n;
}

KERNEL axpy(GLOBAL float *y, GLOBAL const float *x, int n) {
  int i = INDEX;
  if (i < n) y[i] += 0.5f * x[i];
}

KERNEL stencil(GLOBAL float *out, GLOBAL const float *in, int n) {
  int x = COLUMN, y = ROW, i = y * n + x;
  if (x == 0 || y == 0 || x == n - 1 || y == n - 1)
    out[i] = in[i];
  else
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

KERNEL matmul(GLOBAL float *c, GLOBAL const float *a, GLOBAL const float *b, int n) {
  SHARED float left[TILE][TILE], right[TILE][TILE];
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    left[LOCAL_Y][LOCAL_X] = a[ROW * n + start + LOCAL_X];
    right[LOCAL_Y][LOCAL_X] = b[(start + LOCAL_Y) * n + COLUMN];
    SYNC();
    for (int k = 0; k < TILE; k++) sum += left[LOCAL_Y][k] * right[k][LOCAL_X];
    SYNC();
  }
  c[ROW * n + COLUMN] = sum;
}

KERNEL reduce(GLOBAL float *sums, GLOBAL const float *in, int n) {
  SHARED float part[GROUP];
  int t = LOCAL_X;
  part[t] = INDEX < n ? in[INDEX] : 0;
  SYNC();
  for (int step = GROUP / 2; step > 0; step /= 2) {
    if (t < step) part[t] += part[t + step];
    SYNC();
  }
  if (t == 0) sums[GROUP_X] = part[0];
}

KERNEL histogram(GLOBAL int *bins, GLOBAL const int *in, int n) {
  SHARED int counts[GROUP];
  int t = LOCAL_X;
  counts[t] = 0;
  SYNC();
  for (int k = 0; k < ITEMS; k++) {
    int i = (GROUP_X * ITEMS + k) * GROUP + t;
    if (i < n) atomicAdd(&counts[in[i]], 1);
  }
  SYNC();
  atomicAdd(&bins[t], counts[t]);
}

KERNEL transpose(GLOBAL float *out, GLOBAL const float *in, int n) {
  SHARED float tile[TILE][TILE + 1];
  tile[LOCAL_Y][LOCAL_X] = in[ROW * n + COLUMN];
  SYNC();
  out[(GROUP_X * TILE + LOCAL_Y) * n + GROUP_Y * TILE + LOCAL_X] = tile[LOCAL_X][LOCAL_Y];
}

// A sparse matrix in compressed rows, times a vector.
KERNEL gather(GLOBAL float *y, GLOBAL const int *starts, GLOBAL const int *columns,
              GLOBAL const float *values, GLOBAL const float *x, int n) {
  int row = INDEX;
  if (row >= n) return;
  float sum = 0;
  for (int k = starts[row], end = starts[row + 1]; k < end; k++) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

// A body is x, y, z and its mass.
KERNEL nbody(GLOBAL float4 *forces, GLOBAL const float4 *bodies, int n) {
  int i = INDEX;
  if (i >= n) return;
  float4 self = bodies[i], force = {0, 0, 0, 0};
  for (int j = 0; j < n; j++) {
    float4 other = bodies[j];
    float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + SOFTENING);
    float pull = other.w * inverse * inverse * inverse;
    force.x += dx * pull;
    force.y += dy * pull;
    force.z += dz * pull;
  }
  forces[i] = force;
}

// A group for each row of n values.
KERNEL softmax(GLOBAL float *out, GLOBAL const float *in, int n) {
  SHARED float peaks[GROUP], sums[GROUP];
  int t = LOCAL_X, row = GROUP_X * n;
  float peak = -1e30f, sum = 0;
  for (int i = t; i < n; i += GROUP) peak = fmaxf(peak, in[row + i]);
  peaks[t] = peak;
  SYNC();
  for (int step = GROUP / 2; step > 0; step /= 2) {
    if (t < step) peaks[t] = fmaxf(peaks[t], peaks[t + step]);
    SYNC();
  }
  peak = peaks[0];
  for (int i = t; i < n; i += GROUP) sum += expf(in[row + i] - peak);
  sums[t] = sum;
  SYNC();
  for (int step = GROUP / 2; step > 0; step /= 2) {
    if (t < step) sums[t] += sums[t + step];
    SYNC();
  }
  for (int i = t; i < n; i += GROUP) out[row + i] = expf(in[row + i] - peak) / sums[0];
}

// Counts Collatz steps, so neighbours leave the loop at very different times.
KERNEL divergent(GLOBAL int *out, GLOBAL const int *in, int n) {
  int i = INDEX, steps = 0;
  if (i >= n) return;
  for (unsigned value = in[i]; value > 1; steps++) value = value & 1 ? 3 * value + 1 : value / 2;
  out[i] = steps;
}

// An inclusive prefix sum within each group.
KERNEL scan(GLOBAL int *out, GLOBAL const int *in, int n) {
  SHARED int sums[GROUP];
  int t = LOCAL_X;
  sums[t] = INDEX < n ? in[INDEX] : 0;
  SYNC();
  for (int step = 1; step < GROUP; step *= 2) {
    int before = t >= step ? sums[t - step] : 0;
    SYNC();
    sums[t] += before;
    SYNC();
  }
  if (INDEX < n) out[INDEX] = sums[t];
}

// One step of a bitonic merge, in place, over n pairs.
KERNEL sort(GLOBAL int *keys, int n) {
  int pair = INDEX;
  if (pair >= n) return;
  int low = pair / SORT_STRIDE * 2 * SORT_STRIDE + pair % SORT_STRIDE, high = low + SORT_STRIDE;
  int a = keys[low], b = keys[high];
  keys[low] = min(a, b);
  keys[high] = max(a, b);
}
