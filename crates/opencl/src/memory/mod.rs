//! Memory objects: buffers, sub-buffers and images.
//!
//! Each has device addresses of its own, so a sub-buffer has its own bounds and access rights. The
//! tracker is told of every use as one of the *root*, the object that owns the bytes.

mod flags;
mod format;
pub mod image;
pub mod mapping;
pub mod span;
mod storage;
pub mod transfer;

pub use storage::Record;

use crate::abi::{self, Callback, Handle, Identity, In, Info, Object, Res};
use crate::context::{Context, Destructors};
use crate::{device, tracker};
use flags::Flags;
use image::Image;
use opencl_sys::*;
use std::sync::Arc;
use storage::Storage;
use wavescope_findings::HostProblem;
use wavescope_runtime::Area;
use wavescope_runtime::call::Site;

pub struct Memory {
    identity: Identity,
    pub context: Arc<Context>,
    flags: Flags,
    /// Zero unless the bytes are the program's own.
    host_pointer: u64,
    properties: Vec<u64>,
    pub storage: Storage,
    pub image: Option<Image>,
    mappings: mapping::Mappings,
    destructors: Destructors,
    /// The buffer that holds its bytes, and where they start there.
    parent: Option<(Arc<Memory>, u64)>,
}

object!(Memory, "memory object", CL_INVALID_MEM_OBJECT);

impl Memory {
    fn new(context: Arc<Context>, flags: Flags, size: u64, host: u64) -> Res<Memory> {
        let host_pointer = if flags.has(CL_MEM_USE_HOST_PTR) { host } else { 0 };
        Ok(Memory::with(
            context,
            flags,
            host_pointer,
            Storage::new(flags, size, host_pointer)?,
            None,
        ))
    }

    fn part_of(parent: Arc<Memory>, flags: Flags, start: u64, size: u64) -> Res<Memory> {
        let storage = parent.storage.view(flags, start..start + size)?;
        let host_pointer = if parent.host_pointer == 0 { 0 } else { parent.host_pointer + start };
        Ok(Memory::with(
            parent.context.clone(),
            flags,
            host_pointer,
            storage,
            Some((parent, start)),
        ))
    }

    fn with(
        context: Arc<Context>,
        flags: Flags,
        host_pointer: u64,
        storage: Storage,
        parent: Option<(Arc<Memory>, u64)>,
    ) -> Memory {
        let (identity, properties, image, mappings, destructors) = Default::default();
        Memory {
            identity,
            context,
            flags,
            host_pointer,
            properties,
            storage,
            image,
            mappings,
            destructors,
            parent,
        }
    }

    /// The object behind a handle that the program still holds.
    pub fn get(handle: Handle) -> Res<Arc<Memory>> {
        let Some(record) = storage::released(handle) else { return abi::get(handle) };
        if tracker().checks().memory {
            tracker().report(Site::current(), HostProblem::Released(record.describe()));
        }
        Err(Memory::INVALID)
    }

    /// The root, and where this object starts in it.
    pub fn root(self: &Arc<Self>) -> (&Arc<Memory>, u64) {
        let Some((parent, start)) = &self.parent else { return (self, 0) };
        let (root, before) = parent.root();
        (root, before + start)
    }

    pub fn size(&self) -> u64 {
        self.storage.record.block.size
    }

    /// What a kernel is given for it.
    pub fn kernel_address(&self) -> u64 {
        self.image.as_ref().map_or(self.storage.address(), Image::descriptor_address)
    }
}

fn check_properties(properties: In<u64>) -> Res<Vec<u64>> {
    let properties = properties.properties();
    require!(properties.len() <= 1, CL_INVALID_PROPERTY);
    Ok(properties)
}

pub fn create(
    context: Handle,
    properties: In<u64>,
    flags: u64,
    size: u64,
    host: u64,
) -> Res<Handle> {
    let (context, properties) = (abi::get(context)?, check_properties(properties)?);
    let flags = Flags::new(flags)?;
    require!(size > 0, CL_INVALID_BUFFER_SIZE, "`size` is zero");
    require!(size <= device::global_memory(), CL_INVALID_BUFFER_SIZE);
    flags.check_host_pointer(host)?;
    let mut memory = Memory::new(context, flags, size, host)?;
    memory.properties = properties;
    if flags.has(CL_MEM_COPY_HOST_PTR) {
        memory.storage.initialise(Area::linear(host, size));
    }
    Ok(publish(memory))
}

fn publish(memory: Memory) -> Handle {
    let handle = abi::publish(memory);
    storage::note_alive(handle);
    handle
}

pub fn create_part(
    buffer: Handle,
    flags: u64,
    kind: u32,
    region: In<cl_buffer_region>,
) -> Res<Handle> {
    let parent = Memory::get(buffer)?;
    require!(
        parent.image.is_none() && parent.parent.is_none(),
        CL_INVALID_MEM_OBJECT,
        "only a whole buffer has sub-buffers"
    );
    let flags = parent.flags.narrowed(flags)?;
    require!(
        kind == CL_BUFFER_CREATE_TYPE_REGION,
        CL_INVALID_VALUE,
        "{kind:#x} is no kind of region"
    );
    let region = region.required("buffer_create_info")?;
    let (start, size, whole) = (region.origin as u64, region.size as u64, parent.size());
    require!(size > 0, CL_INVALID_BUFFER_SIZE, "the region is empty");
    require!(
        start.saturating_add(size) <= whole,
        CL_INVALID_VALUE,
        "{size} bytes from byte {start} on do not fit in a buffer of {whole}"
    );
    require!(
        start.is_multiple_of(device::ALIGNMENT),
        CL_MISALIGNED_SUB_BUFFER_OFFSET,
        "the origin {start} is no multiple of {} bytes, `CL_DEVICE_MEM_BASE_ADDR_ALIGN`",
        device::ALIGNMENT
    );
    Memory::part_of(parent, flags, start, size).map(publish)
}

/// A sub-buffer's parent may be retained again after its last release.
pub fn retain(handle: Handle) -> Res {
    let memory = abi::get::<Memory>(handle).or_else(|_| Memory::get(handle))?;
    memory.storage.record.note_alive(handle);
    abi::retain::<Memory>(handle)
}

pub fn release(handle: Handle) -> Res {
    if let Some(record) = storage::released(handle) {
        if tracker().checks().memory {
            let (address, allocation) = (record.block.base, Some(record.describe()));
            tracker().report(Site::current(), HostProblem::InvalidFree { address, allocation });
        }
        return Err(Memory::INVALID);
    }
    let memory = abi::get::<Memory>(handle)?;
    abi::release::<Memory>(handle)?;
    if memory.identity.references() == 0 {
        memory.storage.record.note_released(handle);
    }
    Ok(())
}

pub fn info(handle: Handle, query: u32) -> Res<Info> {
    let memory = abi::get::<Memory>(handle).or_else(|_| Memory::get(handle))?;
    let parent = memory.parent.as_ref();
    Ok(match query {
        CL_MEM_TYPE => Info::of(memory.image.as_ref().map_or(CL_MEM_OBJECT_BUFFER, |it| it.kind)),
        CL_MEM_FLAGS => Info::of(memory.flags),
        CL_MEM_SIZE => Info::of(memory.size()),
        CL_MEM_HOST_PTR => Info::of(memory.host_pointer),
        CL_MEM_MAP_COUNT => Info::of(mapping::count(&memory)),
        CL_MEM_REFERENCE_COUNT => Info::of(memory.identity.references()),
        CL_MEM_CONTEXT => Info::of(memory.context.handle()),
        CL_MEM_ASSOCIATED_MEMOBJECT => Info::of(parent.map_or(Handle::NULL, |(it, _)| it.handle())),
        CL_MEM_OFFSET => Info::of(parent.map_or(0, |&(_, start)| start)),
        CL_MEM_USES_SVM_POINTER => Info::flag(false),
        CL_MEM_PROPERTIES => Info::list(&memory.properties),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn on_destruction(handle: Handle, notify: Callback, data: usize) -> Res {
    Memory::get(handle)?.destructors.add(handle, notify, data)
}
