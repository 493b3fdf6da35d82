// Uses the driver API as language bindings do: opened by name, with PTX to link and packed arguments.
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <dlfcn.h>
#include <initializer_list>
#include <sys/wait.h>
#include <unistd.h>

static const char *PTX = R"(.version 8.0
.target sm_80
.address_size 64
.extern .global .u32 bias;
.entry add(.param .u32 value, .param .u64 out) {
  .reg .u32 %r<2>;
  .reg .u64 %address;
  ld.param.u32 %r0, [value];
  ld.param.u64 %address, [out];
  ld.global.u32 %r1, [bias];
  add.u32 %r0, %r0, %r1;
  st.global.u32 [%address], %r0;
  ret;
})";

static const char *BIAS = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .global .u32 bias = 40;";

static void *find(const char *name) {
  static auto look_up = (decltype(&cuGetProcAddress))dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  void *function = nullptr;
  look_up(name, &function, CUDA_VERSION, 0, nullptr);
  return function;
}

#define CALL(name, ...) ((decltype(&name))find(#name))(__VA_ARGS__)
#define TRY(name, ...) if (int error = ((decltype(&name))find(#name))(__VA_ARGS__)) return printf(#name " gave %d\n", error)

int main(int count, char **) {
  CUcontext context;
  CUmodule module;
  CUfunction add;
  struct { unsigned value; CUdeviceptr out; } arguments = {2};
  size_t size = sizeof arguments;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  int result, in_child;
  TRY(cuInit, 0);
  TRY(cuCtxCreate, &context, nullptr, 0, 0);
  CUlinkState link;
  void *linked;
  TRY(cuLinkCreate, 0, nullptr, nullptr, &link);
  for (const char *text : {PTX, BIAS}) TRY(cuLinkAddData, link, CU_JIT_INPUT_PTX, (void *)text, strlen(text), "", 0, nullptr, nullptr);
  TRY(cuLinkComplete, link, &linked, nullptr);
  TRY(cuModuleLoadData, &module, linked);
  TRY(cuLinkDestroy, link);
  TRY(cuModuleGetFunction, &add, module, "add");
  TRY(cuMemAlloc, &arguments.out, 4);
  TRY(cuLaunchKernel, add, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra);
  TRY(cuMemcpyDtoH, &result, arguments.out, 4);
  auto initialize = (decltype(&cuInit))find("cuInit");
  if (fork() == 0) return initialize(0);
  wait(&in_child);
  if (count > 1) CALL(cuMipmappedArrayDestroy, nullptr);
  TRY(cuMemFree, arguments.out);
  TRY(cuCtxDestroy, context);
  printf("%d, %d in a child, %s\n", result, WEXITSTATUS(in_child), find("cuNothing") ? "found" : "not found");
}
