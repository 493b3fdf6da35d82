//! What compiled code registers, and the launches and queries that CUDA has no twin for.

use crate::code::MANAGED_SUFFIX;
use crate::target;
use std::ffi::CString;
use wavescope_cuda::abi::numbers::function::*;
use wavescope_cuda::abi::{
    Address, Dim3, Error, Handle, Out, Plain, Res, Text, entry::fail_call, returned,
};
use wavescope_cuda::entries;
use wavescope_cuda::guest::{launch, ready, registry};

/// `hipFuncAttributes`.
#[repr(C)]
struct FunctionAttributes {
    binary_version: u32,
    cache_mode: u32,
    /// Constant and local bytes.
    sizes: [u64; 2],
    max_dynamic_shared: u32,
    max_lanes: u32,
    registers: u32,
    carveout: u32,
    ptx_version: u32,
    static_shared: u64,
}

fn register_binary(wrapper: u64) -> Plain<u64> {
    let Plain(handle) = registry::register_binary(wrapper);
    target::registered(handle, wrapper);
    Plain(handle)
}

fn unregister_binary(handle: u64) -> Plain<()> {
    target::unregistered(handle);
    registry::unregister_binary(handle)
}

/// Host code uses the variable with no call first, so its module is loaded at once.
fn register_managed(handle: u64, pointer: u64, _initial: u64, name: Text) -> Plain<()> {
    let storage = name.string().ok().and_then(|name| CString::new(name + MANAGED_SUFFIX).ok());
    if let Some(storage) = storage {
        registry::register_managed(handle, pointer, 0, storage.into_raw() as u64);
        registry::initialize_binary(handle);
    }
    Plain(())
}

/// Records the events that are not null around a launch.
fn between([start, stop]: [Handle; 2], stream: Handle, launch: impl FnOnce() -> Res) -> Res {
    let record = |event| if event == 0 { Ok(()) } else { cuda!(cudaEventRecord(event, stream)) };
    ready().and_then(|()| record(start)).and_then(|()| launch()).and_then(|()| record(stop))
}

#[allow(clippy::too_many_arguments)]
fn launch_timed(
    function: u64,
    Dim3([a, b, c]): Dim3,
    Dim3([x, y, z]): Dim3,
    arguments: u64,
    shared: u64,
    stream: Handle,
    start: Handle,
    stop: Handle,
) -> Res {
    let shared = u32::try_from(shared).unwrap_or(u32::MAX);
    between([start, stop], stream, || {
        cuda!(cuLaunchKernel(
            registry::kernel(function)?,
            a,
            b,
            c,
            x,
            y,
            z,
            shared,
            stream,
            arguments,
            0u64
        ))
    })
}

/// Unlike CUDA's, it takes the size of shared memory in 32 bits.
fn launch_cooperative(
    function: u64,
    Dim3([a, b, c]): Dim3,
    Dim3([x, y, z]): Dim3,
    arguments: u64,
    shared: u32,
    stream: Handle,
) -> Res {
    cuda!(cuLaunchCooperativeKernel(
        registry::kernel(function)?,
        a,
        b,
        c,
        x,
        y,
        z,
        shared,
        stream,
        arguments
    ))
}

/// Its grid counts threads. Groups that it cuts short are not supported.
#[allow(clippy::too_many_arguments)]
fn launch_threads(
    function: Handle,
    a: u32,
    b: u32,
    c: u32,
    x: u32,
    y: u32,
    z: u32,
    shared: u64,
    stream: Handle,
    each: u64,
    extra: u64,
    start: Handle,
    stop: Handle,
) -> Res {
    let split = |threads: u32, group: u32| match group.min(threads) {
        0 => Ok((0, 0)),
        group if threads.is_multiple_of(group) => Ok((threads / group, group)),
        _ => Err(fail_call()),
    };
    let ((a, x), (b, y), (c, z)) = (split(a, x)?, split(b, y)?, split(c, z)?);
    let shared = u32::try_from(shared).unwrap_or(u32::MAX);
    between([start, stop], stream, || {
        cuda!(cuLaunchKernel(function, a, b, c, x, y, z, shared, stream, each, extra))
    })
}

fn attributes(out: Out<FunctionAttributes>, function: u64) -> Res {
    let kernel = registry::kernel(function)?;
    let attribute =
        |which: u32| returned::<u32>(|value| cuda!(cuFuncGetAttribute(value, which, kernel)));
    out.set(FunctionAttributes {
        binary_version: target::profile().capability,
        cache_mode: attribute(CACHE_MODE)?,
        sizes: [attribute(CONSTANT_BYTES)?, attribute(LOCAL_BYTES)?].map(u64::from),
        max_dynamic_shared: attribute(MAX_DYNAMIC_SHARED)?,
        max_lanes: attribute(MAX_LANES)?,
        registers: attribute(USED_REGISTERS)?,
        carveout: attribute(CARVEOUT)?,
        ptx_version: target::profile().capability,
        static_shared: attribute(STATIC_SHARED)?.into(),
    })
}

fn best_group(grid: u64, group: u64, function: u64, shared: u64, limit: u32) -> Res {
    cuda!(cuOccupancyMaxPotentialBlockSize(
        grid,
        group,
        registry::kernel(function)?,
        0u64,
        shared,
        limit
    ))
}

fn name(function: u64) -> Plain<u64> {
    let named = returned(|name| cuda!(cudaFuncGetName(name, function)));
    Plain(named.map_err(Error::explained).unwrap_or(0))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        __hipRegisterFatBinary => register_binary,
        __hipUnregisterFatBinary => unregister_binary,
        __hipRegisterFunction => registry::register_kernel,
        __hipRegisterVar => registry::register_variable,
        __hipRegisterManagedVar => register_managed,
        __hipPushCallConfiguration => launch::push,
        __hipPopCallConfiguration => launch::pop,
        hipLaunchCooperativeKernel => launch_cooperative,
        hipExtLaunchKernel => launch_timed,
        hipExtModuleLaunchKernel | hipHccModuleLaunchKernel => launch_threads,
        hipFuncGetAttributes => attributes,
        hipOccupancyMaxPotentialBlockSize | hipModuleOccupancyMaxPotentialBlockSize
            | hipModuleOccupancyMaxPotentialBlockSizeWithFlags => best_group,
        hipKernelNameRef | hipKernelNameRefByPtr => name,
    }
}
