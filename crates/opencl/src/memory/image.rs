//! Images. Kernels reach their pixels with ordinary loads and stores, through a descriptor.

use super::Memory;
use super::flags::Flags;
use super::format::Format;
use super::span;
use super::storage::Storage;
use crate::abi::{self, Handle, In, Info, Object, Out, Res};
use crate::context::Context;
use crate::device::{MAX_IMAGE_3D_SIDE, MAX_IMAGE_BUFFER, MAX_IMAGE_LAYERS, MAX_IMAGE_SIDE};
use opencl_sys::*;
use wavescope_runtime::Area;

pub struct Image {
    pub kind: cl_mem_object_type,
    pub format: Format,
    /// Pixels along each coordinate. An array's layers are its last one.
    size: [u64; 3],
    /// Bytes for a step of the second coordinate, and of the third.
    pitch: [u64; 2],
    descriptor: Storage,
}

impl Memory {
    pub fn as_image(&self) -> Res<&Image> {
        let buffer = || error!(CL_INVALID_MEM_OBJECT, "the memory object is no image");
        self.image.as_ref().ok_or_else(buffer)
    }
}

/// An area of the program's. A layer of a one-dimensional array is a row to us, and a slice to it.
fn host_area(kind: u32, shape: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Res<Area> {
    let (row_pitch, slice_pitch) = match (kind, slice_pitch) {
        (CL_MEM_OBJECT_IMAGE1D_ARRAY, 1..) => (slice_pitch, 0),
        (CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D, _) => (row_pitch, slice_pitch),
        _ => (row_pitch, 0),
    };
    span::rectangle([0; 3], shape, row_pitch, slice_pitch)
}

impl Image {
    pub fn descriptor_address(&self) -> u64 {
        self.descriptor.address()
    }

    pub fn area(&self, origin: [u64; 3], region: [u64; 3]) -> Res<Area> {
        require!(
            (0..3).all(|axis| origin[axis].saturating_add(region[axis]) <= self.size[axis]),
            CL_INVALID_VALUE,
            "the region {region:?} at {origin:?} does not fit in an image of {:?} pixels",
            self.size
        );
        let in_bytes = |[x, y, z]: [u64; 3]| [x * self.format.pixel_bytes(), y, z];
        span::rectangle(in_bytes(origin), in_bytes(region), self.pitch[0], self.pitch[1])
    }

    pub fn host_area(&self, shape: [u64; 3], row_pitch: u64, slice_pitch: u64) -> Res<Area> {
        host_area(self.kind, shape, row_pitch, slice_pitch)
    }

    /// The row and slice pitches, as the API defines them.
    pub fn reported_pitches(&self) -> [u64; 2] {
        match self.kind {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [self.pitch[0]; 2],
            CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE3D => self.pitch,
            _ => [self.pitch[0], 0],
        }
    }
}

/// The `Image` structure of the built-in functions.
fn describe(memory: &Memory, format: Format, size: [u64; 3], pitch: [u64; 2]) -> Vec<u8> {
    let long = [memory.storage.address(), memory.size(), pitch[0], pitch[1]];
    let format_words =
        [format.order, format.ty, format.channels().into(), format.channel_bytes.into()];
    let short = size.map(|side| side as u32).into_iter().chain(format_words);
    let long = long.into_iter().flat_map(u64::to_le_bytes);
    long.chain(short.flat_map(u32::to_le_bytes)).chain(format.sources).collect()
}

fn checked_size(shape: &cl_image_desc) -> Res<[u64; 3]> {
    let &cl_image_desc {
        image_width: width, image_height: height, image_array_size: layers, ..
    } = shape;
    let (size, limit) = match shape.image_type {
        CL_MEM_OBJECT_IMAGE1D => ([width, 1, 1], [MAX_IMAGE_SIDE; 3]),
        CL_MEM_OBJECT_IMAGE1D_BUFFER => ([width, 1, 1], [MAX_IMAGE_BUFFER; 3]),
        CL_MEM_OBJECT_IMAGE1D_ARRAY => ([width, layers, 1], [MAX_IMAGE_SIDE, MAX_IMAGE_LAYERS, 1]),
        CL_MEM_OBJECT_IMAGE2D => ([width, height, 1], [MAX_IMAGE_SIDE; 3]),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => {
            ([width, height, layers], [MAX_IMAGE_SIDE, MAX_IMAGE_SIDE, MAX_IMAGE_LAYERS])
        }
        CL_MEM_OBJECT_IMAGE3D => ([width, height, shape.image_depth], [MAX_IMAGE_3D_SIDE; 3]),
        other => return Err(error!(CL_INVALID_IMAGE_DESCRIPTOR, "{other:#x} is no type of image")),
    };
    require!(
        (0..3).all(|axis| (1..=limit[axis]).contains(&size[axis])),
        CL_INVALID_IMAGE_SIZE,
        "the size {size:?} is empty, or over the limits {limit:?}"
    );
    // Programs probe for mipmaps, and for 2D images that share a buffer.
    require!(shape.num_mip_levels == 0, CL_INVALID_IMAGE_DESCRIPTOR);
    require!(
        shape.buffer.is_null() || shape.image_type != CL_MEM_OBJECT_IMAGE2D,
        CL_INVALID_OPERATION
    );
    require!(shape.num_samples == 0, CL_INVALID_IMAGE_DESCRIPTOR, "`num_samples` must be zero");
    require!(
        shape.buffer.is_null() != (shape.image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER),
        CL_INVALID_IMAGE_DESCRIPTOR,
        "an image has a buffer if, and only if, it is a `CL_MEM_OBJECT_IMAGE1D_BUFFER`"
    );
    Ok(size.map(|side| side as u64))
}

pub fn create(
    context: Handle,
    properties: In<u64>,
    flag_bits: u64,
    format: In<cl_image_format>,
    shape: In<cl_image_desc>,
    host: u64,
) -> Res<Handle> {
    let (context, properties) =
        (abi::get::<Context>(context)?, super::check_properties(properties)?);
    let (flags, format) = (Flags::new(flag_bits)?, Format::new(format.at(0))?);
    let shape =
        shape.at(0).ok_or_else(|| error!(CL_INVALID_IMAGE_DESCRIPTOR, "`image_desc` is null"))?;
    let (kind, size) = (shape.image_type, checked_size(&shape)?);
    flags.check_host_pointer(host)?;

    let bytes = [size[0] * format.pixel_bytes(), size[1], size[2]];
    let [row_pitch, slice_pitch] =
        [shape.image_row_pitch, shape.image_slice_pitch].map(|it| it as u64);
    require!(
        (host != 0 || row_pitch | slice_pitch == 0)
            && (row_pitch | slice_pitch).is_multiple_of(format.pixel_bytes()),
        CL_INVALID_IMAGE_DESCRIPTOR,
        "pitches need a `host_ptr`, and must be multiples of a pixel's size"
    );
    let source = host_area(kind, bytes, row_pitch, slice_pitch).map_err(|error| {
        error!(CL_INVALID_IMAGE_DESCRIPTOR, "{}", error.rule.unwrap_or_default())
    })?;
    let layout = if flags.has(CL_MEM_USE_HOST_PTR) { source } else { Area::packed(0, bytes) };

    let mut memory = if shape.buffer.is_null() {
        Memory::new(context, flags, layout.length(), host)?
    } else {
        let buffer = Memory::get(Handle(shape.buffer as usize))?;
        context.check_same(&buffer.context, "buffer")?;
        require!(
            buffer.image.is_none() && bytes[0] <= buffer.size(),
            CL_INVALID_IMAGE_DESCRIPTOR,
            "the image needs a buffer of {} bytes",
            bytes[0]
        );
        let flags = buffer.flags.narrowed(flag_bits)?;
        Memory::part_of(buffer, flags, 0, bytes[0])?
    };
    if flags.has(CL_MEM_COPY_HOST_PTR) {
        memory.storage.initialise(Area { address: host, ..source });
    }
    let descriptor = Storage::constant(&describe(&memory, format, size, layout.pitch))?;
    memory.image = Some(Image { kind, format, size, pitch: layout.pitch, descriptor });
    memory.properties = properties;
    Ok(super::publish(memory))
}

fn create_plain(
    context: Handle,
    flags: u64,
    format: In<cl_image_format>,
    kind: u32,
    size: [usize; 3],
    pitch: [usize; 2],
    host: u64,
) -> Res<Handle> {
    let shape = cl_image_desc {
        image_type: kind,
        image_width: size[0],
        image_height: size[1],
        image_depth: size[2],
        image_array_size: 0,
        image_row_pitch: pitch[0],
        image_slice_pitch: pitch[1],
        num_mip_levels: 0,
        num_samples: 0,
        buffer: std::ptr::null_mut(),
    };
    create(context, In::NULL, flags, format, In::to(&shape), host)
}

pub fn create_2d(
    context: Handle,
    flags: u64,
    format: In<cl_image_format>,
    width: usize,
    height: usize,
    pitch: usize,
    host: u64,
) -> Res<Handle> {
    create_plain(
        context,
        flags,
        format,
        CL_MEM_OBJECT_IMAGE2D,
        [width, height, 1],
        [pitch, 0],
        host,
    )
}

pub fn create_3d(
    context: Handle,
    flags: u64,
    format: In<cl_image_format>,
    width: usize,
    height: usize,
    depth: usize,
    row_pitch: usize,
    slice_pitch: usize,
    host: u64,
) -> Res<Handle> {
    let (size, pitch) = ([width, height, depth], [row_pitch, slice_pitch]);
    create_plain(context, flags, format, CL_MEM_OBJECT_IMAGE3D, size, pitch, host)
}

pub fn info(handle: Handle, query: u32) -> Res<Info> {
    let memory = Memory::get(handle)?;
    let image = memory.as_image()?;
    let [width, second, third] = image.size;
    let (height, depth, layers) = match image.kind {
        CL_MEM_OBJECT_IMAGE1D_ARRAY => (0, 0, second),
        CL_MEM_OBJECT_IMAGE2D => (second, 0, 0),
        CL_MEM_OBJECT_IMAGE2D_ARRAY => (second, 0, third),
        CL_MEM_OBJECT_IMAGE3D => (second, third, 0),
        _ => (0, 0, 0),
    };
    Ok(match query {
        CL_IMAGE_FORMAT => Info::of(image.format.public()),
        CL_IMAGE_ELEMENT_SIZE => Info::of(image.format.pixel_bytes()),
        CL_IMAGE_ROW_PITCH => Info::of(image.reported_pitches()[0]),
        CL_IMAGE_SLICE_PITCH => Info::of(image.reported_pitches()[1]),
        CL_IMAGE_WIDTH => Info::of(width),
        CL_IMAGE_HEIGHT => Info::of(height),
        CL_IMAGE_DEPTH => Info::of(depth),
        CL_IMAGE_ARRAY_SIZE => Info::of(layers),
        CL_IMAGE_BUFFER => {
            Info::of(memory.parent.as_ref().map_or(Handle::NULL, |it| it.0.handle()))
        }
        CL_IMAGE_NUM_MIP_LEVELS | CL_IMAGE_NUM_SAMPLES => Info::of(0u32),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn supported_formats(
    context: Handle,
    flags: u64,
    kind: u32,
    room: u32,
    formats: Out<cl_image_format>,
    count: Out<u32>,
) -> Res {
    abi::get::<Context>(context)?;
    Flags::new(flags & !CL_MEM_KERNEL_READ_AND_WRITE)?;
    require!(
        (CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&kind),
        CL_INVALID_VALUE,
        "{kind:#x} is no type of image"
    );
    require!(room > 0 || formats.is_null(), CL_INVALID_VALUE, "`num_entries` is zero");
    let all: Vec<_> = Format::all().map(Format::public).collect();
    formats.set_all(&all[..all.len().min(room as usize)]);
    count.set(all.len() as u32);
    Ok(())
}
