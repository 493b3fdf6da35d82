// Correct: every kind of memory, and every shape of copy and fill.
// variants: O3
// check: --checks all
#include <cstdio>
#include <vector>

#define EXPECT(...) if (!(__VA_ARGS__)) return printf("wrong at line %d\n", __LINE__)
#define TRY(...) EXPECT((__VA_ARGS__) == cudaSuccess)

__constant__ int factors[2] = {2, 3};
__device__ int total;
__device__ int *total_address = &total;
__managed__ int visits = 10;

__global__ void scale(int *values) {
  values[threadIdx.x] *= factors[1];
  atomicAdd(total_address, values[threadIdx.x]);
  atomicAdd(&visits, 1);
}

__global__ void number(cudaPitchedPtr volume) {
  char *row = (char *)volume.ptr + (blockIdx.y * volume.ysize + blockIdx.x) * volume.pitch;
  row[threadIdx.x] = blockIdx.y * 16 + blockIdx.x * 4 + threadIdx.x;
}

int main() {
  int *pinned, *mapped, *managed, *pooled, five = 5, sum = 0;
  std::vector<int> registered(8, 1);
  TRY(cudaMemcpyToSymbol(factors, &five, sizeof five, sizeof(int)));
  TRY(cudaHostAlloc(&pinned, 32, cudaHostAllocMapped));
  TRY(cudaHostGetDevicePointer(&mapped, pinned, 0));
  TRY(cudaMallocManaged(&managed, 32));
  TRY(cudaHostRegister(registered.data(), 32, 0));
  TRY(cudaMallocAsync(&pooled, 32, 0));
  for (int i = 0; i < 8; i++) pinned[i] = managed[i] = 1;
  TRY(cudaMemcpyAsync(pooled, std::vector<int>(8, 1).data(), 32, cudaMemcpyDefault));
  for (int *values : {mapped, managed, registered.data(), pooled}) scale<<<1, 8>>>(values);
  TRY(cudaFreeAsync(pooled, 0));
  TRY(cudaMemcpyFromSymbol(&sum, total, sizeof sum));
  EXPECT(sum == 160 && visits == 42 && pinned[7] == 5 && managed[7] == 5 && registered[7] == 5);

  cudaPitchedPtr volume;
  char box[2][2][2] = {}, plane[4][4] = {};
  TRY(cudaMalloc3D(&volume, make_cudaExtent(4, 4, 3)));
  number<<<dim3(4, 3), 4>>>(volume);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = volume;
  copy.srcPos = make_cudaPos(1, 2, 1);
  copy.dstPtr = make_cudaPitchedPtr(box, 2, 2, 2);
  copy.extent = make_cudaExtent(2, 2, 2);
  copy.kind = cudaMemcpyDeviceToHost;
  TRY(cudaMemcpy3D(&copy));
  EXPECT(box[0][0][0] == 25 && box[1][1][1] == 46);
  TRY(cudaMemset3D(volume, 7, make_cudaExtent(3, 2, 3)));
  TRY(cudaMemset2D(volume.ptr, volume.pitch, 9, 1, 3));
  TRY(cudaMemcpy2D(plane, 4, volume.ptr, volume.pitch, 4, 4, cudaMemcpyDeviceToHost));
  EXPECT(plane[1][2] == 7 && plane[1][3] == 7 && plane[2][0] == 9 && plane[2][1] == 9 && plane[3][0] == 12);

  TRY(cudaFree(volume.ptr));
  TRY(cudaFree(managed));
  TRY(cudaFreeHost(pinned));
  TRY(cudaHostUnregister(registered.data()));
  puts("ok");
}
