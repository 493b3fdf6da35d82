// A program that falls back to the host when its build fails has a kernel that was not checked.
// fails: the OpenCL C compiler crashed
#include "host.h"

int main(void) {
  set_up();
  const char *source = "#pragma clang __debug crash\n";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  EXPECT(clBuildProgram(program, 0, NULL, NULL, NULL, NULL) == CL_BUILD_PROGRAM_FAILURE);
  puts("ok");
}
