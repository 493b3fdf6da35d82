// Stands for a driver that is newer than wavescope: mock_driver.c, with invented functions and revisions.
#include "mock_driver.c"

int cuInventedFill(int *memory, int value, double scale) { return *memory = value * scale, 0; }
static int fill_with_flags(void *memory, int flags) { return printf("flags=%d\n", flags), 0; }
static int launch_host_function(void *stream, void *function, void *data, int mode) { return printf("mode=%d\n", mode), 0; }
int cuStreamBatchMemOp_v2(void *stream, unsigned count, int *operations) { return printf("operation=%d\n", *operations), 0; }

int cuMemcpyBatchAsync_v2(void *to, void *from, void *sizes, size_t count, int *attributes) {
  return printf("count=%zu order=%d\n", count, *attributes), 0;
}

int cuGetProcAddress_v2(const char *name, void **address, int version) {
  *address = !strcmp(name, "cuInventedFill")     ? (void *)cuInventedFill
             : !strcmp(name, "cuLaunchHostFunc") ? (void *)launch_host_function
             : !strcmp(name, "cuStreamSynchronize") ? (void *)cuStreamSynchronize
             : version >= 99000                  ? (void *)fill_with_flags
                                                 : (void *)cuMemsetD8Async;
  return 0;
}
