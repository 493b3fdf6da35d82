// Blocks of a cluster count into each other's shared memory, then share one multicast copy.
// nvcc: -arch=sm_90
// variants: O3
// mistakes: cleared counted beyond received
#include "hopper.h"
#include <cooperative_groups.h>

enum { NONE, CLEARED, COUNTED, BEYOND, RECEIVED };
constexpr int BLOCKS = 8, SIZE = 4, BINS = 64;

__global__ void __cluster_dims__(2, 2) count(int *out, int mistake) {
  __shared__ int bins[BINS];
  auto cluster = cooperative_groups::this_cluster();
  cluster.sync();
  bins[threadIdx.x] = 0; // BUG cleared: race
  if (mistake != CLEARED) cluster.sync();
  for (int rank = 0; rank < SIZE; rank++)
    atomicAdd(cluster.map_shared_rank(bins, rank) + threadIdx.x, cluster.block_rank()); // BUG counted: race // MAYBE: uninitialized
  if (mistake != COUNTED) cluster.sync();
  int *next = cluster.map_shared_rank(bins, (cluster.block_rank() + 1) % SIZE);
  int block = blockIdx.x + gridDim.x * blockIdx.y;
  out[block * BINS + threadIdx.x] = next[threadIdx.x + (mistake == BEYOND)]; // BUG beyond: out-of-bounds
  cluster.sync();
}

__global__ void share(const int *in, int *out, int mistake) {
  __shared__ alignas(16) int tile[BINS];
  __shared__ uint64_t full;
  auto cluster = cooperative_groups::this_cluster();
  if (threadIdx.x == 0) {
    init(&full, 1);
    PTX("fence.mbarrier_init.release.cluster;");
    arrive_expecting(&full, sizeof tile);
  }
  PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  if (cluster.block_rank() == 1 && threadIdx.x == 5)
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], %3;"
                 ::"r"(shared(tile)), "l"(in + blockIdx.x * BINS), "r"(shared(&full)), "h"(short(15)) : "memory");
  if (mistake != RECEIVED || cluster.block_rank() != 2) wait(&full, 0);
  out[blockIdx.x * BINS + threadIdx.x] = tile[threadIdx.x]; // BUG received: race
  wait(&full, 0);
  cluster.sync();
}

int main(int argc, char **argv) {
  int mistake = mistake_of(argc, argv, {"cleared", "counted", "beyond", "received"});
  int *counts = on_device<int>(nullptr, BLOCKS * BINS), *copies = on_device<int>(nullptr, BLOCKS * BINS);
  count<<<dim3(4, 2), BINS>>>(counts, mistake);

  cudaLaunchAttribute shape = {cudaLaunchAttributeClusterDimension};
  shape.val.clusterDim = {SIZE, 1, 1};
  cudaLaunchConfig_t config = {BLOCKS, BINS, 0, 0, &shape, 1};
  int clusters = 0, found[BLOCKS * BINS], wrong = 0;
  cudaOccupancyMaxActiveClusters(&clusters, share, &config);
  cudaLaunchKernelEx(&config, share, counts, copies, mistake);
  cudaMemcpy(found, copies, sizeof found, cudaMemcpyDeviceToHost);
  for (int sum : found) wrong += sum != 0 + 1 + 2 + 3;
  wrong || !clusters ? printf("%d wrong, %d clusters\n", wrong, clusters) : puts("ok");
}
