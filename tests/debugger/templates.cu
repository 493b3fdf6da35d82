// C++ as libraries write it.
#include <cstdio>

namespace app {
template <class T> struct Pair {
  T x, y;
  __device__ T dot(const Pair &other) const {
    T product = x * other.x + y * other.y;  // dot
    return product;
  }
};

template <int N> __global__ void run(int *out, Pair<float> pair) {
  int own = threadIdx.x;  // first
  int grid[2][3] = {{1, 2, 3}, {4, 5, own}};
  auto add = [&](int amount) {
    return amount + own + grid[1][2];  // lambda
  };
  out[own] = add(N) + pair.dot(Pair<float>{1.0f * own, 2});
}

namespace {
__global__ void hidden(int *out) {
  out[0] = 1;  // hidden
}
}

static __global__ void unexported(int *out) {
  out[0] = 2;  // unexported
}
}

int main() {
  int *out;
  cudaMalloc(&out, 512);
  app::run<32><<<1, 32>>>(out, {1, 2});
  app::run<64><<<1, 64>>>(out, {1, 2});
  app::hidden<<<1, 1>>>(out);
  app::unexported<<<1, 1>>>(out);
  cudaDeviceSynchronize();
}
