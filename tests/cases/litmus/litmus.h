// What the litmus tests share. Each races as it stands, and is correct with -DFIXED.
#include <cstdio>
#include <initializer_list>

// Zeroed device memory.
struct Memory {
  int *data, *flag, *out;
};

#define ONE_THREAD_OF(block) (blockIdx.x == (block) && threadIdx.x == 0)

__device__ inline int load_relaxed(int *flag) { return __nv_atomic_load_n(flag, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE); }

inline Memory zeroed() {
  Memory memory;
  for (int **array : {&memory.data, &memory.flag, &memory.out}) {
    cudaMalloc(array, 1 << 14);
    cudaMemset(*array, 0, 1 << 14);
  }
  cudaDeviceSynchronize();
  return memory;
}

inline int expect(Memory memory, int wanted) {
  int found = -1;
  cudaDeviceSynchronize();
  cudaMemcpy(&found, memory.out, sizeof found, cudaMemcpyDeviceToHost);
  found == wanted ? puts("ok") : printf("%d, not %d\n", found, wanted);
  return found != wanted;
}

inline int run(void (*kernel)(int *, int *, int *), int blocks, int threads, int wanted) {
  Memory memory = zeroed();
  kernel<<<blocks, threads>>>(memory.data, memory.flag, memory.out);
  return expect(memory, wanted);
}

inline cudaStream_t new_stream() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

#ifdef FIXED
#define FIX(...) __VA_ARGS__
#define EITHER(broken, fixed) fixed
#else
#define FIX(...)
#define EITHER(broken, fixed) broken
#endif
