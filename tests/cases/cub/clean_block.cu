// Correct: CUB's block reduce, scan and radix sort, on full and partial tiles.
// variants: O3
#include "check.h"
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

const int THREADS = 128, ITEMS = 4, TILE = THREADS * ITEMS;

template <cub::BlockReduceAlgorithm ALGORITHM> __global__ void reduce(const int *in, int *out, int count) {
  using Reduce = cub::BlockReduce<int, THREADS, ALGORITHM>;
  __shared__ typename Reduce::TempStorage storage;
  int sum = Reduce(storage).Sum(in[threadIdx.x], count);
  if (threadIdx.x == 0) *out = sum;
}

template <cub::BlockScanAlgorithm ALGORITHM> __global__ void scan(const int *in, int *out, int count) {
  using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Scan = cub::BlockScan<int, THREADS, ALGORITHM>;
  using Store = cub::BlockStore<int, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
  __shared__ union {
    typename Load::TempStorage load;
    typename Scan::TempStorage scan;
    typename Store::TempStorage store;
  } storage;
  int items[ITEMS];
  Load(storage.load).Load(in, items);
  __syncthreads();
  Scan(storage.scan).InclusiveSum(items, items);
  __syncthreads();
  Store(storage.store).Store(out, items, count);
}

__global__ void sort(int *keys) {
  using Sort = cub::BlockRadixSort<int, THREADS, ITEMS>;
  __shared__ typename Sort::TempStorage storage;
  int items[ITEMS];
  cub::LoadDirectBlocked(threadIdx.x, keys, items);
  Sort(storage).Sort(items);
  cub::StoreDirectBlocked(threadIdx.x, keys, items);
}

int main() {
  for (int count : {THREADS, 77}) {
    // The rest of the tile is never written.
    int *in = unwritten<int>(TILE), *out = unwritten<int>(TILE);
    cudaMemcpy(in, std::vector<int>(count, 2).data(), count * sizeof(int), cudaMemcpyHostToDevice);
    for (auto kernel : {reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>, reduce<cub::BLOCK_REDUCE_RAKING>}) {
      kernel<<<1, THREADS>>>(in, out, count);
      EXPECT(out, 1, 2 * count);
    }
    for (auto kernel : {scan<cub::BLOCK_SCAN_RAKING>, scan<cub::BLOCK_SCAN_WARP_SCANS>}) {
      kernel<<<1, THREADS>>>(in, out, count);
      EXPECT(out, count, 2 * (i + 1));
    }
  }
  std::vector<int> shuffled;
  for (int i = 0; i < TILE; i++) shuffled.push_back(i * 37 % TILE - 100);
  int *keys = upload(shuffled);
  sort<<<1, THREADS>>>(keys);
  EXPECT(keys, TILE, i - 100);
  return finish();
}
