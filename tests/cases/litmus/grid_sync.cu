// A cooperative kernel synchronises its block where it needs its grid.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"
#include <cooperative_groups.h>

__global__ void test(int *data, int *out) {
  auto grid = cooperative_groups::this_grid();
  int own = grid.thread_rank(), last = grid.size() - 1;
  data[own] = own; // BUG: race
  EITHER(__syncthreads(), grid.sync());
  out[own] = data[last - own]; // BUG: race
}

int main() {
  Memory memory = zeroed();
  void *arguments[] = {&memory.data, &memory.out};
  cudaLaunchCooperativeKernel((void *)test, 24, 64, arguments);
  return expect(memory, 24 * 64 - 1);
}
