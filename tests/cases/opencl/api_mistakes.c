// Mistakes in host calls, among errors that a correct program may probe for.
#include "host.h"

int main(void) {
  set_up();
  int values[16];
  cl_mem buffer = zeros(8), hidden = clCreateBuffer(context, CL_MEM_HOST_NO_ACCESS, 32, NULL, NULL);
  cl_kernel kernel = kernel_on(buffer, "kernel void k(global int *p, long n) { *p = n; }");

  EXPECT(clGetDeviceInfo(device, 0x4000, sizeof values, values, NULL) == CL_INVALID_VALUE);
  EXPECT(clGetDeviceIDs(NULL, CL_DEVICE_TYPE_CUSTOM, 1, &device, NULL) == CL_DEVICE_NOT_FOUND);
  EXPECT(!clCreateBuffer(context, 0, 1ul << 60, NULL, NULL) && !clSVMAlloc(context, 0, 4, 0));

  EXPECT(clSetKernelArg(kernel, 1, sizeof(int), values) == CL_INVALID_ARG_SIZE); // BUG: api
  EXPECT(RUN(queue, kernel, 1) == CL_INVALID_KERNEL_ARGS); // BUG: api
  OK(clSetKernelArg(kernel, 1, sizeof(cl_long), &(cl_long){3}));
  size_t global = 100, local = 64;
  EXPECT(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL)); // BUG: api
  EXPECT(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 4, 32, values, 0, NULL, NULL)); // BUG: out-of-bounds
  EXPECT(clEnqueueReadBuffer(queue, hidden, CL_TRUE, 0, 32, values, 0, NULL, NULL)); // BUG: access-rights

  void *view = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 32, 0, NULL, NULL, NULL); // BUG: api
  OK(RUN(queue, kernel, 1));
  OK(clEnqueueUnmapMemObject(queue, buffer, view, 0, NULL, NULL));

  OK(clReleaseMemObject(hidden));
  EXPECT(clEnqueueCopyBuffer(queue, buffer, hidden, 0, 0, 4, 0, NULL, NULL)); // BUG: use-after-free
  EXPECT(clReleaseMemObject(hidden) == CL_INVALID_MEM_OBJECT); // BUG: invalid-free
}
