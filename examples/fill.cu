// fill.ptx is built from this file by scripts/build-example.

extern "C" __global__ void fill(int *image, int pitch) {
  image[blockIdx.x * pitch + threadIdx.x] = 7;
}
