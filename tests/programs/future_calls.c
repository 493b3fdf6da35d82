// Reaches the functions of future_driver.c in the way that its argument names.
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int cuInventedFill(int *memory, int value, double scale);
static void do_nothing(void *data) {}

static void *find_function(const char *name, int version) {
  void *address = NULL;
  cuGetProcAddress(name, &address, version, 0, NULL);
  return address;
}

static void fill_and_print(typeof(cuInventedFill) *fill) {
  int value = 0;
  if (fill) fill(&value, 21, 2.0);
  printf(fill ? "value=%d\n" : "absent\n", value);
}

static int call_linked(int *memory, int value, double scale) { return cuInventedFill(memory, value, scale); }

static void submit_memory_operation(int kind) {
  int operation[12] = {kind};
  cuStreamBatchMemOp(0, 1, (void *)operation, 0);
}

static void copy_batch(void) {
  CUdeviceptr addresses[2] = {0};
  size_t sizes[2] = {0}, first_indices[] = {0, 1};
  CUmemcpyAttributes attributes[] = {{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}, {CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL}};
  cuMemcpyBatchAsync(addresses, addresses, sizes, 2, attributes, first_indices, 2, (CUstream)64);
}

int main(int argument_count, char **arguments) {
  const char *scenario = arguments[1];
  cuInit(0);
  if (!strcmp(scenario, "link")) fill_and_print(call_linked);
  if (!strcmp(scenario, "dlsym")) fill_and_print(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInventedFill"));
  if (!strcmp(scenario, "lookup")) fill_and_print(find_function("cuInventedFill", 13000));
  if (!strcmp(scenario, "unimplemented")) puts(find_function("cuGraphNodeGetToolsId", 13010) ? "present" : "absent");
  if (!strcmp(scenario, "new-revision")) ((int (*)(void *, int))find_function("cuMemsetD8Async", 99000))(NULL, 5);
  if (!strcmp(scenario, "same-revision")) printf("status=%d\n", ((int (*)(void *))find_function("cuStreamSynchronize", 99000))(NULL));
  if (!strcmp(scenario, "known-revision")) ((int (*)(void *, void *, void *, int))find_function("cuLaunchHostFunc", 13010))(NULL, do_nothing, NULL, 1);
  if (!strcmp(scenario, "reduction")) submit_memory_operation(8);
  if (!strcmp(scenario, "new-operation")) submit_memory_operation(40);
  if (!strcmp(scenario, "batch")) copy_batch();
}
