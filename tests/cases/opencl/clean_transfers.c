// Mapping, sub-buffers, rectangles, images, linking and binaries give the right values.
#include "host.h"

static void buffers(void) {
  cl_mem whole = clCreateBuffer(context, 0, 256, NULL, NULL);
  cl_mem half = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){128, 128}, NULL);
  int *view = clEnqueueMapBuffer(queue, whole, CL_TRUE, CL_MAP_WRITE, 0, 128, 0, NULL, NULL, NULL);
  for (int i = 0; i < 32; i++) view[i] = i;
  OK(RUN(queue, kernel_on(half, "kernel void k(global int *p) { p[get_global_id(0)] = 100; }"), 32));
  OK(clEnqueueUnmapMemObject(queue, whole, view, 0, NULL, NULL));
  OK(RUN(queue, kernel_on(whole, "kernel void k(global int *p) { p += get_global_id(0); p[32] += *p; }"), 32));
  int corner[4];
  size_t origin[] = {4, 1, 0}, start[3] = {0}, region[] = {8, 2, 1};
  OK(clEnqueueReadBufferRect(queue, half, CL_TRUE, origin, start, region, 32, 0, 0, 0, corner, 0, NULL, NULL));
  EXPECT(!memcmp(corner, (int[]){109, 110, 117, 118}, sizeof corner));
}

static void images(void) {
  unsigned char pixels[2][12] = {{0, 0, 0, 255, 0, 51, 102, 255}, {0, 0, 204, 255, 0, 0, 102, 255}};
  cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 2, 2, .image_row_pitch = 12};
  cl_mem image = clCreateImage(context, CL_MEM_COPY_HOST_PTR, &(cl_image_format){CL_BGRA, CL_UNORM_INT8}, &shape, pixels, NULL);
  shape = (cl_image_desc){CL_MEM_OBJECT_IMAGE3D, 2, 2, 2};
  cl_mem cube = clCreateImage(context, 0, &(cl_image_format){CL_RG, CL_SIGNED_INT16}, &shape, NULL, NULL);
  size_t start[3] = {0}, region[] = {2, 2, 2}, row, slice;
  OK(clEnqueueFillImage(queue, cube, (int[]){-70000, 5, 0, 0}, start, region, 0, NULL, NULL));
  cl_sampler repeat = clCreateSampler(context, CL_TRUE, CL_ADDRESS_REPEAT, CL_FILTER_LINEAR, NULL);
  cl_kernel kernel = kernel_on(image,
    "const sampler_t border = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST, edge = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;"
    "kernel void k(image2d_t it, sampler_t repeat, write_only image3d_t cube) {"
    "  write_imagei(cube, (int4)(0, 0, 1, 0), convert_int4_rte(100 * read_imagef(it, repeat, (float2)(3, -1))));"
    "  write_imagei(cube, (int4)(1, 0, 1, 0), convert_int4_rte(100 * read_imagef(it, edge, (int2)(9, -9))));"
    "  write_imagei(cube, (int4)(0, 1, 1, 0), (int4)(read_imagef(it, border, (int2)2).w, get_image_depth(cube), 0, 0));"
    "}");
  OK(clSetKernelArg(kernel, 1, sizeof repeat, &repeat));
  OK(clSetKernelArg(kernel, 2, sizeof cube, &cube));
  OK(RUN(queue, kernel, 1));
  char *view = clEnqueueMapImage(queue, cube, CL_TRUE, CL_MAP_READ, start, region, &row, &slice, 0, NULL, NULL, NULL);
  EXPECT(row == 8 && !memcmp(view + slice, (short[]){40, 5, 40, 20, 0, 2, -32768, 5}, 16));
}

static void linking(void) {
  const char *texts[] = {"int twice(int); inline int one(void) { return 1; }",
                         "#include \"a/b.h\"\nint twice(int x) { return 2 * x * one(); }",
                         "#include \"a/b.h\"\nkernel void k(global int *p) { *p = twice(N) + one(); }"};
  cl_program parts[3];
  for (int i = 0; i < 3; i++) parts[i] = clCreateProgramWithSource(context, 1, texts + i, NULL, NULL);
  for (int i = 1; i < 3; i++)
    OK(clCompileProgram(parts[i], 0, NULL, "-D N=20", 1, parts, (const char *[]){"a/b.h"}, NULL, NULL));
  cl_int status;
  cl_program program = clLinkProgram(context, 0, NULL, NULL, 1, parts + 2, NULL, NULL, &status);
  EXPECT(status == CL_LINK_PROGRAM_FAILURE && strstr(log_of(program), "`twice`"));
  program = clLinkProgram(context, 0, NULL, NULL, 2, parts + 1, NULL, NULL, &status);
  OK(status);

  size_t size;
  OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
  const unsigned char *binary = malloc(size);
  OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
  EXPECT(!clCreateProgramWithBinary(context, 1, &device, &(size_t){size / 2}, &binary, NULL, NULL));
  program = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
  OK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
  cl_kernel kernel = clCreateKernel(program, "k", NULL);
  cl_mem buffer = zeros(1);
  OK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
  OK(RUN(queue, kernel, 1));
  EXPECT(int_at(buffer, 0) == 41);
}

int main(void) {
  set_up();
  buffers();
  images();
  linking();
  OK(RUN(queue, kernel_on(zeros(1), "kernel void k(global int *p) { printf(\"%c%s\\n\", 'o', \"k\"); }"), 1));
  OK(clFinish(queue));
}
