// Correct: pointer arithmetic that looks suspect.
#include "check.h"
#include <cstdint>

__global__ void one_based(int *before) { before[1 + threadIdx.x] = threadIdx.x; }

__global__ void from_the_end(int *end) { end[-1 - (int)threadIdx.x] = 31 - threadIdx.x; }

__device__ __noinline__ void store_far(int *outside, int back, int value) { outside[back] = value; }

__global__ void leaves_and_returns(int *out, int far) { store_far(out + far, threadIdx.x - far, threadIdx.x); }

__global__ void rebased(int *out, int *old, int **inside) {
  *(int *)((char *)out + ((char *)inside[threadIdx.x] - (char *)old)) = threadIdx.x;
}

__global__ void swapped_by_xor(int *a, int *b, int rounds) {
  uintptr_t current = (uintptr_t)a, both = current ^ (uintptr_t)b;
  for (int round = 0; round < rounds; round++, current ^= both) ((int *)current)[threadIdx.x] = threadIdx.x;
}

__global__ void tagged(uintptr_t word) { ((int *)(word & 0xfffffffffff8))[threadIdx.x] = threadIdx.x; }

struct Node {
  Node *next;
  int value;
};

__global__ void walk(Node *node, int *out) {
  Node *last = nullptr;
  int sum = 0;
  for (; node; last = node, node = node->next) sum += node->value + (last ? last->value : 0);
  out[threadIdx.x] = sum;
}

// The word around the last byte reaches past the allocation.
__global__ void byte_atomic(unsigned char *bytes) {
  uintptr_t address = (uintptr_t)(bytes + threadIdx.x);
  atomicOr((unsigned *)(address & ~(uintptr_t)3), 1u << address % 4 * 8);
}

__global__ void shared_or_global(int *out, int *scratch) {
  __shared__ int cells[32];
  int *mine = threadIdx.x % 2 ? cells : scratch;
  mine[threadIdx.x] = threadIdx.x;
  __syncwarp();
  out[threadIdx.x] = mine[threadIdx.x];
}

int main() {
  int *other = zeroed<int>(32), *out;
  one_based<<<1, 32>>>((out = zeroed<int>(32)) - 1);
  EXPECT(out, 32, i);
  from_the_end<<<1, 32>>>((out = zeroed<int>(32)) + 32);
  EXPECT(out, 32, i);
  leaves_and_returns<<<1, 32>>>(out = zeroed<int>(32), 1000);
  EXPECT(out, 32, i);
  std::vector<int *> inside;
  for (int i = 0; i < 32; i++) inside.push_back(other + i);
  rebased<<<1, 32>>>(out = zeroed<int>(32), other, upload(inside));
  EXPECT(out, 32, i);
  swapped_by_xor<<<1, 32>>>(other, out = zeroed<int>(32), 5);
  EXPECT(out, 32, i);
  tagged<<<1, 32>>>((uintptr_t)(out = zeroed<int>(32)) | 0xbeef000000000003);
  EXPECT(out, 32, i);
  Node *list = nullptr;
  for (int value : {1, 2, 3}) list = upload<Node>({{list, value}});
  walk<<<1, 32>>>(list, out);
  EXPECT(out, 32, 11);
  unsigned char *bytes = zeroed<unsigned char>(5);
  byte_atomic<<<1, 5>>>(bytes);
  EXPECT(bytes, 5, 1);
  shared_or_global<<<1, 32>>>(out, other);
  EXPECT(out, 32, i);
  return finish();
}
