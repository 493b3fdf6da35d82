//! Versions, contexts, streams and events, where they differ from CUDA's.

use crate::{LIBRARY, major_version};
use wavescope_cuda::abi::numbers::PER_THREAD_LOOKUP;
use wavescope_cuda::abi::{
    Address, Error, Handle, In, Out, Plain, Res, Text, entry::fail_call, per_thread, returned,
};
use wavescope_cuda::entries;
use wavescope_cuda::guest::ready;

/// The rest only choose the scope of an event's fence.
const CUDA_EVENT_FLAGS: u32 = 0x1fff_ffff;

fn version(out: Out<u32>) -> Res {
    let minor = match major_version() {
        5 => 7,
        6 => 4,
        _ => 1,
    };
    out.set(major_version() * 10_000_000 + minor * 100_000)
}

fn look_up(name: Text, found: Out<Address>, version: u32, flags: u64, status: Out<u32>) -> Res {
    let name = name.string()?;
    let revised = (version >= 600).then(|| format!("{name}R0600"));
    let own = (flags == PER_THREAD_LOOKUP || per_thread()).then(|| format!("{name}_spt"));
    let mut symbols = revised.into_iter().chain(own).chain([name]);
    let address = symbols.find_map(|symbol| LIBRARY.get()?.exports.get(&symbol).copied());
    status.set_if_wanted(address.is_none().into());
    found.set(address.unwrap_or(0))?;
    address.map(drop).ok_or(Error::INVALID_VALUE)
}

/// HIP has one context for each device, which never ends.
fn create_context(context: Out<Handle>, _flags: u32, device: i32) -> Res {
    ready()?;
    cuda!(cuDevicePrimaryCtxRetain(context, device))?;
    cuda!(cuCtxPushCurrent(context.get()?))
}

fn destroy_context(context: Handle) -> Res {
    ready()?;
    returned::<u64>(|id| cuda!(cuCtxGetId(context, id)))?;
    let is_current = returned::<Handle>(|current| cuda!(cuCtxGetCurrent(current)))? == context;
    if is_current { cuda!(cuCtxPopCurrent(0u64)) } else { Ok(()) }
}

pub fn check(device: i32) -> Res {
    ready().and_then(|()| returned::<i32>(|handle| cuda!(cuDeviceGet(handle, device)))).map(drop)
}

fn stream_device(stream: Handle) -> Plain<i32> {
    Plain(returned(|device| cuda!(cudaStreamGetDevice(stream, device))).unwrap_or(-1))
}

/// CUDA's wait has no mask.
fn wait_for_value<const BYTES: u32>(
    stream: Handle,
    address: u64,
    value: u64,
    flags: u32,
    mask: u64,
) -> Res {
    ready()?;
    match BYTES {
        4 if mask as u32 == u32::MAX => cuda!(cuStreamWaitValue32(stream, address, value, flags)),
        8 if mask == u64::MAX => cuda!(cuStreamWaitValue64(stream, address, value, flags)),
        _ => Err(fail_call()),
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        hipDriverGetVersion | hipRuntimeGetVersion => version,
        hipGetProcAddress => look_up,
        hipCtxCreate => create_context,
        hipCtxDestroy => destroy_context,
        hipDevicePrimaryCtxRelease | hipDevicePrimaryCtxReset => check,
        hipSetValidDevices => |devices: In<i32>, count: u32| devices.slice(count as usize)?.iter().try_for_each(|&it| check(it)),
        // CUDA's attributes start at one.
        hipDeviceGetP2PAttribute => |value: u64, which: u32, from: i32, to: i32| {
            cuda!(cudaDeviceGetP2PAttribute(value, which.wrapping_add(1), from, to))
        },
        hipGetStreamDeviceId => stream_device,
        // The mask only keeps work off some compute units.
        hipExtStreamCreateWithCUMask => |created: u64| cuda!(cudaStreamCreate(created)),
        hipStreamWaitValue32 => wait_for_value::<4>,
        hipStreamWaitValue64 => wait_for_value::<8>,
        hipEventCreateWithFlags => |created: u64, flags: u32| cuda!(cudaEventCreateWithFlags(created, flags & CUDA_EVENT_FLAGS)),
    }
}
