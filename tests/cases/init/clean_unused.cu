// Correct: never-written bytes are loaded, moved and even computed on, but decide nothing.
#include "check.h"

__global__ void fill_three(float4 *points) {
  float *point = &points[threadIdx.x].x;
  point[0] = point[1] = point[2] = 1;
}

__global__ void unused_element(const float4 *points, float *out) {
  float4 point = points[threadIdx.x];
  out[threadIdx.x] = point.x + point.y + point.z;
}

__global__ void discarded(const float *in, float *out, int count) {
  __shared__ float squares[32];
  float value = in[threadIdx.x];
  squares[31 - threadIdx.x] = value * value;
  __syncwarp();
  float square = squares[31 - threadIdx.x];
  out[threadIdx.x] = threadIdx.x < count ? square : 0;
}

struct Bits {
  unsigned low : 3, middle : 7, high : 9;
};

__global__ void set_field(Bits *bits) { bits[threadIdx.x].middle = threadIdx.x; }
__global__ void get_field(Bits *bits, float *out) { out[threadIdx.x] = bits[threadIdx.x].middle; }

struct alignas(8) Message {
  int ready, value;
};

__global__ void clear_ready(Message *messages) { messages[threadIdx.x].ready = 0; }

__global__ void flag_with_value(const Message *messages, float *out) {
  long long both = ((const long long *)messages)[threadIdx.x];
  out[threadIdx.x] = (int)both ? (int)(both >> 32) + 1 : -1;
}

struct Padded {
  char tag;
  double value;
};

__device__ __noinline__ Padded make(int value) {
  Padded made;
  made.tag = 1;
  made.value = value;
  return made;
}

__global__ void by_value(Padded *padded, float *out) {
  padded[threadIdx.x] = make(threadIdx.x);
  out[threadIdx.x] = padded[threadIdx.x].value;
}

int main() {
  float *out = unwritten<float>(32), *partly = unwritten<float>(32);
  float4 *points = unwritten<float4>(32);
  fill_three<<<1, 32>>>(points);
  unused_element<<<1, 32>>>(points, out);
  EXPECT(out, 32, 3);
  cudaMemcpy(partly, out, 20 * sizeof(float), cudaMemcpyDeviceToDevice);
  discarded<<<1, 32>>>(partly, out, 20);
  EXPECT(out, 32, i < 20 ? 9 : 0);
  Bits *bits = unwritten<Bits>(32);
  set_field<<<1, 32>>>(bits);
  get_field<<<1, 32>>>(bits, out);
  EXPECT(out, 32, i);
  Message *messages = unwritten<Message>(32);
  clear_ready<<<1, 32>>>(messages);
  flag_with_value<<<1, 32>>>(messages, out);
  EXPECT(out, 32, -1);
  by_value<<<1, 32>>>(unwritten<Padded>(32), out);
  EXPECT(out, 32, i);
  return finish();
}
