// Atomic loads and stores do not race, although most targets compile some of them as plain ones.
// mistakes: early overwrite plain
#include "expect.h"

enum Mistake { NONE, EARLY_READ, OVERWRITE, PLAIN_READ };
constexpr int WORKGROUP = __HIP_MEMORY_SCOPE_WORKGROUP, AGENT = __HIP_MEMORY_SCOPE_AGENT, SYSTEM = __HIP_MEMORY_SCOPE_SYSTEM;

template <int scope, class T> __device__ T load_flag(T *flag, int order) { return __hip_atomic_load(flag, order, scope); }

template <int scope, class T> __device__ void store_flag(T *flag, int order) { __hip_atomic_store(flag, T(1), order, scope); }

// The producer and the consumer are in different blocks, or else in different wavefronts of one.
template <int scope> __device__ bool is_producer() { return scope == WORKGROUP ? threadIdx.x == 64 : blockIdx.x == 1 && threadIdx.x == 0; }

__device__ bool is_consumer() { return blockIdx.x == 0 && threadIdx.x == 0; }

template <int scope, int store_order, int load_order, class T> __device__ void pass_message(T *flag, int *data, int *out) {
  if (is_producer<scope>()) {
    if (store_order != __ATOMIC_RELAXED) *data = 7;
    store_flag<scope>(flag, store_order);
  }
  if (is_consumer()) {
    while (load_flag<scope>(flag, load_order) == 0) {}
    *out = store_order == __ATOMIC_RELAXED ? 7 : *data;
  }
}

template <int scope, int store_order, int load_order, class T> __global__ void use_global_flag(T *flag, int *data, int *out) {
  pass_message<scope, store_order, load_order>(flag, data, out);
}

__global__ void use_shared_flag(unsigned *, int *, int *out) {
  __shared__ int flag, data;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  pass_message<WORKGROUP, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE>(&flag, &data, out);
}

__global__ void use_group_lock(unsigned *lock, int *data, int *out) {
  if (threadIdx.x % 64 == 0) {
    while (__hip_atomic_exchange(lock, 1u, __ATOMIC_ACQUIRE, WORKGROUP) != 0) {}
    *out = *data += 3 + threadIdx.x / 64;
    __hip_atomic_store(lock, 0u, __ATOMIC_RELEASE, WORKGROUP);
  }
}

__device__ __noinline__ unsigned poll_flag(unsigned *flag) { return __hip_atomic_load(flag, __ATOMIC_ACQUIRE, AGENT); }

__device__ __noinline__ void set_flag(unsigned *flag) { __hip_atomic_store(flag, 1u, __ATOMIC_RELEASE, AGENT); } // BUG plain: race

__device__ __noinline__ void store_data(int *data, int value) {
  *data = value; // BUG early overwrite: race
}

template <Mistake mistake> __global__ void use_calls(unsigned *flag, int *data, int *out) {
  if (is_producer<AGENT>()) {
    store_data(data, 7);
    set_flag(flag);
  }
  if (is_consumer()) {
    if (mistake == EARLY_READ) out[1] = *data; // BUG early: race
    if (mistake == OVERWRITE) store_data(data, 8);
    if (mistake == PLAIN_READ) out[1] = *flag; // BUG plain: race
    while (poll_flag(flag) == 0) {}
    *out = *data;
  }
}

template <class T> void test_kernel(void (*kernel)(T *, int *, int *), int block_count) {
  T *flag;
  int *data, *out;
  OK(hipMallocManaged(&flag, sizeof *flag));
  OK(hipMallocManaged(&data, sizeof *data));
  OK(hipMallocManaged(&out, 2 * sizeof *out));
  *flag = *data = 0;
  kernel<<<block_count, 128>>>(flag, data, out);
  OK(hipDeviceSynchronize());
  EXPECT(*out == 7);
}

template <int scope> void test_scope() {
  int block_count = scope == WORKGROUP ? 1 : 2;
  test_kernel(use_global_flag<scope, __ATOMIC_RELAXED, __ATOMIC_RELAXED, unsigned>, block_count);
  test_kernel(use_global_flag<scope, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE, uint8_t>, block_count);
  test_kernel(use_global_flag<scope, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST, uint64_t>, block_count);
}

int main(int count, char **words) {
  char mistake = count > 1 ? words[1][0] : 0;
  if (mistake == 'e') test_kernel(use_calls<EARLY_READ>, 2);
  if (mistake == 'o') test_kernel(use_calls<OVERWRITE>, 2);
  if (mistake == 'p') test_kernel(use_calls<PLAIN_READ>, 2);
  if (mistake) return finish();
  test_scope<WORKGROUP>();
  test_scope<AGENT>();
  test_scope<SYSTEM>();
  test_kernel(use_shared_flag, 1);
  test_kernel(use_group_lock, 1);
  test_kernel(use_calls<NONE>, 2);
  return finish();
}
