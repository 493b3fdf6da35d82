// A compare-and-swap that changes nothing is an atomic read: it races with plain writes alone.
// mistakes: succeeds overwritten retried
#include "check.h"
#include <cstring>

template <class T> __device__ __noinline__ T load_plainly(const T *address) { return *address; }

template <class T> __global__ void elect_owner(T *owner, int *result) {
  T id = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (atomicCAS(owner, T(0), id) == 0) *result = load_plainly(owner) == id;
}

__global__ void read_beside_exchange(int *value, int expected, bool overwrites, int *results) {
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  if (threadIdx.x < 32)
    atomicCAS(value, expected, 9); // BUG succeeds overwritten: race
  else if (!overwrites)
    results[id] = *value; // BUG succeeds: race
  else if (id == 40)
    *value = 6; // BUG overwritten: race
}

__global__ void read_beside_retry(int *value, int *result) {
  if (blockIdx.x == 0)
    for (int desired = 6; desired < 8; desired++) atomicCAS(value, 0, desired); // BUG retried: race
  else
    *result = *value; // BUG retried: race
}

int main(int argument_count, char **arguments) {
  const char *mistake = argument_count > 1 ? arguments[1] : "";
  int *results = zeroed<int>(1024);
  elect_owner<<<16, 64>>>(zeroed<int>(1), results);
  elect_owner<<<16, 64>>>(zeroed<unsigned long long>(1), results + 1);
  EXPECT(results, 2, 1);
  read_beside_exchange<<<4, 64>>>(upload<int>({5}), strcmp(mistake, "succeeds") ? 0 : 5, !strcmp(mistake, "overwritten"), results);
  read_beside_exchange<<<4, 64>>>(upload<int>({9}), 9, false, results);
  if (!strcmp(mistake, "retried")) read_beside_retry<<<2, 1>>>(zeroed<int>(1), results);
  return finish();
}
