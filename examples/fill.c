// Fills an image of two rows, but passes its pitch in bytes where the kernel wants elements.
// It declares the few driver functions that it uses, so it builds without the CUDA Toolkit.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define LOAD(function, symbol, ...) int (*function)(__VA_ARGS__) = dlsym(driver, symbol)
#define CHECK(call) if (call) return fprintf(stderr, "%s failed\n", #call), 2

int main(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return fprintf(stderr, "no CUDA driver: run this under `wavescope check`\n"), 2;
  LOAD(cuInit, "cuInit", unsigned);
  LOAD(cuDevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain", void **, int);
  LOAD(cuCtxSetCurrent, "cuCtxSetCurrent", void *);
  LOAD(cuCtxSynchronize, "cuCtxSynchronize", void);
  LOAD(cuModuleLoad, "cuModuleLoad", void **, const char *);
  LOAD(cuModuleGetFunction, "cuModuleGetFunction", void **, void *, const char *);
  LOAD(cuMemAlloc, "cuMemAlloc_v2", unsigned long long *, size_t);
  LOAD(cuMemFree, "cuMemFree_v2", unsigned long long);
  LOAD(cuLaunchKernel, "cuLaunchKernel", void *, unsigned, unsigned, unsigned, unsigned, unsigned,
       unsigned, unsigned, void *, void **, void **);

  void *context, *module, *fill;
  CHECK(cuInit(0));
  CHECK(cuDevicePrimaryCtxRetain(&context, 0));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoad(&module, "examples/fill.ptx"));
  CHECK(cuModuleGetFunction(&fill, module, "fill"));

  int width = 128, rows = 2, pitch = width * sizeof(int);
  unsigned long long image;
  void *arguments[] = {&image, &pitch};
  CHECK(cuMemAlloc(&image, rows * pitch));
  CHECK(cuLaunchKernel(fill, rows, 1, 1, width, 1, 1, 0, NULL, arguments, NULL));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemFree(image));
  return 0;
}
