//! Gives a launch the memory that AMD's device libraries find in its hidden arguments.

use std::sync::{Arc, OnceLock};
use wavescope_amdgpu_object::{CodeObject, Dispatch, Kernel};
use wavescope_cuda::abi::{Error, Res};
use wavescope_cuda::guest::{Completed, Launch, Scratch};
use wavescope_findings::{Cause, Quantity};
use wavescope_hostcall as hostcall;
use wavescope_runtime::software::{Externals, device};

/// One buffer serves all launches.
fn hostcall_buffer() -> Res<u64> {
    static PLACED: OnceLock<Option<u64>> = OnceLock::new();
    let place = || device().memory.register(hostcall::BUFFER, hostcall::new_buffer()?, 0, 0);
    PLACED.get_or_init(|| Some(place()?.region.base)).ok_or(Error::OUT_OF_MEMORY)
}

fn hostcalls() -> Externals {
    let service = hostcall::Service::default();
    Arc::new(move |call| service.call(call))
}

/// The library's `mg_info`, for a grid that is the only one. It ends with the grid's threads, the
/// counter of its barrier, and its groups.
fn grid_information(launch: &Launch) -> Res<Scratch> {
    let words = [0, 0, 0, launch.groups() * launch.group_lanes(), 0, launch.groups()];
    Scratch::new(size_of_val(&words) as u64, words.map(u64::to_le_bytes).as_flattened())
}

/// The dispatch packet counts threads in 32 bits.
fn check_threads(launch: &Launch) -> Res {
    (0..3).try_for_each(|axis| {
        let (value, limit) = (launch.grid[axis].into(), (u32::MAX / launch.group[axis]).into());
        let cause = Cause::OverLimit { quantity: Quantity::GridSize(axis as u8), value, limit };
        if value > limit { Err(Error::INVALID_VALUE.because(cause)) } else { Ok(()) }
    })
}

pub fn complete(
    object: &Arc<CodeObject>,
    kernel: &Kernel,
    calls_host: bool,
    given: &[u8],
    launch: &Launch,
) -> Res<Completed> {
    check_threads(launch)?;
    let grid = launch.is_cooperative.then(|| grid_information(launch)).transpose()?;
    let new_output =
        || Scratch::new(hostcall::PRINT_BUFFER_BYTES, &hostcall::print_buffer_header());
    let output = kernel.has_argument("hidden_printf_buffer").then(new_output).transpose()?;
    let address = |scratch: &Option<Scratch>| scratch.as_ref().map_or(0, |it| it.address);
    let dispatch = Dispatch {
        grid: launch.grid,
        group: launch.group,
        dynamic_shared: launch.dynamic_shared,
        hostcall_buffer: if calls_host { hostcall_buffer()? } else { 0 },
        printf_buffer: address(&output),
        grid_sync: address(&grid),
    };
    let object = object.clone();
    let afterwards = move || {
        if let Some(output) = output {
            device().print(&hostcall::printed(&output.bytes, &object.printf_formats));
        }
        drop(grid);
    };
    Ok(Completed {
        arguments: kernel.launch_bytes(given, &dispatch),
        externals: calls_host.then(hostcalls),
        afterwards: Some(Box::new(afterwards)),
    })
}
