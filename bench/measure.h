// PROGRAM ELEMENTS SECONDS KERNEL... verifies each kernel, and prints its seconds for each launch.
// With SECONDS zero, a slow first launch is the measurement, for tools that interpret every launch.

#include "workloads.h"
#include <chrono>
#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
  if (int error = (call)) fprintf(stderr, "%s: error %d\n", #call, error), exit(2)

static bool is_right(const Workload &w, const Words &result) {
  const size_t samples = 2003;
  std::vector<std::pair<double, double>> pairs;
  double largest = 0;
  for (size_t k = 0; k < std::min(samples, result.size()); k++) {
    size_t i = result.size() <= samples ? k : k * (result.size() - 1) / (samples - 1);
    pairs.push_back({w.integer_result ? (double)result[i].integer : result[i].real, w.expected(w.buffers, i)});
    largest = std::max(largest, std::fabs(pairs.back().second));
  }
  double tolerance = w.integer_result ? 0 : 1e-4 * largest;
  return std::all_of(pairs.begin(), pairs.end(),
                     [&](auto pair) { return std::fabs(pair.first - pair.second) <= tolerance; });
}

template <class Kernel> static double seconds_each(Kernel &kernel, int launches) {
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; i++) kernel.launch();
  kernel.finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
}

// Short launches run in batches, so that waiting for the device does not hide their cost.
template <class Kernel> static double median_seconds(Kernel &kernel, double budget) {
  std::vector<double> samples = {seconds_each(kernel, 1)};
  if (budget == 0 && samples[0] > 0.02) return samples[0];
  int batch = std::min(200.0, std::max(1.0, 0.002 / samples[0]));
  samples.clear();
  for (double spent = 0; samples.size() < 3 || spent < budget; spent += samples.back() * batch)
    samples.push_back(seconds_each(kernel, batch));
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

template <class Kernel> static int measure(int argc, char **argv) {
  if (argc < 4) return fprintf(stderr, "usage: %s ELEMENTS SECONDS KERNEL...\n", argv[0]), 2;
  double budget = atof(argv[2]);
  for (int i = 3; i < argc; i++) {
    Workload w = workload(argv[i], atoi(argv[1]));
    if (!w.expected) return fprintf(stderr, "no kernel %s\n", argv[i]), 2;
    Kernel kernel(argv[i], w);
    kernel.finish();
    double first = seconds_each(kernel, 1);
    if (!is_right(w, kernel.result())) return fprintf(stderr, "%s: wrong result\n", argv[i]), 3;
    printf("time %s %g\n", argv[i], budget == 0 && first > 0.25 ? first : median_seconds(kernel, budget));
    fflush(stdout);
  }
  return 0;
}
