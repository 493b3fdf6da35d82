// Accesses that land in another live object, through every way that a pointer travels.
// -DFIXED keeps them all in bounds.
#include "check.h"

__global__ void from_parameter(int *a, long jump) {
  a[jump + threadIdx.x] = 1; // BUG: out-of-bounds
}

__global__ void from_table(int **table, long jump) {
  int *row = table[threadIdx.x % 2];
  row[threadIdx.x % 2 ? threadIdx.x : jump + threadIdx.x] = 1; // BUG: out-of-bounds
}

__global__ void from_choice(int *a, int *b, long jump, int rounds) {
  for (int round = 0; round < rounds; round++) {
    int *next = b;
    b = a;
    a = next;
  }
  b[jump + threadIdx.x] = 1; // BUG: out-of-bounds
}

__global__ void with_byte_offset(char *a, size_t jump) {
  a[jump + threadIdx.x] = 1; // BUG: out-of-bounds
}

__device__ __noinline__ void store(int *to) {
  *to = 1; // BUG: out-of-bounds
}

__global__ void through_call(int *a, long jump) { store(a + jump + threadIdx.x); }

__global__ void through_atomic(int *a, long jump) {
  atomicAdd(&a[jump], 1); // BUG: out-of-bounds
}

__device__ int first[32], second[32];

__global__ void from_variable(long jump) {
  first[jump + threadIdx.x] = 1; // BUG: out-of-bounds
}

int main() {
  int *a = zeroed<int>(32), *b = zeroed<int>(32), *one, *two;
  cudaGetSymbolAddress((void **)&one, first);
  cudaGetSymbolAddress((void **)&two, second);
#ifdef FIXED
  long jump = 0, to_second = 0;
#else
  long jump = b - a, to_second = two - one;
#endif
  from_parameter<<<1, 32>>>(a, jump);
  from_table<<<1, 32>>>(upload<int *>({a, b}), jump);
  from_choice<<<1, 32>>>(a, b, jump, 3);
  with_byte_offset<<<1, 32>>>((char *)a, jump * sizeof(int));
  through_call<<<1, 32>>>(a, jump);
  through_atomic<<<1, 32>>>(a, jump);
  from_variable<<<1, 32>>>(to_second);
  return finish();
}
