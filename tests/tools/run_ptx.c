// run_ptx FILE KERNELS WORDS LOADS: loads the module so many times. Each time it launches k0, k1 and
// so on, with 2 blocks of 40 threads and one array of counters, which it prints at the end.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(name, ...) \
  if (((int (*)())dlsym(driver, #name))(__VA_ARGS__)) return puts(#name " failed"), 2

int main(int argc, char **argv) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *kernel, *counters;
  size_t words = atoi(argv[3]);
  unsigned *counts = calloc(words, 4);
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  CALL(cuMemAlloc_v2, &counters, 4 * words);
  CALL(cuMemsetD32_v2, counters, 0, words);
  for (int load = 0; load < atoi(argv[4]); load++) {
    CALL(cuModuleLoad, &module, argv[1]);
    for (int index = 0; index < atoi(argv[2]); index++) {
      char name[16];
      sprintf(name, "k%d", index);
      CALL(cuModuleGetFunction, &kernel, module, name);
      CALL(cuLaunchKernel, kernel, 2, 1, 1, 40, 1, 1, 0, NULL, (void *[]){&counters}, NULL);
    }
    CALL(cuModuleUnload, module);
  }
  CALL(cuMemcpyDtoH_v2, counts, counters, 4 * words);
  for (size_t i = 0; i < words; i++) printf("%u\n", counts[i]);
}
