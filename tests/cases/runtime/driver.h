// Driver calls in a program that is not linked with the driver.
#include <cstdio>
#include <cstdlib>
#include <cuda.h>

inline void *driver_function(const char *name) {
  void *function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault);
  return function;
}

#define DRIVER(name, ...) \
  if (int error = ((decltype(&name))driver_function(#name))(__VA_ARGS__)) printf(#name " gave %d\n", error), exit(2)
