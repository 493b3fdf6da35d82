// Images and samplers, by plain loads and stores, so that every check applies to them.

// An image argument points to one of these, which the driver fills.
typedef struct {
  global uchar *pixels;
  ulong bytes, row_pitch, slice_pitch;
  // Along each coordinate. An array's layers are its last one.
  int size[3];
  int order, type, channels, channel_bytes;
  // The channel that each component comes from. 4 stands for zero, and 5 for one.
  uchar sources[4];
} Description;

typedef const global Description *Image;

#define IMAGE(image) __builtin_astype(image, Image)
#define ADDRESSING 0xe
#define CHANNELS(c) _Pragma("nounroll") for (int c = 0; c < image->channels; c++)

// A sampler is its `CLK_` flags.
__attribute__((always_inline)) constant void *__translate_sampler_initializer(int flags) {
  return (constant void *)(ulong)flags;
}
#define FLAGS(sampler) ((uint)__builtin_astype(sampler, ulong))

HELPER int3 size_of(Image image) { return (int3)(image->size[0], image->size[1], image->size[2]); }

HELPER bool is_inside(Image image, int3 at) {
  return (uint)at.x < image->size[0] & (uint)at.y < image->size[1] & (uint)at.z < image->size[2];
}

// A pixel outside the image gets an address past its end, even if another row lies there.
HELPER global uchar *address(Image image, int3 at) {
  ulong offset = (ulong)at.x * (image->channels * image->channel_bytes) + at.y * image->row_pitch + at.z * image->slice_pitch;
  return image->pixels + (is_inside(image, at) || offset >= image->bytes ? offset : image->bytes);
}

// The largest value of a channel without its sign, if it has one.
HELPER uint largest(Image image) {
  bool is_signed = image->type <= CLK_SNORM_INT16 || image->type >= CLK_SIGNED_INT8 && image->type <= CLK_SIGNED_INT32;
  return ~0u >> (32 - 8 * image->channel_bytes + is_signed);
}

// The bits of an integer or of a float, whichever the format is read as.
HELPER uint decode(Image image, uint bits) {
  int unused = 32 - 8 * image->channel_bytes, extended = (int)(bits << unused) >> unused;
  switch (image->type) {
  case CLK_SNORM_INT8: case CLK_SNORM_INT16: return as_uint(fmax((float)extended / largest(image), -1.0f));
  case CLK_UNORM_INT8: case CLK_UNORM_INT16: return as_uint((float)bits / largest(image));
  case CLK_SIGNED_INT8: case CLK_SIGNED_INT16: return extended;
  case CLK_HALF_FLOAT: return as_uint((float)as_half((ushort)bits));
  default: return bits;
  }
}

HELPER uint encode(Image image, uint bits) {
  int most = largest(image);
  float value = as_float(bits), scaled = isnan(value) ? 0 : rint(value * most);
  switch (image->type) {
  case CLK_SNORM_INT8: case CLK_SNORM_INT16: return (int)clamp(scaled, -1.0f - most, (float)most);
  case CLK_UNORM_INT8: case CLK_UNORM_INT16: return (int)clamp(scaled, 0.0f, (float)most);
  case CLK_SIGNED_INT8: case CLK_SIGNED_INT16: return clamp((int)bits, -1 - most, most);
  case CLK_UNSIGNED_INT8: case CLK_UNSIGNED_INT16: return min(bits, (uint)most);
  case CLK_HALF_FLOAT: return as_ushort((half)value);
  default: return bits;
  }
}

HELPER uint4 sources(Image image) {
  return (uint4)(image->sources[0], image->sources[1], image->sources[2], image->sources[3]);
}

// With `has_border`, pixels outside the image have the border colour. Without, they are a fault.
HELPER uint4 load(Image image, int3 at, bool has_border) {
  bool is_integer = image->type >= CLK_SIGNED_INT8 && image->type <= CLK_UNSIGNED_INT32;
  uint4 colour = sources(image) == 5 ? (uint4)(is_integer ? 1 : as_uint(1.0f)) : 0;
  if (has_border && !is_inside(image, at)) return colour;
  global uchar *pixel = address(image, at);
  CHANNELS(c) {
    uint bits = image->channel_bytes == 1 ? pixel[c]
              : image->channel_bytes == 2 ? ((global ushort *)pixel)[c] : ((global uint *)pixel)[c];
    colour = sources(image) == c ? (uint4)decode(image, bits) : colour;
  }
  return colour;
}

HELPER void store(Image image, int3 at, uint4 colour) {
  global uchar *pixel = address(image, at);
  uint4 from = sources(image);
  CHANNELS(c) {
    uint bits = encode(image, from.x == c ? colour.x : from.y == c ? colour.y : from.z == c ? colour.z : colour.w);
    if (image->channel_bytes == 1) pixel[c] = bits;
    else if (image->channel_bytes == 2) ((global ushort *)pixel)[c] = bits;
    else ((global uint *)pixel)[c] = bits;
  }
}

// A coordinate in pixels.
HELPER float scale(uint flags, float at, int size) {
  if (!(flags & CLK_NORMALIZED_COORDS_TRUE)) return at;
  if ((flags & ADDRESSING) == CLK_ADDRESS_REPEAT) at -= floor(at);
  if ((flags & ADDRESSING) == CLK_ADDRESS_MIRRORED_REPEAT) at = fabs(at - 2 * rint(at / 2));
  return at * size;
}

HELPER int confine(uint flags, int at, int size) {
  switch (flags & ADDRESSING) {
  case CLK_ADDRESS_NONE: case CLK_ADDRESS_CLAMP: return at;
  case CLK_ADDRESS_REPEAT: return (at % size + size) % size;
  default: return clamp(at, 0, size - 1);
  }
}

// The first `axes` coordinates follow the sampler, and the next picks a layer.
HELPER uint4 nearest(Image image, uint flags, int3 at, int axes) {
  int3 size = size_of(image);
  _Pragma("unroll") for (int i = 0; i < 3; i++)
    at[i] = i < axes ? confine(flags, at[i], size[i]) : clamp(at[i], 0, size[i] - 1);
  return load(image, at, (flags & ADDRESSING) == CLK_ADDRESS_CLAMP);
}

HELPER uint4 sample(Image image, uint flags, int3 at, int axes) { return nearest(image, flags, at, axes); }

HELPER uint4 sample(Image image, uint flags, float3 at, int axes) {
  bool is_linear = flags & CLK_FILTER_LINEAR;
  int3 size = size_of(image), first;
  float3 beyond = 0;
  _Pragma("unroll") for (int i = 0; i < 3; i++) {
    float place = i < axes ? scale(flags, at[i], size[i]) - (is_linear ? 0.5f : 0) : rint(at[i]);
    first[i] = (int)clamp(floor(place), -0x1p30f, 0x1p30f);
    beyond[i] = place - floor(place);
  }
  if (!is_linear) return nearest(image, flags, first, axes);
  // Coordinates within the image reach half a pixel past its edge.
  if ((flags & ADDRESSING) == CLK_ADDRESS_NONE) flags |= CLK_ADDRESS_CLAMP_TO_EDGE;
  float4 sum = 0;
  _Pragma("nounroll") for (int corner = 0; corner < 1 << axes; corner++) {
    int3 step = (int3)(corner, corner >> 1, corner >> 2) & 1;
    float3 weights = step != 0 ? beyond : 1 - beyond;
    float weight = weights.x * weights.y * weights.z;
    if (weight != 0) sum += weight * as_float4(nearest(image, flags, first + step, axes));
  }
  return as_uint4(sum);
}

#define WIDEN(TYPE) \
  HELPER TYPE##3 widen(TYPE at) { return (TYPE##3)(at, 0, 0); } \
  HELPER TYPE##3 widen(TYPE##2 at) { return (TYPE##3)(at, 0); } \
  HELPER TYPE##3 widen(TYPE##4 at) { return at.xyz; }
WIDEN(int)
WIDEN(float)

#define FROM_HALVES(colour) as_uint4(__builtin_convertvector(colour, float4))
#define TO_HALVES(bits) __builtin_convertvector(as_float4(bits), half4)
#define FOR_COLOURS(M, ...) \
  M(f, float4, as_float4, as_uint4, __VA_ARGS__) M(i, int4, as_int4, as_uint4, __VA_ARGS__) \
  M(ui, uint4, as_uint4, as_uint4, __VA_ARGS__) M(h, half4, TO_HALVES, FROM_HALVES, __VA_ARGS__)

#define READ(SUFFIX, COLOUR, FROM_BITS, TO_BITS, TYPE, AT) \
  BUILTIN COLOUR read_image##SUFFIX(TYPE image, AT at) { return FROM_BITS(load(IMAGE(image), widen(at), false)); }
#define WRITE(SUFFIX, COLOUR, FROM_BITS, TO_BITS, TYPE, AT) \
  BUILTIN void write_image##SUFFIX(TYPE image, AT at, COLOUR colour) { store(IMAGE(image), widen(at), TO_BITS(colour)); }
#define SAMPLE(SUFFIX, COLOUR, FROM_BITS, TO_BITS, TYPE, AT, AXES) \
  BUILTIN COLOUR read_image##SUFFIX(read_only TYPE image, sampler_t sampler, AT at) { \
    return FROM_BITS(sample(IMAGE(image), FLAGS(sampler), widen(at), AXES)); \
  }

#define QUERY(TYPE, RESULT, NAME, ...) \
  BUILTIN RESULT NAME(read_only TYPE it) { Image image = IMAGE(it); return __VA_ARGS__; } \
  BUILTIN RESULT NAME(write_only TYPE it) { Image image = IMAGE(it); return __VA_ARGS__; } \
  BUILTIN RESULT NAME(read_write TYPE it) { Image image = IMAGE(it); return __VA_ARGS__; }

// Its coordinates are vectors of `N`.
#define UNSAMPLED(TYPE, N) \
  FOR_COLOURS(READ, read_only TYPE, int##N) FOR_COLOURS(READ, read_write TYPE, int##N) \
  FOR_COLOURS(WRITE, write_only TYPE, int##N) FOR_COLOURS(WRITE, read_write TYPE, int##N) \
  QUERY(TYPE, int, get_image_width, image->size[0]) \
  QUERY(TYPE, int, get_image_channel_order, image->order) \
  QUERY(TYPE, int, get_image_channel_data_type, image->type)
#define SAMPLED(TYPE, N, AXES) \
  UNSAMPLED(TYPE, N) FOR_COLOURS(SAMPLE, TYPE, int##N, AXES) FOR_COLOURS(SAMPLE, TYPE, float##N, AXES)

UNSAMPLED(image1d_buffer_t, )
SAMPLED(image1d_t, , 1)
SAMPLED(image1d_array_t, 2, 1)
SAMPLED(image2d_t, 2, 2)
SAMPLED(image2d_array_t, 4, 2)
SAMPLED(image3d_t, 4, 3)

QUERY(image1d_array_t, size_t, get_image_array_size, image->size[1])
QUERY(image2d_t, int, get_image_height, image->size[1])
QUERY(image2d_t, int2, get_image_dim, size_of(image).xy)
QUERY(image2d_array_t, int, get_image_height, image->size[1])
QUERY(image2d_array_t, int2, get_image_dim, size_of(image).xy)
QUERY(image2d_array_t, size_t, get_image_array_size, image->size[2])
QUERY(image3d_t, int, get_image_height, image->size[1])
QUERY(image3d_t, int, get_image_depth, image->size[2])
QUERY(image3d_t, int4, get_image_dim, (int4)(size_of(image), 0))
