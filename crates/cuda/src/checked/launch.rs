//! Launches.

use super::graph::{self, Work};
use super::kernels::{Proceed, checker, launch_unchecked};
use super::{context, device, modules, streams, tracker};
use crate::abi::numbers::function::{MAX_DYNAMIC_SHARED, MAX_LANES};
use crate::abi::{Address, Error, Forward, Handle, In, Res, returned};
use crate::requests::{Launch, Limits, MAX_GRID, MAX_GROUP, MAX_GROUP_LANES};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_findings::{Device, Unchecked};
use wavescope_runtime::call;

pub fn launch(proceed: Proceed<'_>, launch: &Launch) -> Res {
    let Some(kernel) = modules::kernel(launch.function) else { return proceed() };
    let captured = || {
        proceed().map_err(|error| explain(error, launch))?;
        Work::capture(launch).map(drop)
    };
    if let Some(result) = graph::divert(launch.stream, &captured, || Work::capture(launch)) {
        return result;
    }
    let stream = streams::submit_to(launch.stream)?;
    let checks = kernel.checks.filter(|_| is_in_window());
    checker()
        .launch(proceed, launch, &kernel, checks, stream)
        .map_err(|error| explain(error, launch))?;
    // These fire before the kernel ends, but what waits for them then waits on the device.
    launch.events().try_for_each(|event| streams::recorded(event, launch.stream))
}

fn is_in_window() -> bool {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    tracker().reporter().config().launches.holds(LAUNCHES.fetch_add(1, Relaxed))
}

/// NVIDIA's driver gives no reasons.
fn explain(error: Error, launch: &Launch) -> Error {
    if device() != Device::Gpu || ![Error::INVALID_VALUE, Error::OUT_OF_RESOURCES].contains(&error)
    {
        return error;
    }
    let attribute = |which: u32| {
        let of_function =
            returned(|value| next!(cuFuncGetAttribute(value, which, launch.function)));
        of_function.or_else(|_| {
            let device = context::device()?;
            returned(|value| next!(cuKernelGetAttribute(value, which, launch.function, device)))
        })
    };
    let limits = Limits {
        group_lanes: attribute(MAX_LANES).unwrap_or(MAX_GROUP_LANES),
        dynamic_shared: attribute(MAX_DYNAMIC_SHARED).unwrap_or(u32::MAX),
        group: MAX_GROUP,
        grid: MAX_GRID,
    };
    launch.excess(&limits).map_or(error, |cause| error.because(cause))
}

/// A launch whose arguments and shape were set by earlier calls, or that has several devices.
fn launch_unseen(forward: Forward, functions: impl IntoIterator<Item = Handle>) -> Res {
    checker().write_unseen(&|| forward.call())?;
    let why = format!("`{}` is not followed; use `cuLaunchKernel`", call::function());
    let mut kernels = functions.into_iter().filter_map(modules::kernel);
    kernels.try_for_each(|it| launch_unchecked(&|| Ok(()), &it, Unchecked::NotWoven(why.clone())))
}

/// Only NVIDIA's driver has these.
pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    /// `CUDA_LAUNCH_PARAMS`, which starts with the function.
    type Parameters = [u64; 7];
    wrappers! { symbol, per_thread;
        cuLaunch | cuLaunchGrid | cuLaunchGridAsync => |forward, function, _: i32, _: i32, _: Handle| {
            launch_unseen(forward, [function])
        },
        cuLaunchCooperativeKernelMultiDevice => |forward, all: In<Parameters>, count: u32, _: u32| {
            launch_unseen(forward, all.slice(count as usize)?.iter().map(|it| it[0]))
        },
    }
}
