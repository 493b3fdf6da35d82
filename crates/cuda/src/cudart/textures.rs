//! Texture and surface objects. A handle is the device address of a [`Texture`].

use super::arrays::{self, FLOAT, Format, SIGNED};
use super::ready;
use crate::abi::{Address, Error, Handle, In, Out, Res, entry::fail_call, returned};
use crate::checked::tracker;
use crate::software::Objects;
use wavescope_findings::Handle as HandleKind;
use wavescope_ptx::{Edge, Texture};
use wavescope_runtime::call::Site;
use wavescope_runtime::software::{Placement, device};
use wavescope_runtime::tracker::Origin;

pub const ARRAY: u32 = 0;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;

/// The part of `cudaResourceDesc` that all versions have.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Resource {
    pub kind: u32,
    /// Or an array.
    pub address: u64,
    pub format: Format,
    /// Bytes of linear memory, and texels otherwise.
    pub width: u64,
    pub height: u64,
    pub pitch: u64,
}

/// `cudaTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Sampler {
    pub edges: [u32; 3],
    pub interpolates: u32,
    pub reads_normalized: u32,
    pub is_srgb: u32,
    pub border: [f32; 4],
    pub normalized_coordinates: u32,
    pub mipmaps: [u32; 7],
}

static OBJECTS: Objects<(Resource, Sampler)> = Objects::new(HandleKind::Texture);

impl Resource {
    /// Its format, size in texels, and bytes from row to row.
    fn layout(&self) -> Res<(Format, [u64; 3], u64)> {
        if self.kind == ARRAY {
            let array = arrays::array(self.address)?;
            return Ok((array.format, array.size(), array.size()[0] * array.format.bytes()));
        }
        if self.kind != LINEAR && self.kind != PITCHED {
            return Err(fail_call());
        }
        let (format, texel) = (self.format.checked()?, self.format.bytes());
        if self.address == 0 || !self.address.is_multiple_of(texel) {
            return Err(Error::INVALID_VALUE);
        }
        if self.kind == LINEAR {
            return Ok((format, [self.width / texel, 1, 1], 0));
        }
        let fits = self.width <= self.pitch / texel && self.pitch.is_multiple_of(32);
        fits.then_some((format, [self.width, self.height, 1], self.pitch))
            .ok_or(Error::INVALID_VALUE)
    }
}

fn texture(resource: &Resource, mut sampler: Sampler) -> Res<Texture> {
    let (format, size, pitch) = resource.layout()?;
    if resource.kind == LINEAR {
        let (edges, reads_normalized) = ([Edge::Border as u32; 3], sampler.reads_normalized);
        sampler = Sampler { edges, reads_normalized, ..Sampler::default() };
    }
    let gives_floats = format.kind == FLOAT || sampler.reads_normalized != 0;
    if sampler.interpolates != 0 && !gives_floats {
        return Err(Error::INVALID_FILTER);
    }
    let words = |[x, y, z]: [u64; 3]| -> Res<[u32; 3]> {
        let word = |value| u32::try_from(value).map_err(|_| Error::INVALID_VALUE);
        Ok([word(x)?, word(y)?, word(z)?])
    };
    // Only normalised coordinates repeat.
    let edge = |mode| match (mode, sampler.normalized_coordinates) {
        (0, 1..) => Edge::Wrap,
        (2, 1..) => Edge::Mirror,
        (3, _) => Edge::Border,
        _ => Edge::Clamp,
    };
    let is_signed = u32::from(format.kind == SIGNED);
    let border = |it: f32| if gives_floats { it.to_bits() } else { it as i64 as u32 };
    Ok(Texture {
        address: [resource.address as u32, (resource.address >> 32) as u32],
        size: words(size)?,
        stride: words([format.bytes(), pitch, pitch.saturating_mul(size[1])])?,
        edges: sampler.edges.map(edge),
        normalized_coordinates: sampler.normalized_coordinates,
        interpolates: sampler.interpolates,
        channel_bits: format.bits[0],
        is_signed,
        is_float: u32::from(format.kind == FLOAT),
        divisor: ((u32::MAX >> (32 - format.bits[0] + is_signed)) as f32).to_bits(),
        border: sampler.border.map(border),
    })
}

fn create(out: Out<Handle>, resource: Resource, sampler: Sampler) -> Res {
    ready()?;
    let bytes = texture(&resource, sampler)?.to_bytes();
    let context = returned(|context| driver!(cuCtxGetCurrent(context)))?;
    let placement = Placement::Device { track_writes: false };
    let stored =
        device().memory.allocate(placement, bytes.len() as u64, Origin::Foreign, context, 0);
    let stored = stored.ok_or(Error::OUT_OF_MEMORY)?;
    stored.region.buffer.as_ref().inspect(|buffer| buffer.write(0, &bytes));
    tracker().allocated(stored.block(Some(Site::current())), None);
    OBJECTS.all.lock().insert(stored.region.base, (resource, sampler));
    out.set(stored.region.base)
}

pub fn described(handle: Handle) -> Res<(Resource, Sampler)> {
    OBJECTS.get(handle).map(|it| *it)
}

pub fn create_texture(out: Out<Handle>, resource: Resource, sampler: Sampler, view: u64) -> Res {
    if view != 0 || sampler.is_srgb != 0 {
        return Err(fail_call());
    }
    create(out, resource, sampler)
}

pub fn create_surface(out: Out<Handle>, resource: Resource) -> Res {
    if resource.kind != ARRAY {
        return Err(Error::INVALID_VALUE);
    }
    arrays::array(resource.address)?;
    create(out, resource, Sampler::default())
}

/// Launches that were submitted before may still use it, and later ones may not.
pub fn destroy(handle: Handle) -> Res {
    if handle == 0 {
        return Ok(());
    }
    OBJECTS.remove(handle)?;
    device().scheduler.wait_for_all();
    device().memory.at(handle).inspect(|stored| tracker().retired(stored.region.id));
    device().memory.free(handle);
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaCreateTextureObject => |out, resource: In<Resource>, sampler: In<Sampler>, view| {
            create_texture(out, resource.get()?, sampler.get()?, view)
        },
        cudaCreateSurfaceObject => |out, resource: In<Resource>| create_surface(out, resource.get()?),
        cudaDestroyTextureObject | cudaDestroySurfaceObject => destroy,
        cudaGetTextureObjectResourceDesc | cudaGetSurfaceObjectResourceDesc => |out: Out<Resource>, handle| {
            out.set(described(handle)?.0)
        },
        cudaGetTextureObjectTextureDesc => |out: Out<Sampler>, handle| out.set(described(handle)?.1),
    }
}
