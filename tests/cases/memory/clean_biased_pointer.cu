// The host passes a base pointer minus the first global row, as domain-decomposed and Fortran-derived codes do.
// variants: O3
#include "check.h"

__global__ void fill_rows(float *biased, long first_index) { biased[first_index + threadIdx.x] = 1; }

int main() {
  const long count = 1 << 22;
  float *parts[8];
  for (int rank = 0; rank < 8; rank++)
    rank < 5 ? cudaMalloc(&parts[rank], count * sizeof(float)) : cudaMallocManaged(&parts[rank], count * sizeof(float));
  for (float *part : parts) {
    for (long first_index = -10 * count; first_index < 10 * count; first_index += count / 2)
      fill_rows<<<1, 32>>>(part - first_index, first_index);
    EXPECT(part, 32, 1);
  }
  return finish();
}
