//! Allocations, frees, and queries about pointers.

use super::attributes::PITCH_ALIGNMENT;
use super::{context, device as devices, mapping, peers};
use crate::abi::numbers::DEVICE_MAPPED;
use crate::abi::{self, Address, Error, In, Out, Res};
use crate::requests::MemoryType;
use wavescope_findings::Device;
use wavescope_runtime::process::reporter;
use wavescope_runtime::software::{Memory, Placement, Stored, device};
use wavescope_runtime::tracker::Origin;

const HOST_FLAGS: u32 = 7;

pub fn allocate(origin: Origin, size: u64, flags: u64) -> Res<u64> {
    let config = reporter().config();
    let track_writes =
        config.device == Device::Cpu && config.checks.init || config.checks.init_copy;
    let on_host = matches!(origin, Origin::Pinned | Origin::Managed);
    let placement = if on_host { Placement::Host } else { Placement::Device { track_writes } };
    let (owner, is_plain) = (context::current()?, origin == Origin::Device);
    let stored = device().memory.allocate(placement, size, origin, owner, flags);
    let base = stored.ok_or(Error::OUT_OF_MEMORY)?.region.base;
    if is_plain && devices::count() > 1 {
        device().memory.set_rights(base, peers::rights(owner)?);
    }
    Ok(base)
}

pub fn free_bytes() -> u64 {
    let memory = &device().memory;
    memory.capacity().saturating_sub(memory.used() + mapping::physical_bytes())
}

fn allocate_some(address: Out<u64>, origin: Origin, size: u64, flags: u32) -> Res {
    address.get()?;
    match (size, &origin) {
        (0, Origin::Pinned) => context::current().and_then(|_| address.set(0)),
        (0, _) => context::current().and(Err(Error::INVALID_VALUE)),
        _ => address.set(allocate(origin, size, flags.into())?),
    }
}

fn allocate_pitched(
    address: Out<u64>,
    pitch: Out<u64>,
    width: u64,
    rows: u64,
    element: u32,
) -> Res {
    let row = width
        .checked_next_multiple_of(PITCH_ALIGNMENT.into())
        .filter(|_| [4, 8, 16].contains(&element));
    let row = row.ok_or(Error::INVALID_VALUE)?;
    pitch.set(row)?;
    allocate_some(address, Origin::Device, row.saturating_mul(rows), 0)
}

fn allocate_pinned(address: Out<u64>, size: u64, flags: u32) -> Res {
    if flags & !HOST_FLAGS != 0 {
        return Err(Error::INVALID_VALUE);
    }
    allocate_some(address, Origin::Pinned, size, flags)
}

fn allocate_managed(address: Out<u64>, size: u64, flags: u32) -> Res {
    if !(1..=2).contains(&flags) {
        return Err(Error::INVALID_VALUE);
    }
    allocate_some(address, Origin::Managed, size, flags)
}

/// The live allocation that starts at `address`, if it is of one of these origins.
pub fn starting_at(address: u64, origins: &[Origin]) -> Res<Stored> {
    let stored = device().memory.at(address).filter(|it| it.region.base == address);
    stored.filter(|it| origins.contains(&it.origin)).ok_or(Error::INVALID_VALUE)
}

fn free(address: u64, origins: &[Origin]) -> Res {
    context::current()?;
    if address == 0 {
        return Ok(());
    }
    if starting_at(address, origins)?.origin != Origin::StreamOrdered {
        context::synchronize()?;
    }
    device().memory.free(address);
    Ok(())
}

fn register(address: u64, size: u64, flags: u32) -> Res {
    let owner = context::current()?;
    let end = address.checked_add(size).filter(|_| size > 0 && !Memory::is_device_address(address));
    let range = address..end.ok_or(Error::INVALID_VALUE)?;
    let stored =
        device().memory.register(range, abi::host_buffer(address, size)?, owner, flags.into());
    let is_ours = || device().memory.at(address).is_some_and(|it| it.origin != Origin::Registered);
    stored
        .map(drop)
        .ok_or_else(|| if is_ours() { Error::INVALID_VALUE } else { Error::ALREADY_REGISTERED })
}

fn unregister(address: u64) -> Res {
    device().memory.at(address).ok_or(Error::NOT_REGISTERED)?;
    free(address, &[Origin::Registered])
}

fn on_host(address: u64) -> Res<Stored> {
    context::current()?;
    let stored = device().memory.at(address).filter(|_| !Memory::is_device_address(address));
    stored.ok_or(Error::INVALID_VALUE)
}

fn is_managed(stored: &Stored) -> bool {
    let is_shared_variable = matches!(stored.origin, Origin::Variable(_)) && stored.flags != 0;
    stored.origin == Origin::Managed || is_shared_variable
}

/// Returns the managed allocation that holds `size` bytes from `address` on.
pub fn find_managed(address: u64, size: u64) -> Res<Stored> {
    context::current()?;
    let holds = |it: &Stored| is_managed(it) && size <= it.region.base + it.region.size - address;
    device().memory.at(address).filter(holds).ok_or(Error::INVALID_VALUE)
}

fn device_of(stored: &Stored) -> i32 {
    context::device_of(stored.owner).unwrap_or(0) as i32
}

/// Writes a `CUpointer_attribute`. Memory that we do not know has only zeros.
fn pointer_attribute(value: Out<u64>, which: u32, stored: Option<&Stored>, address: u64) -> Res {
    let of = |field: &dyn Fn(&Stored) -> u64| stored.map_or(0, field);
    let narrow = |field: &dyn Fn(&Stored) -> u32| value.cast().set(stored.map_or(0, field));
    let is_pinned = |it: &Stored| matches!(it.origin, Origin::Pinned | Origin::Registered);
    match which {
        1 => value.set(of(&|it| it.owner)),
        2 => narrow(&|it| if is_pinned(it) { MemoryType::HOST.0 } else { MemoryType::DEVICE.0 }),
        3 => value.set(of(&|_| address)),
        4 => value.set(if Memory::is_device_address(address) { 0 } else { address }),
        6 | 10 | 15 => narrow(&|_| 0), // synchronous copies, IPC, RDMA
        7 | 20 => value.set(of(&|it| it.region.id.0)),
        8 => narrow(&|it| is_managed(it).into()),
        9 => value.cast().set(stored.map_or(-2, device_of)),
        11 | 19 => value.set(of(&|it| it.region.base)),
        12 | 18 => value.set(of(&|it| it.region.size)),
        13 => narrow(&|_| 1), // mapped
        14 => value.set(0),   // handle types
        16 => narrow(&|_| 3), // readable and writable
        17 => value.set(of(&|it| if it.origin == Origin::StreamOrdered { it.flags } else { 0 })),
        _ => Err(Error::INVALID_VALUE),
    }
}

fn pointer_attributes(count: u32, which: In<u32>, values: In<Out<u64>>, address: u64) -> Res {
    context::check_initialized()?;
    let stored = device().memory.at(address);
    let mut pairs = which.slice(count as usize)?.iter().zip(values.slice(count as usize)?);
    pairs.try_for_each(|(&which, &value)| pointer_attribute(value, which, stored.as_ref(), address))
}

fn address_range(base: Out<u64>, size: Out<u64>, address: u64) -> Res {
    let region = device().memory.at(address).ok_or(Error::NOT_FOUND)?.region;
    base.set_if_wanted(region.base);
    size.set_if_wanted(region.size);
    Ok(())
}

fn memory_info(free: Out<u64>, total: Out<u64>) -> Res {
    context::current()?;
    free.set_if_wanted(free_bytes());
    total.set_if_wanted(device().memory.capacity());
    Ok(())
}

pub const DEVICE_ORIGINS: [Origin; 3] = [Origin::Device, Origin::Managed, Origin::StreamOrdered];

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuMemAlloc_v2 => |address, size| allocate_some(address, Origin::Device, size, 0),
        cuMemAllocPitch_v2 => allocate_pitched,
        cuMemAllocManaged => allocate_managed,
        cuMemAllocHost_v2 => |address, size| allocate_pinned(address, size, 0),
        cuMemHostAlloc => allocate_pinned,
        cuMemFree_v2 => |address| free(address, &DEVICE_ORIGINS),
        cuMemFreeHost => |address| free(address, &[Origin::Pinned]),
        cuMemHostRegister_v2 => register,
        cuMemHostUnregister => unregister,
        cuMemHostGetDevicePointer_v2 => |mapped: Out<u64>, address| on_host(address).and_then(|_| mapped.set(address)),
        cuMemHostGetFlags => |flags: Out<u32>, address| flags.set(on_host(address)?.flags as u32 | DEVICE_MAPPED),
        cuPointerGetAttribute => |value, which, address| {
            pointer_attribute(value, which, Some(&device().memory.at(address).ok_or(Error::INVALID_VALUE)?), address)
        },
        // Its only attribute is for network cards.
        cuPointerSetAttribute => |_: u64, _: u32, address| device().memory.at(address).map(drop).ok_or(Error::INVALID_VALUE),
        cuPointerGetAttributes => pointer_attributes,
        cuMemGetAddressRange_v2 => address_range,
        cuMemGetInfo_v2 => memory_info,
    }
}
