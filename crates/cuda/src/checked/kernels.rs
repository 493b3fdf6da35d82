//! The seam between the checking layer and whatever checks the kernels themselves.
//!
//! Hooks are called on the program's thread with no lock held, so they may call the next driver
//! through `next!` and use [`tracker`]. The current context is the program's.

use super::modules::{Kernel, Module};
use super::woven::Woven;
use super::{device, timeline, tracker};
use crate::abi::{Handle, Res};
use crate::requests::{Fill, Launch, Transfer};
use crate::software;
use std::sync::Arc;
use wavescope_findings::{Checks, Device, Unchecked};
use wavescope_runtime::software::Watch;
use wavescope_runtime::tracker::{Block, Origin, StreamId};

/// Passes the program's call on to the next driver, as it came.
pub type Proceed<'a> = &'a dyn Fn() -> Res;

#[allow(unused_variables)]
pub trait KernelChecker: Sync {
    /// Runs a launch, and counts it as checked or not. With no `checks` it is filtered out.
    fn launch(
        &self,
        proceed: Proceed<'_>,
        launch: &Launch,
        kernel: &Arc<Kernel>,
        checks: Option<Checks>,
        stream: StreamId,
    ) -> Res;

    /// Submits work that writes memory unseen, such as a graph that only NVIDIA's driver can run.
    /// Its kernels are counted by the caller.
    fn write_unseen(&self, proceed: Proceed<'_>) -> Res {
        proceed()
    }

    fn unloading(&self, module: &Arc<Module>) {}

    /// The program set a `CUfunction_attribute`.
    fn attribute_set(&self, kernel: &Arc<Kernel>, attribute: u32, value: i32) {}

    /// The tracker has a new block.
    fn allocated(&self, block: &Block) {}

    /// The tracker has a new piece of an allocation.
    fn divided(&self, whole: &Block, piece: &Block);

    fn mark_written(&self, address: u64, bytes: u64);

    /// Waits for all launches. A mistake that they made is new if a later one makes it.
    fn start_afresh(&self);

    /// A graph is about to be replayed, whose nodes know none of today's pieces.
    fn replaying(&self) {}

    /// The program freed a block. Its memory is held back.
    fn freed(&self) {}

    /// The program is out of device memory: gives up its own, and tells whether it had any.
    fn make_room(&self) -> bool {
        false
    }

    /// A block goes back to the driver, or goes with its context or module.
    fn released(&self, block: &Block) {}

    /// A copy is about to be submitted.
    fn copying(&self, copy: &Transfer, stream: Handle) {}

    fn filling(&self, fill: &Fill, stream: Handle) {}

    /// The host has waited for some work, or found it done, or been told that it failed.
    fn synchronized(&self) {}

    /// This context may be destroyed by the call under way.
    fn context_may_end(&self, context: Handle, is_certain: bool) {}

    fn context_ended(&self, context: Handle) {}

    /// The program is exiting, and the driver still works: finish what is outstanding.
    fn drain(&self) {}
}

pub fn checker() -> &'static dyn KernelChecker {
    match device() {
        Device::Cpu => &Engine,
        Device::Gpu | Device::WovenCpu => &Woven,
    }
}

/// Runs a launch as it came, and counts it as unchecked.
pub fn launch_unchecked(proceed: Proceed<'_>, kernel: &Kernel, why: Unchecked) -> Res {
    proceed()?;
    let why = match (kernel.library(), kernel.checks) {
        (Some(library), _) => Unchecked::Library(library.into()),
        (None, None) => Unchecked::Filtered,
        (None, Some(_)) => why,
    };
    tracker().reporter().unchecked_launch(&kernel.name, &why);
    Ok(())
}

/// The software device's own checks.
struct Engine;

impl KernelChecker for Engine {
    fn launch(
        &self,
        _: Proceed<'_>,
        launch: &Launch,
        kernel: &Arc<Kernel>,
        checks: Option<Checks>,
        stream: StreamId,
    ) -> Res {
        let watch = |launch: &Launch| {
            let reporter = tracker().reporter();
            match checks {
                Some(_) => reporter.checked_software_launch(),
                None => reporter.unchecked_launch(&kernel.name, &Unchecked::Filtered),
            }
            let ticket = tracker().begin_launch(stream, kernel.name.clone());
            let observed = timeline::begin_launch(launch, kernel, stream);
            Some(Watch { tracker: tracker(), ticket, checks: checks.unwrap_or_default(), observed })
        };
        software::launch(launch, watch)
    }

    fn divided(&self, _: &Block, piece: &Block) {
        // With more streams we cannot tell in which one the memory's last user may still run.
        if piece.origin == (Origin::Piece { is_followed: true }) && !tracker().order().can_overlap()
        {
            software::mark(piece.base, piece.size, false);
        }
    }

    fn mark_written(&self, address: u64, bytes: u64) {
        software::mark(address, bytes, true);
    }

    fn start_afresh(&self) {
        self.drain();
    }

    fn synchronized(&self) {
        timeline::collect();
    }

    fn drain(&self) {
        wavescope_runtime::software::device().scheduler.wait_for_all();
    }
}
