// A decoupled look-back scan. Its flag and value share one atomic of 8 or 16 bytes, which must never be torn.
// check: --seed 2
#include "expect.h"

constexpr unsigned block_count = 24, padding = 64, launch_count = 3;
enum Flag : unsigned { EMPTY, PARTIAL, COMPLETE, INVALID };

#if defined __gfx942__
#define LOAD_128 "global_load_dwordx4 %0, %1, off sc1"
#define STORE_128 "global_store_dwordx4 %0, %1, off sc1"
#else
#define LOAD_128 "global_load_dwordx4 %0, %1, off glc"
#define STORE_128 "global_store_dwordx4 %0, %1, off"
#endif

__device__ uint64_t load_state(uint64_t *address) { return __hip_atomic_load(address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

__device__ void store_state(uint64_t *address, uint64_t state) { __hip_atomic_store(address, state, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

// clang has no builtin for 128 bits.
__device__ __uint128_t load_state(__uint128_t *address) {
  __uint128_t state;
  asm volatile(LOAD_128 "\ns_waitcnt vmcnt(0)" : "=v"(state) : "v"(address) : "memory");
  return state;
}

__device__ void store_state(__uint128_t *address, __uint128_t state) { asm volatile(STORE_128 : : "v"(address), "v"(state) : "memory"); }

template <class State> __host__ __device__ State make_state(Flag flag, unsigned value) { return State(flag) << (8 * sizeof(State) - 32) | value; }

template <class State> __device__ unsigned get_flag(State state) { return state >> (8 * sizeof(State) - 32); }

template <class State> __global__ void count_blocks(State *states, unsigned *counts) {
  unsigned lane = __lane_id(), block = blockIdx.x, prefix = 0;
  if (block != 0) {
    if (lane == 0) store_state(states + padding + block, make_state<State>(PARTIAL, 1));
    State *address = states + padding + block - 1 - lane, state = load_state(address);
    while (get_flag(state) == EMPTY) state = load_state(address);
    unsigned long long mask = (__ballot(get_flag(state) == COMPLETE) & (~0ull << lane)) | (1ull << (warpSize - 1));
    unsigned last_lane = __ffsll(mask) - 1;
    prefix = state;
    for (unsigned offset = 1; offset < warpSize; offset *= 2) {
      unsigned other = __shfl_down(prefix, offset);
      if (lane + offset <= last_lane) prefix += other;
    }
  }
  if (lane == 0) {
    store_state(states + padding + block, make_state<State>(COMPLETE, prefix + 1));
    counts[block] = prefix;
  }
}

template <class State> void test_scan(int wave_size) {
  State *states;
  unsigned *counts;
  OK(hipMallocManaged(&states, (padding + block_count) * sizeof *states));
  OK(hipMallocManaged(&counts, block_count * sizeof *counts));
  for (unsigned launch = 0; launch < launch_count; launch++) {
    for (unsigned index = 0; index < padding + block_count; index++) states[index] = make_state<State>(index < padding ? INVALID : EMPTY, 0);
    count_blocks<<<block_count, wave_size>>>(states, counts);
    OK(hipDeviceSynchronize());
    for (unsigned block = 0; block < block_count; block++) EXPECT(counts[block] == block);
  }
}

// A volatile pair of words is one instruction too, but needs only their alignment.
typedef unsigned WordPair __attribute__((ext_vector_type(2), aligned(4)));

__device__ __noinline__ void swap_words(volatile WordPair *pair) {
  WordPair value = *pair;
  *pair = value.yx;
}

__global__ void swap_unaligned(unsigned *words) {
  unsigned private_words[3] = {1, 2, 3}, *own = words + 3 * threadIdx.x;
  swap_words((WordPair *)(private_words + threadIdx.x % 2));
  for (int index = 0; index < 3; index++) own[index] = private_words[index];
  swap_words((WordPair *)own);
}

int main() {
  int wave_size;
  OK(hipDeviceGetAttribute(&wave_size, hipDeviceAttributeWarpSize, 0));
  test_scan<uint64_t>(wave_size);
  test_scan<__uint128_t>(wave_size);

  unsigned *words, expected[] = {1, 2, 3, 3, 1, 2};
  OK(hipMallocManaged(&words, sizeof expected));
  swap_unaligned<<<1, 2>>>(words);
  OK(hipDeviceSynchronize());
  EXPECT(memcmp(words, expected, sizeof expected) == 0);
  return finish();
}
