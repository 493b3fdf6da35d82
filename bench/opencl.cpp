// Runs the benchmark's kernels through OpenCL. It reads kernels.h from the working directory.

#define CL_TARGET_OPENCL_VERSION 120
#include "measure.h"
#include <CL/cl.h>
#include <fstream>
#include <sstream>

static cl_context context;
static cl_command_queue queue;
static cl_program program;
static cl_int status;

static void set_up() {
  cl_platform_id platform;
  cl_device_id device;
  CHECK(clGetPlatformIDs(1, &platform, nullptr));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr));
  CHECK((context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status), status));
  CHECK((queue = clCreateCommandQueue(context, device, 0, &status), status));
  std::stringstream file;
  file << std::ifstream("kernels.h").rdbuf();
  std::string text = file.str();
  const char *source = text.c_str();
  CHECK((program = clCreateProgramWithSource(context, 1, &source, nullptr, &status), status));
  if (clBuildProgram(program, 1, &device, "-I .", nullptr, nullptr)) {
    static char log[1 << 16];
    clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log - 1, log, nullptr);
    fprintf(stderr, "%s\n", log), exit(2);
  }
}

class OpenClKernel {
  Workload &w;
  cl_kernel kernel;
  std::vector<cl_mem> buffers;

public:
  OpenClKernel(const char *name, Workload &workload) : w(workload) {
    CHECK((kernel = clCreateKernel(program, name, &status), status));
    for (Words &words : w.buffers) {
      size_t bytes = words.size() * sizeof(Word);
      buffers.push_back(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, words.data(), &status));
      CHECK(status);
      CHECK(clSetKernelArg(kernel, buffers.size() - 1, sizeof(cl_mem), &buffers.back()));
    }
    CHECK(clSetKernelArg(kernel, buffers.size(), sizeof w.n, &w.n));
  }

  ~OpenClKernel() {
    for (cl_mem buffer : buffers) CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
  }

  void launch() {
    size_t global[] = {w.groups[0] * w.group[0], w.groups[1] * w.group[1]};
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, nullptr, global, w.group, 0, nullptr, nullptr));
  }

  void finish() { CHECK(clFinish(queue)); }

  Words result() {
    Words words(w.buffers[0].size());
    size_t bytes = words.size() * sizeof(Word);
    CHECK(clEnqueueReadBuffer(queue, buffers[0], CL_TRUE, 0, bytes, words.data(), 0, nullptr, nullptr));
    return words;
  }
};

int main(int argc, char **argv) {
  set_up();
  return measure<OpenClKernel>(argc, argv);
}
