// Thrust's scan for sm_120, which uses bulk copies and cluster launch control.
// needs: the newest CUDA
// variants: O3
// nvcc: -arch=sm_120
// devices: cpu
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/scan.h>

int main() {
  const int element_count = 50000;
  thrust::device_vector<int> values(element_count, 1), sums(element_count);
  thrust::inclusive_scan(values.begin(), values.end(), sums.begin());
  puts(sums.back() == element_count ? "ok" : "wrong");
}
