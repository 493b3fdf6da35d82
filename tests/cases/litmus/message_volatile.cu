// A volatile flag orders nothing without fences.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"

__global__ void test(int *data, int *flag, int *out) {
  if (ONE_THREAD_OF(1)) {
    *data = 42; // BUG: race
    FIX(__threadfence());
    *(volatile int *)flag = 1;
  }
  if (ONE_THREAD_OF(0)) {
    while (*(volatile int *)flag == 0) {}
    FIX(__threadfence());
    *out = *data; // BUG: race
  }
}

int main() { return run(test, 2, 32, 42); }
