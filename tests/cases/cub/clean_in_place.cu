// Thrust compacts an array in place.
// devices: cpu gpu
// variants: O3
#include <cstdio>
#include <thrust/device_vector.h>
#include <thrust/remove.h>
#include <thrust/unique.h>
#include <vector>

int main() {
  std::vector<int> triples;
  for (int i = 0; i < 30000; i++) triples.push_back(i / 3);
  thrust::device_vector<int> values(triples.begin(), triples.end());
  auto end = thrust::unique(values.begin(), values.end());
  end = thrust::remove(values.begin(), end, 5);
  puts(end - values.begin() == 9999 ? "ok" : "wrong");
}
