//! Contexts, which take their allocations and streams along when they end.

use super::kernels::checker;
use super::{graph, memory, streams, timeline};
use crate::abi::{Address, Forward, Handle, Out, Res, returned};
use parking_lot::Mutex;
use std::collections::BTreeMap;

/// Each device's primary context.
static PRIMARY: Mutex<BTreeMap<i32, Handle>> = Mutex::new(BTreeMap::new());

/// Zero if there is none.
pub fn current() -> Res<Handle> {
    returned(|context| next!(cuCtxGetCurrent(context)))
}

/// That of the current context.
pub fn device() -> Res<i32> {
    returned(|device| next!(cuCtxGetDevice(device)))
}

/// A `CUdevice_attribute`.
pub fn device_attribute(device: i32, which: u32) -> Res<u32> {
    returned(|value| next!(cuDeviceGetAttribute(value, which, device)))
}

/// A device's compute capability, such as 90.
pub fn capability(device: i32) -> Res<u32> {
    const MAJOR: u32 = 75;
    const MINOR: u32 = 76;
    Ok(10 * device_attribute(device, MAJOR)? + device_attribute(device, MINOR)?)
}

/// Runs `work` with another context current.
pub fn within(context: Handle, work: impl FnOnce() -> Res) -> Res {
    next!(cuCtxPushCurrent_v2(context))?;
    let result = work();
    returned::<Handle>(|popped| next!(cuCtxPopCurrent_v2(popped))).and(result)
}

fn initialize(forward: Forward, _flags: u32) -> Res {
    forward.call().inspect(|()| super::started())
}

/// Zero stands for the current context.
fn synchronize(forward: Forward, context: Handle) -> Res {
    graph::refuse_while_capturing()?;
    let result = forward.call();
    streams::host_waited_for_context(if context == 0 { current()? } else { context });
    result
}

fn ended(context: Handle) {
    streams::context_ended(context);
    memory::owner_ended(context);
    checker().context_ended(context);
}

fn destroy(forward: Forward, context: Handle) -> Res {
    checker().context_may_end(context, true);
    timeline::settle(Some(context));
    forward.call().inspect(|()| ended(context))
}

fn retain_primary(forward: Forward, context: Out<Handle>, device: i32) -> Res {
    forward.call()?;
    PRIMARY.lock().insert(device, context.get()?);
    Ok(())
}

/// Releases or resets it.
fn end_primary<const RESET: bool>(forward: Forward, device: i32) -> Res {
    let Some(context) = PRIMARY.lock().get(&device).copied() else { return forward.call() };
    checker().context_may_end(context, RESET);
    timeline::settle(Some(context));
    forward.call()?;
    let is_active = returned::<i32>(|active| {
        returned::<u32>(|flags| next!(cuDevicePrimaryCtxGetState(device, flags, active))).map(drop)
    });
    if RESET || is_active == Ok(0) {
        ended(context);
    }
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuInit => initialize,
        cuCtxSynchronize => |forward| synchronize(forward, 0),
        cuCtxSynchronize_v2 => synchronize,
        cuCtxDestroy | cuCtxDestroy_v2 => destroy,
        cuDevicePrimaryCtxRetain => retain_primary,
        cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2 => end_primary::<false>,
        cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2 => end_primary::<true>,
    }
}
