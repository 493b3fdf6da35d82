// run_kernel FILE OPTIONS: runs a .cl case. docs/testing.md says what the file holds.

#include "host.h"

enum { MOST = 4096 };

int main(int argc, char **argv) {
  static char text[1 << 16];
  static int counting[MOST], got[MOST], wanted[MOST];
  size_t global, local, inputs, outputs;
  FILE *file = argc == 3 ? fopen(argv[1], "r") : NULL;
  EXPECT(file && fread(text, 1, sizeof text - 1, file));
  EXPECT(sscanf(text, "// global=%zu local=%zu in=%zu out=%zu", &global, &local, &inputs, &outputs) == 4);
  EXPECT(inputs <= MOST && outputs <= MOST);
  for (int i = 0; i < MOST; i++) counting[i] = i;

  set_up();
  cl_program program = build(text, argv[2]);
  cl_kernel test = clCreateKernel(program, "test", NULL), reference = clCreateKernel(program, "reference", NULL);
  cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, 4 * inputs, counting, NULL);
  cl_mem out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * outputs, got, NULL);
  cl_mem want = clCreateBuffer(context, CL_MEM_WRITE_ONLY, 4 * outputs, NULL, NULL);
  OK(clSetKernelArg(reference, 0, sizeof want, &want));
  OK(RUN(queue, reference, outputs));
  OK(clSetKernelArg(test, 0, sizeof in, &in));
  OK(clSetKernelArg(test, 1, sizeof out, &out));
  OK(clSetKernelArg(test, 2, sizeof(int), &(int){inputs}));
  OK(clEnqueueNDRangeKernel(queue, test, 1, NULL, &global, &local, 0, NULL, NULL));
  OK(clEnqueueReadBuffer(queue, want, CL_TRUE, 0, 4 * outputs, wanted, 0, NULL, NULL));
  OK(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, 4 * outputs, got, 0, NULL, NULL));
  for (size_t i = 0; i < outputs; i++)
    if (got[i] != wanted[i]) return printf("out[%zu] is %d, not %d\n", i, got[i], wanted[i]), 1;
  puts("ok");
}
