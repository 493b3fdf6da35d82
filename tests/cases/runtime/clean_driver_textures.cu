// The driver API's arrays and texture objects, where bytes are read as fractions unless it is told otherwise.
// variants: O3
// devices: cpu
#include "driver.h"

__global__ void sample(CUtexObject fractions, CUtexObject integers, float *out) {
  *out = tex2D<float>(fractions, 1.5f, 0.5f) + tex2D<unsigned char>(integers, 0.5f, 1.5f);
}

int main() {
  float *out;
  cudaMallocManaged(&out, 4);
  unsigned char texels[] = {0, 255, 7, 9};
  CUDA_ARRAY_DESCRIPTOR shape = {2, 2, CU_AD_FORMAT_UNSIGNED_INT8, 1};
  CUDA_RESOURCE_DESC resource = {CU_RESOURCE_TYPE_ARRAY};
  DRIVER(cuArrayCreate, &resource.res.array.hArray, &shape);
  CUDA_MEMCPY2D copy = {0, 0, CU_MEMORYTYPE_HOST, texels, 0, 0, 2, 0, 0, CU_MEMORYTYPE_ARRAY, 0, 0, resource.res.array.hArray, 0, 2, 2};
  DRIVER(cuMemcpy2D, &copy);
  CUtexObject textures[2];
  for (int flags : {0, CU_TRSF_READ_AS_INTEGER}) {
    CUDA_TEXTURE_DESC sampler = {};
    sampler.flags = flags;
    DRIVER(cuTexObjectCreate, &textures[flags], &resource, &sampler, nullptr);
  }
  sample<<<1, 1>>>(textures[0], textures[1], out);
  cudaDeviceSynchronize();
  for (auto texture : textures) DRIVER(cuTexObjectDestroy, texture);
  DRIVER(cuArrayDestroy, resource.res.array.hArray);
  puts(*out == 8 ? "ok" : "wrong");
}
