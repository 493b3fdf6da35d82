//! The driver API's arrays, textures and surfaces on the software device. They are the runtime's
//! objects, described in other structures.

use super::arrays::{self, FLOAT, Format, SIGNED, UNSIGNED};
use super::memory::Extent;
use super::textures::{self, ARRAY, Resource, Sampler};
use crate::abi::numbers::DEVICE_TO_DEVICE;
use crate::abi::{Address, Error, Handle, In, Out, Res, entry::fail_call, returned};

/// Each `CUarray_format`, with its channels' kind and bits.
const FORMATS: [(u32, u32, u32); 8] = [
    (0x01, UNSIGNED, 8),
    (0x02, UNSIGNED, 16),
    (0x03, UNSIGNED, 32),
    (0x08, SIGNED, 8),
    (0x09, SIGNED, 16),
    (0x0a, SIGNED, 32),
    (0x10, FLOAT, 16),
    (0x20, FLOAT, 32),
];
const READ_AS_INTEGER: u32 = 1;
const NORMALIZED_COORDINATES: u32 = 2;
const SRGB: u32 = 0x10;
const ANY_DIRECTION: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Texel {
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Array2D([u64; 2], Texel);

/// `CUDA_ARRAY3D_DESCRIPTOR`, which ends in flags.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Array3D([u64; 3], Texel, u32);

/// How `CUDA_RESOURCE_DESC` starts.
#[repr(C)]
#[derive(Clone, Copy)]
struct DriverResource {
    kind: u32,
    address: u64,
    texel: Texel,
    width: u64,
    height: u64,
    pitch: u64,
}

/// How `CUDA_TEXTURE_DESC` starts.
#[repr(C)]
#[derive(Clone, Copy)]
struct DriverSampler {
    edges: [u32; 3],
    interpolates: u32,
    flags: u32,
    mipmaps: [u32; 5],
    border: [f32; 4],
}

impl Texel {
    fn format(self) -> Res<Format> {
        let &(_, kind, bits) =
            FORMATS.iter().find(|it| it.0 == self.format).ok_or_else(fail_call)?;
        let format = Format {
            bits: [0, 1, 2, 3].map(|channel| if channel < self.channels { bits } else { 0 }),
            kind,
        };
        format.checked().ok().filter(|_| self.channels <= 4).ok_or(Error::INVALID_VALUE)
    }

    pub fn of(Format { bits, kind }: Format) -> Texel {
        let format = FORMATS.iter().find(|it| (it.1, it.2) == (kind, bits[0])).map_or(0, |it| it.0);
        Texel { format, channels: bits.iter().filter(|&&bits| bits != 0).count() as u32 }
    }
}

/// Returns the bytes in an element of either driver's array, or None if its format is not a plain one.
pub fn query_element_size(array: Handle) -> Res<Option<u64>> {
    let Array3D(_, texel, _) =
        returned(|descriptor| driver!(cuArray3DGetDescriptor_v2(descriptor, array)))?;
    let format = FORMATS.iter().find(|&&(format, ..)| format == texel.format);
    Ok(format.map(|&(.., bits)| u64::from(bits / 8 * texel.channels)))
}

fn resource(resource: In<DriverResource>) -> Res<Resource> {
    let DriverResource { kind, address, texel, width, height, pitch } = resource.get()?;
    let format = if kind == ARRAY { arrays::array(address)?.format } else { texel.format()? };
    Ok(Resource { kind, address, format, width, height, pitch })
}

fn create_texture(
    out: Out<Handle>,
    described: In<DriverResource>,
    sampler: In<DriverSampler>,
    view: u64,
) -> Res {
    let (resource, DriverSampler { edges, interpolates, flags, border, .. }) =
        (resource(described)?, sampler.get()?);
    // Integers of 32 bits are never turned into floats.
    let can_normalize = resource.format.kind != FLOAT && resource.format.bits[0] < 32;
    let sampler = Sampler {
        edges,
        interpolates,
        reads_normalized: (can_normalize && flags & READ_AS_INTEGER == 0).into(),
        is_srgb: flags & SRGB,
        border,
        normalized_coordinates: (flags & NORMALIZED_COORDINATES != 0).into(),
        ..Sampler::default()
    };
    textures::create_texture(out, resource, sampler, view)
}

fn describe_resource(out: Out<DriverResource>, handle: Handle) -> Res {
    let Resource { kind, address, format, width, height, pitch } = textures::described(handle)?.0;
    out.set(DriverResource { kind, address, texel: Texel::of(format), width, height, pitch })
}

fn describe_sampler(out: Out<DriverSampler>, handle: Handle) -> Res {
    let Sampler { edges, interpolates, border, reads_normalized, normalized_coordinates, .. } =
        textures::described(handle)?.1;
    let flags = u32::from(reads_normalized == 0) * READ_AS_INTEGER
        + normalized_coordinates * NORMALIZED_COORDINATES;
    out.set(DriverSampler { edges, interpolates, flags, mipmaps: [0; 5], border })
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuArrayCreate_v2 => |out, it: In<Array2D>| {
            let Array2D([width, height], texel) = it.get()?;
            arrays::allocate(out, texel.format()?, Extent([width, height, 0]), 0)
        },
        cuArray3DCreate_v2 => |out, it: In<Array3D>| {
            let Array3D(extent, texel, flags) = it.get()?;
            arrays::allocate(out, texel.format()?, Extent(extent), flags)
        },
        cuArrayDestroy => arrays::free,
        cuArrayGetDescriptor_v2 => |out: Out<Array2D>, handle| {
            arrays::array(handle).and_then(|it| out.set(Array2D([it.extent[0], it.extent[1]], Texel::of(it.format))))
        },
        cuArray3DGetDescriptor_v2 => |out: Out<Array3D>, handle| {
            arrays::array(handle).and_then(|it| out.set(Array3D(it.extent, Texel::of(it.format), it.flags)))
        },
        cuMemcpyHtoA_v2 | cuMemcpyDtoA_v2 => |to, at, from, bytes| arrays::to_array::<false>(to, at, 0, from, bytes, ANY_DIRECTION, 0),
        cuMemcpyAtoH_v2 | cuMemcpyAtoD_v2 => |to, from, at, bytes| arrays::from_array::<false>(to, from, at, 0, bytes, ANY_DIRECTION, 0),
        cuMemcpyHtoAAsync_v2 => |to, at, from, bytes, stream| arrays::to_array::<true>(to, at, 0, from, bytes, ANY_DIRECTION, stream),
        cuMemcpyAtoHAsync_v2 => |to, from, at, bytes, stream| arrays::from_array::<true>(to, from, at, 0, bytes, ANY_DIRECTION, stream),
        cuMemcpyAtoA_v2 => |to, to_at, from, at, bytes| arrays::between_arrays(to, to_at, 0, from, at, 0, bytes, DEVICE_TO_DEVICE),
        cuTexObjectCreate => create_texture,
        cuSurfObjectCreate => |out, it| textures::create_surface(out, resource(it)?),
        cuTexObjectDestroy | cuSurfObjectDestroy => textures::destroy,
        cuTexObjectGetResourceDesc | cuSurfObjectGetResourceDesc => describe_resource,
        cuTexObjectGetTextureDesc => describe_sampler,
    }
}
