// Texture and surface objects give the Programming Guide's values, and their memory is checked.
// -DFIXED leaves the mistakes out.
// variants: O3
// devices: cpu
#include <cmath>
#include <cstdio>
#include <cuda_fp16.h>

__global__ void sample(cudaTextureObject_t texture, float x, float y, float *out) { *out = tex2D<float>(texture, x, y); }

__global__ void others(cudaTextureObject_t bytes, cudaTextureObject_t volume, cudaTextureObject_t halves, float *out) {
  char4 texel = tex1Dfetch<char4>(bytes, 1);
  out[0] = texel.x + texel.w + tex1Dfetch<char4>(bytes, 2).y;
  out[1] = tex3D<float>(volume, 1, 1, 1.25f);
  out[2] = tex2DLayered<float2>(halves, 0.5f, 0.5f, 7).y;
}

__global__ void paint(cudaSurfaceObject_t surface, int shift, float *out) {
  surf2Dwrite(1.f, surface, 4 * (threadIdx.x + shift), 0); // BUG: out-of-bounds
  out[threadIdx.x] = surf2Dread<float>(surface, 4 * threadIdx.x, 9, cudaBoundaryModeClamp) +
                     surf2Dread<float>(surface, -4, 0, cudaBoundaryModeZero);
}

__global__ void doubled(cudaTextureObject_t texture, float *out) {
  *out = 2 * tex1Dfetch<float>(texture, 0); // BUG: uninitialized, use-after-free
}

template <class T> cudaResourceDesc array(const void *texels, cudaExtent size, unsigned flags, cudaChannelFormatDesc format = cudaCreateChannelDesc<T>()) {
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaMalloc3DArray(&resource.res.array.array, &format, size, flags);
  cudaMemcpy3DParms copy = {};
  copy.srcPtr = make_cudaPitchedPtr((void *)texels, size.width * sizeof(T), size.width, size.height);
  copy.dstArray = resource.res.array.array;
  copy.extent = {size.width, size.height, size.depth ? size.depth : 1};
  copy.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy);
  return resource;
}

template <class T> cudaResourceDesc linear(const T *texels, size_t count) {
  cudaResourceDesc resource = {cudaResourceTypeLinear};
  resource.res.linear = {nullptr, cudaCreateChannelDesc<T>(), count * sizeof(T)};
  cudaMalloc(&resource.res.linear.devPtr, count * sizeof(T));
  if (texels) cudaMemcpy(resource.res.linear.devPtr, texels, count * sizeof(T), cudaMemcpyHostToDevice);
  return resource;
}

cudaTextureObject_t create(cudaResourceDesc resource, cudaTextureDesc sampler = {}) {
  cudaTextureObject_t texture;
  cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
  return texture;
}

int main() {
  float *out, ramp[] = {1, 2, 3, 4, 10, 20, 30, 40};
  cudaMallocManaged(&out, 4 * sizeof(float));
  int failures = 0;
  auto expect = [&](int index, float wanted) {
    cudaDeviceSynchronize();
    if (!(fabsf(out[index] - wanted) < 1e-5f)) failures += printf("%g, not %g\n", out[index], wanted);
  };

  cudaResourceDesc plane = array<float>(ramp, {4, 2, 0}, cudaArraySurfaceLoadStore);
  struct { cudaTextureAddressMode edge; bool interpolates, normalized; float x, y, wanted; } samples[] = {
      {cudaAddressModeClamp, 0, 0, 2.9f, 1, 30},       {cudaAddressModeClamp, 0, 0, -3, 9, 10},
      {cudaAddressModeWrap, 0, 0, 5, 0, 4},            {cudaAddressModeWrap, 0, 1, -0.1f, 1.1f, 4},
      {cudaAddressModeWrap, 0, 1, 2.3f, -1.4f, 20},    {cudaAddressModeMirror, 0, 1, 1.3f, -0.6f, 30},
      {cudaAddressModeBorder, 0, 0, 4, 0, 7},          {cudaAddressModeClamp, 1, 0, 1.25f, 1, 9.625f},
      {cudaAddressModeWrap, 1, 1, 0, 0.25f, 2.5f},     {cudaAddressModeBorder, 1, 0, 0, 0.5f, 4},
      {cudaAddressModeClamp, 1, 0, 0.6f, 0.5f, 1 + 26 / 256.f},
  };
  for (auto it : samples) {
    cudaTextureDesc sampler = {{it.edge, it.edge}, it.interpolates ? cudaFilterModeLinear : cudaFilterModePoint};
    sampler.normalizedCoords = it.normalized, sampler.borderColor[0] = 7;
    cudaTextureObject_t texture = create(plane, sampler);
    sample<<<1, 1>>>(texture, it.x, it.y, out);
    cudaDestroyTextureObject(texture);
    expect(0, it.wanted);
  }

  char4 quads[] = {{1, 2, 3, 4}, {-5, 6, 7, -8}};
  unsigned char cube[] = {0, 0, 0, 0, 255, 255, 255, 255};
  half2 pairs[] = {{1, 2}, {3, 4.5}};
  others<<<1, 1>>>(create(linear(quads, 2)),
                   create(array<unsigned char>(cube, {2, 2, 2}, 0), {{}, cudaFilterModeLinear, cudaReadModeNormalizedFloat}),
                   create(array<half2>(pairs, {1, 1, 2}, cudaArrayLayered, cudaCreateChannelDescHalf2())), out);
  expect(0, -13), expect(1, 0.75f), expect(2, 4.5f);

  cudaSurfaceObject_t surface;
  cudaCreateSurfaceObject(&surface, &plane);
  paint<<<1, 4>>>(surface, 0, out);
  expect(2, 30);
  cudaMemcpy2DFromArray(out, 8, plane.res.array.array, 8, 0, 8, 2, cudaMemcpyDeviceToHost);
  expect(1, 1), expect(3, 40);

#ifndef FIXED
  paint<<<1, 4>>>(surface, 1, out);
  cudaMemcpy2DToArray(plane.res.array.array, 4, 0, ramp, 16, 16, 1, cudaMemcpyHostToDevice); // BUG: api
  cudaTextureObject_t unwritten = create(linear<float>(nullptr, 1));
  doubled<<<1, 1>>>(unwritten, out);
  cudaDestroyTextureObject(unwritten);
  doubled<<<1, 1>>>(unwritten, out);
#endif
  puts(failures ? "wrong" : "ok");
  return failures != 0;
}
