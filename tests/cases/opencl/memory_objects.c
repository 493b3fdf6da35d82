// Kernels that overstep a sub-buffer, an image's row and a `local` argument, and one whose buffer is
// released. `#line` gives each kernel its line in this file.
#include "host.h"

#define TEXT(...) #__VA_ARGS__
#define AT(line) "#line " TEXT(line) " \"" __FILE__ "\"\n"
#define KERNEL(...) AT(__LINE__) "kernel void k" #__VA_ARGS__

int main(void) {
  set_up();
  cl_mem whole = zeros(64);
  cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 128}, NULL);
  OK(RUN(queue, kernel_on(part, KERNEL((global int *p) { p[32] = 1; })), 1)); // BUG: out-of-bounds

  cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 4, 4};
  cl_mem image = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_FLOAT}, &shape, NULL, NULL);
  OK(RUN(queue, kernel_on(image, KERNEL((write_only image2d_t it) { write_imagef(it, (int2)(4, 0), 1); })), 1)); // BUG: out-of-bounds
  OK(RUN(queue, kernel_on(image, KERNEL((image2d_t it) { if (read_imagef(it, (int2)0).x) printf("?"); })), 1)); // BUG: uninitialized

  cl_kernel kernel = kernel_on(whole, KERNEL((global int *p, local int *tile) { tile[4] = *p; })); // BUG: out-of-bounds
  OK(clSetKernelArg(kernel, 1, 16, NULL));
  OK(RUN(queue, kernel, 1));

  kernel = kernel_on(part, KERNEL((global int *p) { *p = 1; })); // BUG: use-after-free
  OK(clReleaseMemObject(part));
  OK(RUN(queue, kernel, 1));
}
