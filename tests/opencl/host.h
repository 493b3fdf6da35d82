// What the OpenCL host programs of the tests share.

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: not %s\n", __LINE__, #condition), exit(2)))
#define OK(call) EXPECT((call) == CL_SUCCESS)

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static inline void set_up(void) {
  cl_platform_id platform;
  OK(clGetPlatformIDs(1, &platform, NULL));
  OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_DEFAULT, 1, &device, NULL));
  EXPECT(context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL));
  EXPECT(queue = clCreateCommandQueue(context, device, 0, NULL));
}

static inline const char *log_of(cl_program program) {
  static char log[1 << 20];
  OK(clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL));
  return log;
}

static inline cl_program build(const char *source, const char *options) {
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, options, NULL, NULL)) puts(log_of(program)), exit(2);
  return program;
}

// The kernel `k` of this source, with a buffer as its first argument.
static inline cl_kernel kernel_on(cl_mem memory, const char *source) {
  cl_kernel kernel = clCreateKernel(build(source, NULL), "k", NULL);
  OK(clSetKernelArg(kernel, 0, sizeof memory, &memory));
  return kernel;
}

static inline cl_mem zeros(size_t ints) {
  return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * ints, calloc(ints, 4), NULL);
}

static inline int int_at(cl_mem buffer, size_t index) {
  int value;
  OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 4 * index, 4, &value, 0, NULL, NULL));
  return value;
}

#define RUN(queue, kernel, items) clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){items}, NULL, 0, NULL, NULL)
