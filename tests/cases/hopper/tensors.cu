// Tensor copies of three axes and of pixels, a map that the host moves, and stores that a barrier counts.
// nvcc: -arch=sm_90
// variants: O3
// mistakes: short small
#include "hopper.h"

enum { NONE, SHORT, SMALL };
constexpr int CHANNELS = 4, WIDTH = 5, IMAGES = 3, PIXELS = 8, ALL = CHANNELS * WIDTH * IMAGES;

__global__ void copy(const CUtensorMap *tiles, const __grid_constant__ CUtensorMap pixels, int *out, int bytes) {
  __shared__ alignas(128) int tile[2][4][CHANNELS];
  __shared__ alignas(128) int column[PIXELS][CHANNELS];
  __shared__ uint64_t full;
  __shared__ int counted;
  extern __shared__ int4 linear[];
  if (threadIdx.x == 0) {
    init(&full, 1);
    PTX("fence.proxy.async;");
    arrive_expecting(&full, sizeof tile + sizeof column + sizeof counted + bytes);
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 2, 1}], [%2];" ::"r"(shared(tile)), "l"(tiles), "r"(shared(&full)) : "memory"); // BUG short: out-of-bounds
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {0, 2, 0}], [%2], {%3};" ::"r"(shared(column)), "l"(&pixels), "r"(shared(&full)), "h"(short(1)) : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared(linear)), "l"(out + 128), "r"(bytes), "r"(shared(&full)) : "memory"); // BUG small: out-of-bounds
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], 1000, [%1];" ::"r"(shared(&counted)), "r"(shared(&full)) : "memory");
  }
  __syncthreads();
  wait(&full, 0);
  out[threadIdx.x] = (threadIdx.x < 32 ? **tile : *column)[threadIdx.x % 32] + counted + linear->x;
}

int main(int argc, char **argv) {
  int mistake = mistake_of(argc, argv, {"short", "small"}), values[ALL], found[160] = {};
  for (int i = 0; i < ALL; i++) values[i] = i + 1;
  int *tensor = on_device(values, ALL), *out = on_device(found, 160), lower = -1, upper = -1;
  CUtensorMap tiles, pixels;
  cuuint64_t sizes[] = {CHANNELS, WIDTH, IMAGES}, strides[] = {4 * CHANNELS, 4 * CHANNELS * WIDTH};
  cuuint32_t box[] = {CHANNELS, 4, 2}, steps[] = {1, 1, 1};
  DRIVER(cuTensorMapEncodeTiled)(&tiles, CU_TENSOR_MAP_DATA_TYPE_INT32, 3, out, sizes, strides, box, steps, {}, {}, {}, {});
  DRIVER(cuTensorMapReplaceAddress)(&tiles, on_device(values, mistake == SHORT ? ALL - 4 : ALL));
  DRIVER(cuTensorMapEncodeIm2col)(&pixels, CU_TENSOR_MAP_DATA_TYPE_INT32, 3, tensor, sizes, strides, &lower, &upper, CHANNELS, PIXELS, steps, {}, {}, {}, {});
  cudaLaunchAttribute shape = {cudaLaunchAttributeClusterDimension};
  shape.val.clusterDim = {1, 1, 1};
  cudaLaunchConfig_t config = {1, 64, 16, 0, &shape, 1};
  cudaLaunchKernelEx(&config, copy, on_device(&tiles, 1), pixels, out, mistake == SMALL ? 32 : 16);
  cudaMemcpy(found, out, sizeof found, cudaMemcpyDeviceToHost);

  auto at = [&](int channel, int x, int image) { return x < WIDTH ? values[(image * WIDTH + x) * CHANNELS + channel] : 0; };
  for (int i = 0; i < 64; i++) {
    int row = i % 32 / CHANNELS, pixel = row + 3;
    int wanted = 1000 + (i < 32 ? at(i % CHANNELS, 2 + row % 4, 1 + row / 4) : at(i % CHANNELS, pixel % WIDTH, pixel / WIDTH));
    if (found[i] != wanted) return printf("%d: %d, not %d\n", i, found[i], wanted);
  }
  puts("ok");
}
