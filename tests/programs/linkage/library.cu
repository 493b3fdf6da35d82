// A program, or a library, whose kernel overflows. It holds memory from before main until after it.

#ifdef SEPARATE
extern __device__ int slot(int thread);
#else
__device__ int slot(int thread) { return thread; }
#endif

__global__ void fill(int *values) { values[slot(threadIdx.x)] = 1; }

extern "C" int launch(int threads) {
  int *values;
  cudaMalloc(&values, 128);
  fill<<<1, threads, 0, 0>>>(values);
  return cudaFree(values);
}

static struct Early {
  Early() { cudaMalloc(&kept, 4); }
  ~Early() { cudaFree(kept); }
  int *kept;
} early;

int main() { return launch(33); }
