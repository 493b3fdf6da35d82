// What the Hopper cases share. A program's argument names the mistake that it makes.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <cuda.h>
#include <cuda_fp16.h>
#include <initializer_list>

#define INLINE __device__ __forceinline__

// One more than the argument's index among the names, or zero.
inline int mistake_of(int argc, char **argv, std::initializer_list<const char *> names) {
  int number = 1;
  for (const char *name : names) {
    if (argc > 1 && !strcmp(argv[1], name)) return number;
    number++;
  }
  return 0;
}

template <class T> T *on_device(const T *values, size_t count) {
  T *copy;
  cudaMalloc(&copy, count * sizeof(T));
  if (values) cudaMemcpy(copy, values, count * sizeof(T), cudaMemcpyHostToDevice);
  return copy;
}

template <class F> F *driver_function(const char *name) {
  void *function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
  return (F *)function;
}
#define DRIVER(name) driver_function<decltype(name)>(#name)

inline CUtensorMap matrix_map(CUtensorMapDataType type, void *base, cuuint64_t rows, cuuint64_t columns, cuuint64_t pitch,
                              cuuint32_t box_rows, cuuint32_t box_columns, CUtensorMapSwizzle swizzle) {
  CUtensorMap map;
  cuuint64_t sizes[] = {columns, rows};
  cuuint32_t box[] = {box_columns, box_rows}, steps[] = {1, 1};
  CUresult error = DRIVER(cuTensorMapEncodeTiled)(&map, type, 2, base, sizes, &pitch, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                                  swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (error) printf("cuTensorMapEncodeTiled: %d\n", error);
  return map;
}

INLINE uint32_t shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

INLINE void init(uint64_t *barrier, int count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared(barrier)), "r"(count) : "memory");
}

INLINE void arrive(uint64_t *barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared(barrier)) : "memory");
}

INLINE void arrive_expecting(uint64_t *barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(barrier)), "r"(bytes) : "memory");
}

INLINE void wait(uint64_t *barrier, int parity) {
  asm volatile("{ .reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again; }"
               ::"r"(shared(barrier)), "r"(parity) : "memory");
}

// Macros, so that findings are at the caller's line.
#define LOAD_TILE(to, map, x, y, barrier)                                                                              \
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];" \
               ::"r"(shared(to)), "l"(map), "r"(x), "r"(y), "r"(shared(barrier)) : "memory")

#define STORE_TILE(map, x, y, from)                                                                                    \
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3]; cp.async.bulk.commit_group;" \
               ::"l"(map), "r"(x), "r"(y), "r"(shared(from)) : "memory")

#define PTX(text) asm volatile(text ::: "memory")
