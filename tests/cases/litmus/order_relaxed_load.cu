// A relaxed load where an acquire is needed.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    *data = 42; // BUG: race
    __nv_atomic_store_n(flag, 1, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE);
  }
  if (ONE_THREAD_OF(0)) {
    while (!__nv_atomic_load_n(flag, EITHER(__NV_ATOMIC_RELAXED, __NV_ATOMIC_ACQUIRE), __NV_THREAD_SCOPE_DEVICE)) {}
    *out = *data; // BUG: race
  }
}

int main() { return run(test, 2, 32, 42); }
