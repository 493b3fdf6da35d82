//! An installable client driver for OpenCL 3.0, on the software device.

#![allow(clippy::too_many_arguments, reason = "functions take the API's own arguments")]

#[macro_use]
mod abi;
mod context;
mod device;
mod executable;
mod kernel;
mod launch;
mod memory;
mod observed;
mod platform;
mod program;
mod queue;
mod sampler;

pub use abi::extension_function;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavescope_findings::Dialect;
use wavescope_runtime::tracker::Tracker;
use wavescope_runtime::{process, software};

static TRACKER: OnceLock<Tracker> = OnceLock::new();
static EXITING: AtomicBool = AtomicBool::new(false);

fn tracker() -> &'static Tracker {
    TRACKER.get_or_init(|| {
        process::watch_forks();
        observed::start();
        Tracker::new(process::reporter(), Dialect::OpenCl)
    })
}

/// Whether the program's own memory and code may be gone.
fn is_exiting() -> bool {
    EXITING.load(Relaxed)
}

/// Runs the kernels that the program left in its queues, and reports leaks. Called at exit.
pub fn finish() {
    let Some(tracker) = TRACKER.get() else { return };
    EXITING.store(true, Relaxed);
    if !process::wait_at_exit(|| software::device().scheduler.wait_for_all()) {
        return;
    }
    tracker.flush();
    tracker.release_owner(None);
}
