// Each way to launch a kernel, and each kind of variable.
#include "expect.h"
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_ext.h>

__device__ int table[4] = {1, 2, 3, 4};
__device__ int *second = &table[1];
__constant__ int bias[2];
__managed__ int total = 5;

struct Odd { char tag; double scale; short step; };

__global__ void shape(int *out, Odd odd) {
  extern __shared__ int staged[];
  int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  int threads = blockDim.x * blockDim.y * blockDim.z;
  staged[thread] = thread * odd.step + odd.tag;
  __syncthreads();
  int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  out[block * threads + thread] = staged[threads - 1 - thread] * odd.scale + block;
}

__global__ void gather() { atomicAdd(&total, *second + bias[threadIdx.x]); }

__global__ void rotate(int *cells, int *out) {
  auto grid = cooperative_groups::this_grid();
  cells[grid.thread_rank()] = grid.thread_rank();
  grid.sync();
  out[grid.thread_rank()] = cells[(grid.thread_rank() + 70) % grid.size()];
}

int *out;
const dim3 grid(2, 1, 3), block(2, 1, 70);
const int THREADS = 140, ALL = 6 * THREADS;
// No attribute has to be set for this much.
const int SHARED = 60000;

void expect_shape(int step) {
  OK(hipDeviceSynchronize());
  int wrong = 0;
  for (int i = 0; i < ALL; i++) wrong += out[i] != ((THREADS - 1 - i % THREADS) * step + 7) * 2 + i / THREADS;
  EXPECT(wrong == 0);
}

int main() {
  OK(hipMallocManaged(&out, 2 * ALL * sizeof(int)));
  shape<<<grid, block, SHARED>>>(out, {7, 2, 1});
  expect_shape(1);

  hipEvent_t start, stop;
  float time = -1;
  OK(hipEventCreate(&start));
  OK(hipEventCreate(&stop));
  hipExtLaunchKernelGGL(shape, grid, block, SHARED, 0, start, stop, 0, out, Odd{7, 2, 2});
  expect_shape(2);
  OK(hipEventElapsedTime(&time, start, stop));
  EXPECT(time > 0);

  hipFunction_t function;
  struct { int *out; Odd odd; } packed = {out, {7, 2, 3}};
  size_t size = sizeof packed;
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
  OK(hipGetFuncBySymbol(&function, (void *)shape));
  OK(hipExtModuleLaunchKernel(function, 4, 1, 210, 2, 1, 70, SHARED, 0, nullptr, extra));
  expect_shape(3);

  hipGraph_t graph;
  hipGraphNode_t node;
  hipGraphExec_t executable;
  void *each[] = {&packed.out, &packed.odd};
  hipKernelNodeParams launch = {block, nullptr, (void *)shape, grid, each, SHARED}, kept;
  OK(hipGraphCreate(&graph, 0));
  OK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
  OK(hipGraphKernelNodeGetParams(node, &kept));
  EXPECT(kept.func == (void *)shape && kept.blockDim.z == 70 && kept.gridDim.z == 3);
  OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  packed.odd.step = 4;
  OK(hipGraphExecKernelNodeSetParams(executable, node, &launch));
  OK(hipGraphLaunch(executable, 0));
  expect_shape(4);

  int biases[] = {10, 20};
  OK(hipMemcpyToSymbol(HIP_SYMBOL(bias), biases, sizeof biases));
  total += 100;
  gather<<<1, 2>>>();
  OK(hipDeviceSynchronize());
  EXPECT(total == 139);

  hipFuncAttributes attributes;
  int blocks = 0, threads = 0;
  OK(hipFuncGetAttributes(&attributes, (void *)shape));
  EXPECT(attributes.maxThreadsPerBlock == 1024 && attributes.sharedSizeBytes == 0 && attributes.maxDynamicSharedSizeBytes == 65536);
  OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, shape, 64, 20000));
  EXPECT(blocks == 3);
  OK(hipOccupancyMaxPotentialBlockSize(&blocks, &threads, rotate));
  EXPECT(blocks > 0 && threads == 1024);

  int *cells = out + ALL;
  void *both[] = {&cells, &out};
  OK(hipLaunchCooperativeKernel(rotate, 6, THREADS, both, 0, 0));
  OK(hipDeviceSynchronize());
  EXPECT(out[0] == 70 && out[ALL - 1] == 69);
  OK(hipFree(out));
  return finish();
}
