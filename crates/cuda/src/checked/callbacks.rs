//! The program's functions that streams call, as the order that they give.

use super::graph::{self, HostParameters, Work};
use super::{streams, tracker};
use crate::abi::{Address, Callback, Forward, Handle, Res};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_runtime::tracker::Clock;

/// Those that are yet to run, by a number of their own.
static WAITING: Mutex<BTreeMap<u64, (Callback, u64, Clock)>> = Mutex::new(BTreeMap::new());

/// A callback can wake any host thread, so what it follows counts as waited for once it runs.
/// `submit` gets the data to pass to one of the two functions below.
fn call_back(
    stream: Handle,
    function: Callback,
    data: u64,
    submit: impl FnOnce(u64) -> Res,
) -> Res {
    let function = function.checked()?;
    let stream = streams::submit_to(stream)?;
    let clock = tracker().order().record(stream);
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let number = NEXT.fetch_add(1, Relaxed);
    WAITING.lock().insert(number, (function, data, clock));
    submit(number).inspect_err(|_| drop(WAITING.lock().remove(&number)))
}

fn begin_callback(number: u64) -> Option<(Callback, u64)> {
    let (function, data, clock) = WAITING.lock().remove(&number)?;
    tracker().order().host_waits(&clock);
    Some((function, data))
}

extern "C" fn run_host_function(number: u64, _: u64, _: u64) -> u64 {
    begin_callback(number).map_or(0, |(function, data)| function.call([data, 0, 0]))
}

extern "C" fn run_stream_callback(stream: u64, status: u64, number: u64) -> u64 {
    begin_callback(number).map_or(0, |(function, data)| function.call([stream, status, data]))
}

pub fn launch_host_function(stream: Handle, function: Callback, data: u64) -> Res {
    submit_host_function(stream, function, data, |function, data| {
        next!(cuLaunchHostFunc(stream, function, data))
    })
}

/// `submit` passes a function and its data to the next driver.
fn submit_host_function(
    stream: Handle,
    function: Callback,
    data: u64,
    submit: impl Fn(Callback, u64) -> Res,
) -> Res {
    let work = || Ok(Work::Host(HostParameters(function.checked()?, data)));
    graph::divert(stream, &|| submit(function, data), work).unwrap_or_else(|| {
        call_back(stream, function, data, |number| submit(Callback::new(run_host_function), number))
    })
}

fn add_callback(
    forward: Forward,
    stream: Handle,
    function: Callback,
    data: u64,
    _flags: u32,
) -> Res {
    graph::refuse_if_captured(stream)?;
    let forward = forward.with(1, Callback::new(run_stream_callback));
    call_back(stream, function, data, |number| forward.with(2, number).call())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuLaunchHostFunc => |_, stream, function, data| launch_host_function(stream, function, data),
        cuLaunchHostFunc_v2 => |forward: Forward, stream, function, data, _sync_mode: u32| {
            submit_host_function(stream, function, data, |function, data| forward.with(1, function).with(2, data).call())
        },
        cuStreamAddCallback => add_callback,
    }
}
