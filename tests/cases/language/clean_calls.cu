// Correct: recursion, function pointers, virtual calls, jump tables and printf.
#include "check.h"

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

struct Triple {
  char a;
  short b[3];
  double c;
};

__device__ Triple descend(Triple from, const int *outer, int depth) {
  int own[4] = {depth, outer[depth % 4], 2, 3};
  if (depth == 0) return from;
  Triple inner = descend(from, own, depth - 1);
  inner.b[depth % 3] += own[0];
  inner.c += 1;
  return inner;
}

__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int negated(int x) { return -x; }
__device__ int (*operations[2])(int) = {twice, negated};

struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};

struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};

struct Line : Shape {
  __device__ int area() const override { return 0; }
};

__global__ void recursive(int *out) { out[threadIdx.x] = fibonacci(threadIdx.x % 12); }

__global__ void frames(int *out) {
  int start[4] = {};
  Triple found = descend({1, {0, 0, 0}, 0}, start, threadIdx.x % 5);
  out[threadIdx.x] = found.a + found.b[0] + found.b[1] + found.b[2] + found.c;
}

__global__ void pointers(int *out) { out[threadIdx.x] = operations[threadIdx.x % 2](threadIdx.x); }

__global__ void make_shapes(Shape **shapes) {
  shapes[threadIdx.x] = threadIdx.x % 3 ? (Shape *)new Square(threadIdx.x) : new Line;
}

__global__ void areas(Shape **shapes, int *out) {
  out[threadIdx.x] = shapes[threadIdx.x]->area();
  delete shapes[threadIdx.x];
}

__host__ __device__ int dispatch(int code, int x) {
  switch (code) {
    case 0: return x + 1;
    case 1: return x * x;
    case 2: x ^= 5;
    case 3: return x << 2;
    case 4: return x / 3;
    case 5: return x % 7;
    case 6: return ~x;
    default: return 99;
  }
}

__global__ void cases(int *out) { out[threadIdx.x] = dispatch(threadIdx.x % 9, threadIdx.x); }

__global__ void greet(const char *word) { printf("%.1s%c%.0f\n", word, 'k', 1.0); }

int main() {
  int *out = zeroed<int>(40), numbers[12] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
  recursive<<<1, 40>>>(out);
  EXPECT(out, 40, numbers[i % 12]);
  frames<<<1, 40>>>(out);
  EXPECT(out, 40, 1 + i % 5 * (i % 5 + 3) / 2);
  pointers<<<1, 40>>>(out);
  EXPECT(out, 40, i % 2 ? -i : 2 * i);
  Shape **shapes = unwritten<Shape *>(40);
  make_shapes<<<1, 40>>>(shapes);
  areas<<<1, 40>>>(shapes, out);
  EXPECT(out, 40, i % 3 ? i * i : 0);
  cases<<<1, 40>>>(out);
  EXPECT(out, 40, dispatch(i % 9, i));
#ifdef __HIP__ // Its printf measures the whole text, whatever the precision.
  greet<<<1, 1>>>(upload<char>({'o', 'x', 0}));
#else
  greet<<<1, 1>>>(upload<char>({'o', 'x'}));
#endif
  return finish();
}
