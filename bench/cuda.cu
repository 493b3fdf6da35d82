// Runs the benchmark's kernels through the CUDA runtime.

#include "kernels.h"
#include "measure.h"
#include <map>

#define NAMED(kernel) {#kernel, (const void *)kernel}

class CudaKernel {
  Workload &w;
  const void *function;
  std::vector<void *> buffers, arguments;

public:
  CudaKernel(const char *name, Workload &workload) : w(workload), buffers(w.buffers.size()) {
    static const std::map<std::string, const void *> functions = {
        {"launch", (const void *)::launch}, NAMED(axpy), NAMED(stencil), NAMED(matmul), NAMED(reduce),
        NAMED(histogram), NAMED(transpose), NAMED(gather), NAMED(nbody), NAMED(softmax),
        NAMED(divergent), NAMED(scan), NAMED(sort)};
    function = functions.at(name);
    for (size_t i = 0; i < buffers.size(); i++) {
      size_t bytes = w.buffers[i].size() * sizeof(Word);
      CHECK(cudaMalloc(&buffers[i], bytes));
      CHECK(cudaMemcpy(buffers[i], w.buffers[i].data(), bytes, cudaMemcpyHostToDevice));
      arguments.push_back(&buffers[i]);
    }
    arguments.push_back(&w.n);
  }

  ~CudaKernel() {
    for (void *buffer : buffers) CHECK(cudaFree(buffer));
  }

  void launch() {
    dim3 grid(w.groups[0], w.groups[1]), block(w.group[0], w.group[1]);
    CHECK(cudaLaunchKernel(function, grid, block, arguments.data(), 0, 0));
  }

  void finish() { CHECK(cudaDeviceSynchronize()); }

  Words result() {
    Words words(w.buffers[0].size());
    CHECK(cudaMemcpy(words.data(), buffers[0], words.size() * sizeof(Word), cudaMemcpyDeviceToHost));
    return words;
  }
};

int main(int argc, char **argv) { return measure<CudaKernel>(argc, argv); }
