// With -DPLATFORM -shared, an OpenCL driver that has no platform. Otherwise a program that points
// the loader at other drivers, opens the library that its argument names, and prints its platforms.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef PLATFORM
cl_int clIcdGetPlatformIDsKHR(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) { return -1001; }
#else
int main(int argument_count, char **arguments) {
  setenv("OCL_ICD_VENDORS", "/nonexistent", 1);
  setenv("OCL_ICD_FILENAMES", getenv("PLATFORM"), 1);
  if (argument_count > 1 && !dlopen(arguments[1], RTLD_NOW)) return 2;
  cl_uint count = 0;
  clGetPlatformIDs(0, NULL, &count);
  printf("%u platforms\n", count);
}
#endif
