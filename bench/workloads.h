// Each kernel's inputs, launch shape and expected results, for about `elements` elements.

#include "shapes.h"
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

union Word {
  float real;
  int integer;
};
using Words = std::vector<Word>;

struct Workload {
  // The kernel's pointer arguments. The first takes the result.
  std::vector<Words> buffers;
  int n;
  size_t groups[2], group[2];
  bool integer_result;
  std::function<double(const std::vector<Words> &inputs, int index)> expected;
};

static unsigned next_random() {
  static unsigned long long state = 1;
  return (state = state * 6364136223846793005ull + 1442695040888963407ull) >> 33;
}

static Words reals(size_t count) {
  Words words(count);
  for (Word &word : words) word.real = next_random() % 1024 / 1024.0f;
  return words;
}

static Words integers(size_t count, unsigned limit) {
  Words words(count);
  for (Word &word : words) word.integer = next_random() % limit;
  return words;
}

static int round_up(double value, int unit) { return std::max(1, (int)std::ceil(value / unit)) * unit; }
static size_t groups_for(int threads) { return (threads + GROUP - 1) / GROUP; }

template <class Term> static double sum(int from, int to, Term term) {
  double total = 0;
  for (int k = from; k < to; k++) total += term(k);
  return total;
}

static Workload workload(const std::string &name, int elements) {
  using In = const std::vector<Words> &;
  Workload w = {{}, elements, {groups_for(elements), 1}, {GROUP, 1}, false, nullptr};
  auto add = [&](Words words) { w.buffers.push_back(std::move(words)); };
  auto line = [&](int n) { return w.groups[0] = groups_for(n), w.n = n; };
  auto square = [&](double side) {
    w.n = round_up(side, TILE);
    w.groups[0] = w.groups[1] = w.n / TILE;
    w.group[0] = w.group[1] = TILE;
    return w.n;
  };

  if (name == "launch") {
    add(Words(line(1)));
    w.group[0] = 32;
    w.integer_result = true;
    w.expected = [](In, int) { return 1; };
  } else if (name == "axpy") {
    add(reals(elements)), add(reals(elements));
    w.expected = [](In in, int i) { return in[0][i].real + 0.5 * in[1][i].real; };
  } else if (name == "stencil") {
    int n = square(std::sqrt(elements));
    add(Words(n * n)), add(reals(n * n));
    w.expected = [n](In in, int i) -> double {
      auto at = [&](int offset) { return in[1][i + offset].real; };
      bool edge = i < n || i >= n * n - n || i % n == 0 || i % n == n - 1;
      return edge ? at(0) : 0.2 * (at(0) + at(-1) + at(1) + at(-n) + at(n));
    };
  } else if (name == "matmul") {
    int n = square(std::floor(std::cbrt(16.0 * elements)));
    add(Words(n * n)), add(reals(n * n)), add(reals(n * n));
    w.expected = [n](In in, int i) {
      return sum(0, n, [&](int k) { return in[1][i / n * n + k].real * in[2][k * n + i % n].real; });
    };
  } else if (name == "reduce") {
    add(Words(w.groups[0])), add(reals(elements));
    w.expected = [elements](In in, int i) {
      return sum(i * GROUP, std::min(elements, (i + 1) * GROUP), [&](int k) { return in[1][k].real; });
    };
  } else if (name == "histogram") {
    w.groups[0] = groups_for((elements + ITEMS - 1) / ITEMS);
    add(Words(GROUP)), add(integers(elements, GROUP));
    std::vector<int> counts(GROUP);
    for (Word word : w.buffers[1]) counts[word.integer]++;
    w.integer_result = true;
    w.expected = [counts](In, int i) { return counts[i]; };
  } else if (name == "transpose") {
    int n = square(std::sqrt(elements));
    add(Words(n * n)), add(reals(n * n));
    w.expected = [n](In in, int i) { return in[1][i % n * n + i / n].real; };
  } else if (name == "gather") {
    int rows = line(round_up(elements / 8, 1));
    Words starts(rows + 1);
    for (int row = 0; row < rows; row++)
      starts[row + 1].integer = starts[row].integer + 4 + next_random() % 9;
    int entries = starts[rows].integer;
    add(Words(rows)), add(starts), add(integers(entries, rows)), add(reals(entries)), add(reals(rows));
    w.expected = [](In in, int i) {
      auto term = [&](int k) { return in[3][k].real * in[4][in[2][k].integer].real; };
      return sum(in[1][i].integer, in[1][i + 1].integer, term);
    };
  } else if (name == "nbody") {
    int n = line(round_up(std::sqrt(16.0 * elements), 1));
    add(Words(4 * n)), add(reals(4 * n));
    w.expected = [n](In in, int i) {
      return i % 4 == 3 ? 0 : sum(0, n, [&](int j) {
        auto d = [&](int axis) { return in[1][4 * j + axis].real - in[1][i / 4 * 4 + axis].real; };
        double square = d(0) * d(0) + d(1) * d(1) + d(2) * d(2) + SOFTENING;
        return d(i % 4) * in[1][4 * j + 3].real / (square * std::sqrt(square));
      });
    };
  } else if (name == "softmax") {
    int n = w.n = 4 * GROUP, size = round_up(elements, n);
    w.groups[0] = size / n;
    add(Words(size)), add(reals(size));
    w.expected = [n](In in, int i) {
      auto power = [&](int k) { return std::exp(in[1][k].real); };
      return power(i) / sum(i / n * n, i / n * n + n, power);
    };
  } else if (name == "divergent") {
    int n = line(round_up(elements / 8, 1));
    add(Words(n)), add(integers(n, 10000));
    w.integer_result = true;
    w.expected = [](In in, int i) {
      int steps = 0;
      for (long value = in[1][i].integer; value > 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
      return steps;
    };
  } else if (name == "scan") {
    add(Words(elements)), add(integers(elements, 1000));
    w.integer_result = true;
    w.expected = [](In in, int i) {
      return sum(i / GROUP * GROUP, i + 1, [&](int k) { return in[1][k].integer; });
    };
  } else if (name == "sort") {
    add(integers(2 * line(round_up(elements / 2, SORT_STRIDE)), 1 << 30));
    w.integer_result = true;
    w.expected = [](In in, int i) {
      int mine = in[0][i].integer, other = in[0][i ^ SORT_STRIDE].integer;
      return i & SORT_STRIDE ? std::max(mine, other) : std::min(mine, other);
    };
  }
  return w;
}
