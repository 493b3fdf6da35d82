// The steps of OpenCL.
#include "host.h"
#include "steps.h"

static const char *source =
    "kernel void good(global int *out) { out[get_global_id(0)] = 1; }\n"
    "kernel void bad(global int *out) { out[get_global_id(0) + 32] = 1; }\n"
    "kernel void endless(global int *out) { for (volatile long i = 0; i >= 0; i++) *out = i; }\n";
static cl_program program;
static cl_mem data;

static void launch(const char *step) {
  if (!program) set_up(), program = build(source, NULL);
  if (!data) data = zeros(32);
  cl_kernel kernel = clCreateKernel(program, IS("start") ? "endless" : step, NULL);
  if (!kernel) return;
  clSetKernelArg(kernel, 0, sizeof data, &data);
  RUN(queue, kernel, IS("good") || IS("bad") ? 32 : 1);
  IS("start") ? clFlush(queue) : clFinish(queue);
  clReleaseKernel(kernel);
}

static void release(void) {
  if (data) clReleaseMemObject(data);
  data = NULL;
}
