// A matrix product with a producer warp, tensor copies, mbarriers and wgmma. Each mistake leaves out one wait.
// nvcc: -gencode=arch=compute_90a,code=compute_90a
// variants: O3
// mistakes: full empty product result staged sent
#include "hopper.h"

enum { NONE, FULL, EMPTY, PRODUCT, RESULT, STAGED, SENT };
constexpr int M = 120, N = 16, DEPTH = 64, TILES = 6, K = DEPTH * TILES - 8, STAGES = 2, BARRIERS = 2 * STAGES;

struct Stage {
  alignas(1024) half a[64][DEPTH], b[N][DEPTH];
};

INLINE uint64_t swizzled(const half *start) { return 1ull << 62 | 64ull << 32 | (shared(start) & 0x3ffff) >> 4; }

template <bool WAITS_FOR_RESULT>
__global__ void multiply(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b,
                         const __grid_constant__ CUtensorMap c, int mistake) {
  __shared__ Stage stages[STAGES];
  __shared__ alignas(128) float result[64][N];
  __shared__ uint64_t full[BARRIERS], empty[STAGES];
  if (threadIdx.x == 0) {
    for (uint64_t &barrier : full) init(&barrier, 1);
    for (uint64_t &barrier : empty) init(&barrier, 1);
    PTX("fence.proxy.async;");
  }
  __syncthreads();

  if (threadIdx.x >= 128) {
    for (int tile = 0; tile < TILES && threadIdx.x == 128; tile++) {
      Stage &stage = stages[tile % STAGES];
      if (tile >= STAGES && !(mistake == EMPTY && tile == 4)) wait(&empty[tile % STAGES], (tile / STAGES - 1) % 2);
      arrive_expecting(&full[tile % BARRIERS], sizeof stage.a + sizeof stage.b);
      LOAD_TILE(stage.a, &a, tile * DEPTH, blockIdx.x * 64, &full[tile % BARRIERS]); // BUG full empty product: race
      LOAD_TILE(stage.b, &b, tile * DEPTH, 0, &full[tile % BARRIERS]); // BUG full empty product: race
    }
    return;
  }

  float d[8] = {};
  for (int tile = 0; tile < TILES; tile++) {
    Stage &stage = stages[tile % STAGES];
    if (!(mistake == FULL && tile == 3)) wait(&full[tile % BARRIERS], tile / BARRIERS % 2);
    PTX("wgmma.fence.sync.aligned;");
#pragma unroll
    for (int k = 0; k < DEPTH; k += 16)
      asm volatile("wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, 1, 1, 1, 0, 0;"
                   : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7])
                   : "l"(swizzled(&stage.a[0][k])), "l"(swizzled(&stage.b[0][k])) : "memory");
    PTX("wgmma.commit_group.sync.aligned;");
    if (!(mistake == PRODUCT && tile == 2)) PTX("wgmma.wait_group.sync.aligned 1;");
    if (tile > 0 && tile - 1 + STAGES < TILES && threadIdx.x == 37) arrive(&empty[(tile - 1) % STAGES]);
  }
  if (WAITS_FOR_RESULT) PTX("wgmma.wait_group.sync.aligned 0;");

  int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < 8; i++) result[row + i / 2 % 2 * 8][column + i / 4 * 8 + i % 2] = d[i] + 1; // BUG result staged: race
  PTX("fence.proxy.async;");
  if (mistake != STAGED) PTX("bar.sync 1, 128;");
  if (threadIdx.x == 0) {
    STORE_TILE(&c, 0, blockIdx.x * 64, result); // BUG sent: race
    if (mistake != SENT) PTX("cp.async.bulk.wait_group.read 0;");
  }
}

int main(int argc, char **argv) {
  static half a[M][K], b[N][K];
  static float c[M][N];
  for (int k = 0; k < K; k++) {
    for (int m = 0; m < M; m++) a[m][k] = (m * 7 + k * 3) % 11 - 5;
    for (int n = 0; n < N; n++) b[n][k] = (n * 5 + k) % 7 - 3;
  }
  float *product = on_device<float>(nullptr, M * N);
  auto factor = [](half *values, int rows, int box_rows) {
    return matrix_map(CU_TENSOR_MAP_DATA_TYPE_FLOAT16, on_device(values, rows * K), rows, K, 2 * K, box_rows, DEPTH, CU_TENSOR_MAP_SWIZZLE_128B);
  };
  CUtensorMap result = matrix_map(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, product, M, N, 4 * N, 64, N, CU_TENSOR_MAP_SWIZZLE_NONE);
  int mistake = mistake_of(argc, argv, {"full", "empty", "product", "result", "staged", "sent"});
  (mistake == RESULT ? multiply<false> : multiply<true>)<<<2, 160>>>(factor(*a, M, 64), factor(*b, N, N), result, mistake);
  cudaMemcpy(c, product, sizeof c, cudaMemcpyDeviceToHost);

  int wrong = 0;
  for (int m = 0; m < M; m++)
    for (int n = 0; n < N; n++) {
      float sum = 1;
      for (int k = 0; k < K; k++) sum += (float)a[m][k] * (float)b[n][k];
      wrong += c[m][n] != sum;
    }
  wrong ? printf("%d wrong\n", wrong) : puts("ok");
}
