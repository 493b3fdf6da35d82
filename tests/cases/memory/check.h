// Helpers for cases that run several kernels.
#include <cstdio>
#include <vector>

template <class T> T *unwritten(size_t count) {
  T *pointer;
  cudaMalloc(&pointer, count * sizeof(T));
  return pointer;
}

template <class T> T *upload(const std::vector<T> &values) {
  T *pointer = unwritten<T>(values.size());
  cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  return pointer;
}

template <class T> T *zeroed(size_t count) { return upload(std::vector<T>(count)); }

template <class T> std::vector<T> download(const T *pointer, size_t count) {
  std::vector<T> values(count);
  cudaMemcpy(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost);
  return values;
}

inline int failures = 0;

// Each element `i` of a device array must equal `wanted`.
#define EXPECT(pointer, count, wanted)                                         \
  do {                                                                         \
    auto found = download(pointer, count);                                     \
    for (int i = 0; i < (count); i++)                                          \
      if (found[i] != (wanted) && failures++ < 8)                              \
        printf("line %d: element %d is %g\n", __LINE__, i, (double)found[i]);  \
  } while (0)

inline int finish() {
  failures += cudaDeviceSynchronize() != cudaSuccess;
  puts(failures ? "wrong" : "ok");
  return failures != 0;
}
