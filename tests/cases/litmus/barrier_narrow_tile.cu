// A tile of 16 threads synchronises, but its threads read from the next tile.
// -DFIXED corrects it.
// variants: O3
#include "litmus.h"
#include <cooperative_groups.h>

__global__ void test(int *data, int *flag, int *out) {
  namespace cg = cooperative_groups;
  __shared__ int cells[32];
  cells[threadIdx.x] = threadIdx.x; // BUG: race
  cg::tiled_partition<EITHER(16, 32)>(cg::this_thread_block()).sync();
  out[threadIdx.x] = cells[threadIdx.x ^ 16]; // BUG: race
}

int main() { return run(test, 1, 32, 16); }
