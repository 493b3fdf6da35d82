// A loop steps over its end.
// devices: cpu
// variants: O3
// check: --time-limit 1
#include "check.h"

__global__ void count(unsigned *out, unsigned end) {
  unsigned hash = 0;
  for (unsigned i = 0; i != end; i += 2 + 2 * (hash & 1)) hash = hash * 31 + i; // BUG: deadlock
  *out = hash;
}

int main() {
  count<<<1, 1>>>(zeroed<unsigned>(1), 7);
  return finish();
}
