// Correct: CUB's device reduce, scan and radix sort, from one partial tile to many.
// devices: cpu gpu
// variants: O3
#include "check.h"
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

template <class Call> void with_storage(Call call) {
  size_t bytes = 0;
  call(nullptr, bytes);
  char *storage = unwritten<char>(bytes);
  call(storage, bytes);
  cudaFree(storage);
}

int main() {
  for (int count : {1, 1001, 200003}) {
    int *ones = upload(std::vector<int>(count, 1)), *out = unwritten<int>(count);
    with_storage([&](void *storage, size_t &bytes) { cub::DeviceReduce::Sum(storage, bytes, ones, out, count); });
    EXPECT(out, 1, count);
    with_storage([&](void *storage, size_t &bytes) { cub::DeviceScan::ExclusiveSum(storage, bytes, ones, out, count); });
    EXPECT(out, count, i);
    double *halves = upload(std::vector<double>(count, 0.5)), *sums = unwritten<double>(count);
    with_storage([&](void *storage, size_t &bytes) { cub::DeviceScan::InclusiveSum(storage, bytes, halves, sums, count); });
    EXPECT(sums, count, 0.5 * (i + 1));

    std::vector<int> shuffled;
    for (long i = 0; i < count; i++) shuffled.push_back(i * 7919 % count);
    int *keys = upload(shuffled), *sorted = unwritten<int>(count), *values = unwritten<int>(count);
    with_storage([&](void *storage, size_t &bytes) {
      cub::DeviceRadixSort::SortPairs(storage, bytes, keys, sorted, keys, values, count);
    });
    EXPECT(sorted, count, i);
    EXPECT(values, count, i);
  }
  return finish();
}
