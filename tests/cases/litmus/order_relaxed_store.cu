// A relaxed store where a release is needed.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"
#include <cuda/atomic>

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    *data = 42; // BUG: race
    cuda::atomic_ref<int, cuda::thread_scope_device>(*flag).store(1, EITHER(cuda::memory_order_relaxed, cuda::memory_order_release));
  }
  if (ONE_THREAD_OF(0)) {
    while (cuda::atomic_ref<int, cuda::thread_scope_device>(*flag).load(cuda::memory_order_acquire) == 0) {}
    *out = *data; // BUG: race
  }
}

int main() { return run(test, 2, 32, 42); }
