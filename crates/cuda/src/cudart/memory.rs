//! Allocations that differ from the driver's, and queries about pointers.

use super::ready;
use crate::abi::{Address, Out, Res, returned};

/// `cudaPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pitched {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// `cudaExtent`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Extent(pub [u64; 3]);

/// The part of `cudaPointerAttributes` that all versions have.
#[repr(C)]
struct PointerAttributes {
    memory: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
}

/// Unlike the driver, the runtime answers a request for nothing with a null pointer.
fn unless_empty(address: Out<u64>, size: u64, allocate: impl FnOnce() -> Res) -> Res {
    ready()?;
    address.set(0)?;
    if size == 0 { Ok(()) } else { allocate() }
}

fn allocate_pitched(address: Out<u64>, pitch: Out<u64>, width: u64, rows: u64) -> Res {
    pitch.set(0)?;
    unless_empty(address, width.min(rows), || {
        driver!(cuMemAllocPitch_v2(address, pitch, width, rows, 4))
    })
}

fn allocate_3d(out: Out<Pitched>, Extent([width, height, depth]): Extent) -> Res {
    out.set(Pitched { width, height, ..Pitched::default() })?;
    allocate_pitched(out.cast(), out.cast().nth(1), width, height.saturating_mul(depth))
}

fn pointer_attributes(out: Out<PointerAttributes>, address: u64) -> Res {
    const MANAGED: u32 = 3;
    ready()?;
    let attribute = |which: u32| {
        returned::<u64>(|value| driver!(cuPointerGetAttributes(1, &which, &value, address)))
    };
    let memory = if attribute(8)? != 0 { MANAGED } else { attribute(2)? as u32 };
    out.set(PointerAttributes {
        memory,
        device: attribute(9)? as i32,
        on_device: attribute(3)?,
        on_host: attribute(4)?,
    })
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaMalloc => |address, size| unless_empty(address, size, || driver!(cuMemAlloc_v2(address, size))),
        cudaMallocManaged => |address, size, flags: u32| {
            unless_empty(address, size, || driver!(cuMemAllocManaged(address, size, flags)))
        },
        cudaMallocPitch => allocate_pitched,
        cudaMalloc3D => allocate_3d,
        cudaPointerGetAttributes => pointer_attributes,
    }
}
