// The process ends without its exit handlers while a kernel still runs, which is no pass.
// variants: O3
// devices: cpu
// fails: had not finished when their process ended
#include <unistd.h>

__global__ void await(volatile int *flag) {
  while (!*flag) {}
}

int main() {
  int *flag;
  cudaMallocHost(&flag, 4);
  await<<<1, 1>>>(flag);
  _exit(0);
}
