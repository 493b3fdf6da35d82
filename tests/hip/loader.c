// Opens the library that the first argument names, as Triton does, and launches `mix` of object.hip from the second.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef int (*Function)();
static int (*look_up)(const char *, Function *, int, unsigned long, int *);

static Function find(const char *name) {
  Function found;
  if (look_up(name, &found, 600, 0, NULL)) exit(2);
  return found;
}

#define CALL(name, ...) \
  if (find(#name)(__VA_ARGS__)) return puts(#name " failed"), 3

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW), *module, *kernel, *out, *weights;
  if (!library) return puts(dlerror()), 2;
  look_up = dlsym(library, "hipGetProcAddress");
  static char image[1 << 20];
  fread(image, 1, sizeof image, fopen(argv[2], "rb"));

  int version, values[4] = {0, 0, 0, 40};
  float weight = 100;
  struct { int count; double scale; } pair = {9, 0};
  void *arguments[] = {&out, &pair};
  CALL(hipDriverGetVersion, &version);
  CALL(hipModuleLoadData, &module, image);
  CALL(hipModuleGetFunction, &kernel, module, "mix");
  CALL(hipModuleGetGlobal, &weights, NULL, module, "weights");
  CALL(hipMemcpyHtoD, weights, &weight, sizeof weight);
  CALL(hipMalloc, &out, sizeof values);
  CALL(hipMemcpyHtoD, out, values, sizeof values);
  CALL(hipModuleLaunchKernel, kernel, 1, 1, 1, 2, 1, 1, 0, NULL, arguments, NULL);
  CALL(hipMemcpyDtoH, values, out, sizeof values);
  CALL(hipModuleUnload, module);
  printf("HIP %d: %d\n", version / 10000000, values[0]);
  if (argc > 3) find(argv[3])(0, 0, 0, 0);
}
