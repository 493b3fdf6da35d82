// Runs the kernels `test_0`, `test_1`, ... of the file in the first argument, and prints their results.
// Kernel `test_N` takes a result buffer, two values of a type in global, constant and local memory,
// one value of it, and the number 1. Kernel `get_sizes` gives the size of each type, and then zero.
#include "host.h"

enum { MAX_RESULTS = 1 << 16, MAX_TYPE_BYTES = 1 << 15 };

int main(int argument_count, char **arguments) {
  static char source[1 << 22];
  static unsigned char pattern[2 * MAX_TYPE_BYTES];
  static cl_ulong sizes[256], results[MAX_RESULTS];
  FILE *file = fopen(arguments[argument_count - 1], "r");
  EXPECT(file && fread(source, 1, sizeof source - 1, file) > 0);
  // No float that is made of these bytes is a NaN.
  for (size_t index = 0; index < sizeof pattern; index++) pattern[index] = 1 + index % 113;

  set_up();
  cl_program program = build(source, NULL);
  cl_mem output = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof results, results, NULL);
  cl_kernel kernel = clCreateKernel(program, "get_sizes", NULL);
  OK(clSetKernelArg(kernel, 0, sizeof output, &output));
  OK(RUN(queue, kernel, 1));
  OK(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, sizeof sizes, sizes, 0, NULL, NULL));

  for (int type_index = 0; sizes[type_index] != 0; type_index++) {
    size_t size = sizes[type_index];
    char name[32];
    cl_mem buffers[2];
    EXPECT(size <= MAX_TYPE_BYTES);
    sprintf(name, "test_%d", type_index);
    kernel = clCreateKernel(program, name, NULL);
    OK(clSetKernelArg(kernel, 0, sizeof output, &output));
    for (int index = 0; index < 2; index++) {
      buffers[index] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 2 * size, pattern, NULL);
      OK(clSetKernelArg(kernel, 1 + index, sizeof(cl_mem), &buffers[index]));
    }
    OK(clSetKernelArg(kernel, 3, 2 * size, NULL));
    OK(clSetKernelArg(kernel, 4, size, pattern));
    OK(clSetKernelArg(kernel, 5, sizeof(int), &(int){1}));
    OK(RUN(queue, kernel, 1));
    OK(clEnqueueReadBuffer(queue, output, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL));
    printf("%s size %zu\n", name, size);
    for (cl_ulong index = 1; index < results[0]; index++) printf("%s result %lu: %#lx\n", name, index, results[index]);
  }
}
