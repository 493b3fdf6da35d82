// Cube maps and tex2Dgather.
// variants: O3
// devices: cpu
#include <cstdio>

constexpr int SIDE = 4;

__global__ void sample(cudaTextureObject_t cube, cudaTextureObject_t plane, float *out) {
  float3 directions[] = {{1, .3f, -.8f}, {-2, .6f, -1.6f}, {.3f, 1, -.8f}, {.3f, -1, -.8f}, {.3f, -.8f, 1}, {.3f, -.8f, -1}};
  for (int face = 0; face < 6; face++) out[face] = texCubemap<float>(cube, directions[face].x, directions[face].y, directions[face].z);
  float4 corners = tex2Dgather<float4>(plane, 2.1f, 0.9f, 0);
  out[6] = corners.x, out[7] = corners.y, out[8] = corners.z, out[9] = corners.w;
}

cudaTextureObject_t texture(int faces, unsigned flags) {
  float texels[6 * SIDE * SIDE];
  for (int i = 0; i < 6 * SIDE * SIDE; i++) texels[i] = 100 * (i / SIDE / SIDE) + 10 * (i / SIDE % SIDE) + i % SIDE;
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaMemcpy3DParms copy = {};
  cudaMalloc3DArray(&copy.dstArray, &format, make_cudaExtent(SIDE, SIDE, faces), flags);
  copy.srcPtr = make_cudaPitchedPtr(texels, SIDE * sizeof(float), SIDE, SIDE);
  copy.extent = make_cudaExtent(SIDE, SIDE, faces ? faces : 1);
  copy.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy);
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = copy.dstArray;
  cudaTextureDesc sampler = {};
  sampler.normalizedCoords = faces != 0;
  cudaTextureObject_t object;
  cudaCreateTextureObject(&object, &resource, &sampler, nullptr);
  return object;
}

int main() {
  float *out, wanted[] = {13, 110, 202, 332, 432, 531, 11, 12, 2, 1};
  cudaMallocManaged(&out, sizeof wanted);
  sample<<<1, 1>>>(texture(6, cudaArrayCubemap), texture(0, cudaArrayTextureGather), out);
  cudaDeviceSynchronize();
  for (int i = 0; i < 10; i++)
    if (out[i] != wanted[i]) return printf("%d: %g, not %g\n", i, out[i], wanted[i]);
  puts("ok");
}
