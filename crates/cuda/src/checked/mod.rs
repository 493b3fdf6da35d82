//! What the program sees as the driver. It tells the tracker what happens, refuses what is
//! certainly wrong, and leaves the work to the next driver. What it does not wrap goes straight
//! there.

mod arguments;
mod attributes;
mod callbacks;
mod code;
mod context;
mod graph;
mod held;
mod kernels;
mod launch;
mod linking;
mod mapping;
mod memory;
mod modules;
mod next;
pub mod pieces;
mod streams;
mod timeline;
mod transfer;
mod untracked;
mod woven;

pub use graph::{FillParameters, KernelParameters, KernelParameters2, is_replaying};
pub use next::{is_opening_driver, next_entry};
pub use untracked::{is_tracked, record_untracked_call};

use crate::abi::{self, Address, Forward, Handle, Res};
use crate::guest;
use crate::requests::{self, Fill, Launch, Requests, Timing, Transfer, ValueOperation};
use std::sync::{LazyLock, OnceLock};
use wavescope_findings::{Device, Dialect, Gap};
use wavescope_runtime::process::{self, reporter};
use wavescope_runtime::tracker::Tracker;

/// Set once the driver is initialised.
static STARTED: OnceLock<()> = OnceLock::new();

pub fn tracker() -> &'static Tracker {
    static TRACKER: LazyLock<Tracker> = LazyLock::new(|| {
        Tracker::new(reporter(), guest::active().map_or(Dialect::Cuda, |guest| guest.dialect()))
    });
    &TRACKER
}

pub fn device() -> Device {
    if guest::active().is_some() { Device::Cpu } else { reporter().config().device }
}

pub fn is_started() -> bool {
    STARTED.get().is_some()
}

/// Stands for a kernel's name in a gap that no launch caused.
pub const LATER_KERNELS: &str = "(later kernels)";

pub fn drop_check(kernel: &str, check: &str, why: &str) {
    let (kernel, check, why) = (kernel.into(), check.into(), why.into());
    reporter().gap(Gap::DroppedCheck { kernel, check, why });
}

struct Checked;

impl Requests for Checked {
    fn copy(forward: Forward, copy: Transfer, stream: Handle, timing: Timing) -> Res {
        transfer::copy(&|| forward.call(), copy, stream, timing)
    }

    fn fill(forward: Forward, fill: Fill, stream: Handle, timing: Timing) -> Res {
        transfer::fill(&|| forward.call(), fill, stream, timing)
    }

    fn values(forward: Forward, operations: &[ValueOperation], stream: Handle) -> Res {
        transfer::values(forward, operations, stream)
    }

    fn submit_unknown(forward: Forward) -> Res {
        forward.call().inspect(|()| record_untracked_call(wavescope_runtime::call::function()))
    }

    fn launch(forward: Forward, launch: Launch) -> Res {
        launch::launch(&|| forward.call(), &launch)
    }
}

fn wrapper(symbol: &str, per_thread: bool) -> Option<Address> {
    let tables = [
        requests::entry::<Checked>,
        requests::tensor_map::entry::<Checked>,
        attributes::entry,
        callbacks::entry,
        context::entry,
        graph::entry,
        launch::entry,
        linking::entry,
        mapping::entry,
        memory::entry,
        modules::entry,
        next::entry,
        streams::entry,
    ];
    let arrays =
        (device() != Device::Gpu).then(|| crate::cudart::driver_arrays::entry(symbol, per_thread));
    arrays.flatten().or_else(|| tables.iter().find_map(|table| table(symbol, per_thread)))
}

/// Our wrapper of a function, or else the next driver's own.
pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrapper(symbol, per_thread).or_else(|| next_entry(symbol, per_thread))
}

/// The function behind a symbol that `libcuda.so.1` exports.
pub fn driver_entry(symbol: &str) -> Option<Address> {
    let (symbol, per_thread) = abi::entry::split_symbol(symbol);
    entry(symbol, per_thread)
}

fn started() {
    STARTED.get_or_init(|| {
        process::watch_forks();
        wavescope_runtime::plugins::start();
        // Registered after the driver's own handlers, so the driver still works when it runs.
        process::at_exit(|| {
            process::wait_at_exit(|| {
                kernels::checker().drain();
                timeline::settle(None);
            });
        });
    });
}

/// Reports on all launches so far, and lets later ones report the same mistakes again.
pub fn start_afresh() {
    if STARTED.get().is_some() && !process::is_forked_child() && !graph::is_any_capturing() {
        kernels::checker().start_afresh();
    }
}

/// The program vouches for these bytes.
pub fn mark_written(address: u64, bytes: u64) {
    kernels::checker().mark_written(address, bytes);
}

/// Ends the checks, after the program's last destructor.
pub fn finish() {
    if STARTED.get().is_some() {
        if device() != Device::Gpu {
            if !process::wait_at_exit(|| {
                wavescope_runtime::software::device().scheduler.wait_for_all()
            }) {
                return;
            }
            wavescope_runtime::software::device().report_heap_leaks(tracker());
        }
        tracker().flush();
        if tracker().checks().leak {
            tracker().release_owner(None);
        }
    }
}
