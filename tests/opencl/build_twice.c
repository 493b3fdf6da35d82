// The first build has to fail. Prints its log, and then builds and runs a kernel.

#include "host.h"

int main(void) {
  set_up();
  const char *source = "kernel void k(global int *p) { *p = 7; }";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  EXPECT(clBuildProgram(program, 0, NULL, NULL, NULL, NULL) == CL_BUILD_PROGRAM_FAILURE);
  puts(log_of(program));
  cl_mem buffer = zeros(1);
  OK(RUN(queue, kernel_on(buffer, source), 1));
  EXPECT(int_at(buffer, 0) == 7);
  puts("ok");
}
