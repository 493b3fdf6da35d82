#include <cstdio>
#include <cstdlib>
#include <unistd.h>

thread_local int thread_value = 7;

__global__ void run_empty_kernel() {}

void report_state() {
  const char *value = getenv("PROBE");
  printf("PROBE=%s in %s\n", value ? value : "(unset)", getcwd(nullptr, 0));
}

int main() {
  run_empty_kernel<<<1, 1>>>();
  cudaDeviceSynchronize();
  report_state();
  return thread_value != 7;
}
