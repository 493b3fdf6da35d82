// PROGRAM SHAPE N does N of one thing, for measuring how a tool's time and memory grow.

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define CHECK(call) \
  if (int error = (call)) fprintf(stderr, "%s: error %d\n", #call, error), exit(2)

const int GROUP = 256;

// The odd factor scatters the stores, so that the race check must record them.
__global__ void scatter(unsigned *out, const unsigned *in, size_t n) {
  __shared__ unsigned tile[GROUP];
  size_t stride = (size_t)gridDim.x * GROUP;
  for (size_t i = (size_t)blockIdx.x * GROUP + threadIdx.x; i < n; i += stride) {
    tile[threadIdx.x] = in[i];
    __syncthreads();
    out[i / GROUP * GROUP + i * 77 % GROUP] = tile[GROUP - 1 - threadIdx.x] + 1;
    __syncthreads();
  }
}

__global__ void count(unsigned *counts) { counts[threadIdx.x]++; }

static unsigned *zeros(size_t words) {
  unsigned *memory;
  CHECK(cudaMalloc(&memory, words * 4));
  CHECK(cudaMemset(memory, 0, words * 4));
  return memory;
}

static void expect(const unsigned *word, unsigned value) {
  unsigned found;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpy(&found, word, 4, cudaMemcpyDeviceToHost));
  CHECK(found != value);
}

static void scatter_words(size_t words, unsigned groups) {
  unsigned *out;
  CHECK(cudaMalloc(&out, words * 4));
  scatter<<<groups, GROUP>>>(out, zeros(words), words);
  expect(out + words - 1, 1);
}

static void launch_on_streams(int launches, int stream_count) {
  std::vector<cudaStream_t> streams(stream_count);
  for (auto &stream : streams) CHECK(cudaStreamCreate(&stream));
  unsigned *counts = zeros(32 * stream_count);
  for (int i = 0; i < launches; i++) count<<<1, 32, 0, streams[i % stream_count]>>>(counts + i % stream_count * 32);
  expect(counts, launches / stream_count);
}

// Each kernel adds one to its thread's word `steps` times, under a branch. `offset` is in bytes.
static std::string module_text(int kernels, int steps, int offset) {
  std::string text = ".version 8.0\n.target sm_80\n.address_size 64\n";
  for (int k = 0; k < kernels; k++) {
    text += ".visible .entry k" + std::to_string(k) + "(.param .u64 p) {\n.reg .b64 %rd<3>;\n.reg .b32 %t, %r<" +
            std::to_string(2 * steps) + ">;\n.reg .pred %p<" + std::to_string(steps) + ">;\n" +
            "ld.param.u64 %rd0, [p];\nmov.u32 %t, %tid.x;\nmul.wide.u32 %rd1, %t, 4;\nadd.s64 %rd2, %rd0, %rd1;\n";
    for (int s = 0; s < steps; s++) {
      char step[256];
      snprintf(step, sizeof step,
               "ld.global.u32 %%r%1$d, [%%rd2+%4$d];\nsetp.eq.u32 %%p%3$d, %%r%1$d, -1;\n@%%p%3$d bra L%3$d;\n"
               "add.u32 %%r%2$d, %%r%1$d, 1;\nst.global.u32 [%%rd2+%4$d], %%r%2$d;\nL%3$d:\n",
               2 * s, 2 * s + 1, s, offset);
      text += step;
    }
    text += "ret;\n}\n";
  }
  return text;
}

static void run_module(int kernels, int steps, int launched, bool past_the_end = false) {
  cudaLibrary_t library;
  std::string text = module_text(kernels, steps, past_the_end ? 128 : 0);
  CHECK(cudaLibraryLoadData(&library, text.c_str(), 0, 0, 0, 0, 0, 0));
  unsigned *counts = zeros(32);
  void *arguments[] = {&counts};
  for (int k = 0; k < launched; k++) {
    cudaKernel_t kernel;
    CHECK(cudaLibraryGetKernel(&kernel, library, ("k" + std::to_string(k)).c_str()));
    CHECK(cudaLaunchKernel((void *)kernel, 1, 32, arguments, 0, 0));
  }
  expect(counts, past_the_end ? 0 : launched * steps);
}

static const std::map<std::string, std::function<void(int)>> SHAPES = {
    {"threads", [](int n) { scatter_words(n / GROUP * GROUP, n / GROUP); }},
    {"megabytes", [](int n) { scatter_words((size_t)n << 18, 64); }},
    {"launches", [](int n) {
       unsigned *counts = zeros(32);
       for (int i = 0; i < n; i++) count<<<1, 32>>>(counts);
       expect(counts, n);
     }},
    {"launches-on-streams", [](int n) { launch_on_streams(n, 4); }},
    {"streams", [](int n) { launch_on_streams(4 * n, n); }},
    {"allocations", [](int n) {
       std::vector<unsigned *> all;
       for (int i = 0; i < n; i++) all.push_back(zeros(32));
       for (auto counts : all) count<<<1, 32>>>(counts);
       expect(all.back(), 1);
       for (auto counts : all) CHECK(cudaFree(counts));
     }},
    {"graph-nodes", [](int n) {
       cudaStream_t stream;
       cudaGraph_t graph;
       cudaGraphExec_t ready;
       unsigned *counts = zeros(32);
       CHECK(cudaStreamCreate(&stream));
       CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
       for (int i = 0; i < n; i++) count<<<1, 32, 0, stream>>>(counts);
       CHECK(cudaStreamEndCapture(stream, &graph));
       CHECK(cudaGraphInstantiate(&ready, graph, 0));
       CHECK(cudaGraphLaunch(ready, stream));
       expect(counts, n);
     }},
    {"kernels-loaded", [](int n) { run_module(n, 20, 1); }},
    {"kernels-run", [](int n) { run_module(n, 20, n); }},
    {"instructions", [](int n) { run_module(1, n / 5, 1); }},
    {"faulty-launches", [](int n) {
       unsigned *counts = zeros(32);
       for (int i = 0; i < n; i++) count<<<1, 33>>>(counts);
       expect(counts, n);
     }},
    {"findings", [](int n) { run_module(n / 2, 1, n / 2, true); }},
};

int main(int argc, char **argv) {
  if (argc != 3 || !SHAPES.count(argv[1])) return fprintf(stderr, "usage: %s SHAPE N\n", argv[0]), 2;
  SHAPES.at(argv[1])(atoi(argv[2]));
  puts("ok");
}
