//! The device, errors, and the plain forms of streams and events.

use super::arrays::Format;
use super::driver_arrays::Texel;
use super::{ready, registry};
use crate::abi::numbers::PER_THREAD_LOOKUP;
use crate::abi::{self, Address, Error, Handle, In, Out, Plain, Res, Text, error_text, returned};
use crate::software::{Exported, open_event, open_memory};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

static DEFAULT_DEVICE: AtomicI32 = AtomicI32::new(0);

/// The runtime retains each primary context once.
fn primary(index: i32) -> Res<Handle> {
    static PRIMARIES: Mutex<BTreeMap<i32, Handle>> = Mutex::new(BTreeMap::new());
    driver!(cuInit(0))?;
    let mut all = PRIMARIES.lock();
    let retain = || returned(|context| driver!(cuDevicePrimaryCtxRetain(context, index)));
    let context = all.get(&index).copied().map_or_else(retain, Ok)?;
    all.insert(index, context);
    Ok(context)
}

pub fn choose(index: i32) -> Res {
    driver!(cuCtxSetCurrent(primary(index)?))
}

/// Makes the first of `indices` the device of each thread that has not chosen one.
fn set_valid_devices(indices: In<i32>, count: i32) -> Res {
    driver!(cuInit(0))?;
    let device_count: i32 = returned(|count| driver!(cuDeviceGetCount(count)))?;
    if !(0..=device_count).contains(&count) {
        return Err(Error::INVALID_VALUE);
    }
    let indices = indices.slice(count as usize)?;
    for &index in indices {
        returned::<i32>(|device| driver!(cuDeviceGet(device, index)))?;
    }
    DEFAULT_DEVICE.store(indices.first().copied().unwrap_or(0), Relaxed);
    Ok(())
}

pub fn choose_default() -> Res {
    choose(DEFAULT_DEVICE.load(Relaxed))
}

fn current() -> Res<i32> {
    ready().and_then(|()| returned(|index| driver!(cuCtxGetDevice(index))))
}

fn reset() -> Res {
    driver!(cuDevicePrimaryCtxReset_v2(current()?))?;
    registry::place_managed_variables()
}

fn error_text(text: Option<&'static CStr>) -> Plain<u64> {
    Plain(text.unwrap_or(c"unrecognized error code").as_ptr() as u64)
}

fn driver_function(name: Text, found: Out<u64>, version: i32, flags: u64, status: Out<u32>) -> Res {
    let flags = if flags == 0 && abi::per_thread() { PER_THREAD_LOOKUP } else { flags };
    driver!(cuGetProcAddress_v2(name, found, version, flags, status))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaGetLastError => || Plain(abi::last_error(true)),
        cudaPeekAtLastError => || Plain(abi::last_error(false)),
        cudaGetErrorName => |error| error_text(error_text::runtime_name(error)),
        cudaGetErrorString => |error| error_text(error_text::runtime_description(error)),
        cudaSetDevice => choose,
        cudaInitDevice => |index| primary(index).map(drop),
        cudaChooseDevice => |index: Out<i32>| index.set(0),
        cudaSetDeviceFlags => |flags: u32| driver!(cuDevicePrimaryCtxSetFlags_v2(current()?, flags)),
        cudaDeviceReset | cudaThreadExit => reset,
        cudaDeviceEnablePeerAccess => |peer| ready().and_then(|()| driver!(cuCtxEnablePeerAccess(primary(peer)?, 0))),
        cudaDeviceDisablePeerAccess => |peer| ready().and_then(|()| driver!(cuCtxDisablePeerAccess(primary(peer)?))),
        cudaIpcOpenMemHandle => |address, exported: Exported| ready().and_then(|()| open_memory(address, exported)),
        cudaIpcOpenEventHandle => |event, exported: Exported| ready().and_then(|()| open_event(event, exported)),
        cudaStreamCreate => |created: Out<Handle>| ready().and_then(|()| driver!(cuStreamCreate(created, 0))),
        cudaEventCreate => |created: Out<Handle>| ready().and_then(|()| driver!(cuEventCreate(created, 0))),
        cudaGetDriverEntryPointByVersion => driver_function,
        cudaSetValidDevices => set_valid_devices,
        cudaDeviceGetTexture1DLinearMaxWidth => |width: Out<u64>, format: In<Format>, index: i32| {
            let Texel { format, channels } = Texel::of(format.get()?.checked()?);
            ready().and_then(|()| driver!(cuDeviceGetTexture1DLinearMaxWidth(width, format, channels, index)))
        },
    }
}

/// The functions whose results depend on the runtime's own `VERSION`.
pub fn versioned_entry<const VERSION: i32>(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaRuntimeGetVersion => |version: Out<i32>| version.set(VERSION),
        cudaGetDriverEntryPoint => |name, found, flags, status| driver_function(name, found, VERSION, flags, status),
    }
}
