// Programs with 1, 3, 100 and 1,000 kernels, each run as a task and over a range.
#include "host.h"

int main(void) {
  static char source[100000];
  static cl_kernel kernels[1000];
  set_up();
  for (const cl_uint *count = (cl_uint[]){1, 3, 100, 1000, 0}; *count; count++) {
    char *end = source;
    for (cl_uint i = 0; i < *count; i++)
      end += sprintf(end, "kernel void k%u(global int *p) { p[get_global_id(0)] += %u; }\n", i, i + 1);
    cl_uint made;
    OK(clCreateKernelsInProgram(build(source, NULL), 1000, kernels, &made));
    EXPECT(made == *count);
    for (cl_uint i = 0; i < made; i++) {
      char name[8];
      cl_mem buffer = zeros(2);
      OK(clGetKernelInfo(kernels[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
      OK(clSetKernelArg(kernels[i], 0, sizeof buffer, &buffer));
      OK(clEnqueueTask(queue, kernels[i], 0, NULL, NULL));
      OK(RUN(queue, kernels[i], 2));
      int added = atoi(name + 1) + 1;
      EXPECT(int_at(buffer, 0) == 2 * added && int_at(buffer, 1) == added);
    }
  }
  puts("ok");
}
