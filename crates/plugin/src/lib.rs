//! Plug-ins that watch a GPU program through `wavescope --plugin`, the same on every device.
//!
//! Implement [`Plugin`], name the type in [`export!`], and build a `cdylib`. `include/wavescope.h`
//! is the same interface for C.
//!
//! ```
//! use wavescope_plugin::{Events, Host, Launch, Plugin, Result, Subscription};
//!
//! struct Launches;
//!
//! impl Plugin for Launches {
//!     fn start(_: Host, _argument: &str) -> Result<(Self, Subscription)> {
//!         Ok((Launches, Events::LAUNCHES.into()))
//!     }
//!
//!     fn launch_begin(&mut self, launch: &Launch) {
//!         eprintln!("{} at {:#x}, {} bytes", launch.name, launch.entry, launch.size);
//!     }
//! }
//!
//! wavescope_plugin::export!(Launches);
//! ```
//!
//! # Addresses
//!
//! Each instruction has one address, which is its module's base plus its offset in the module's
//! code. Instrumenting changes none, and none is ever used for anything else in the process, so an
//! address still [resolves](Host::resolve) after its module is gone.
//!
//! # Words
//!
//! A *lane* is a thread, a *wave* a warp of up to 64 lanes, and a *group* a block.

#![deny(missing_docs)]

pub mod abi;
mod code;
mod events;
mod foreign;
mod subscription;

pub use abi::Host;
pub use code::*;
pub use events::*;
pub use foreign::{List, Text};
pub use subscription::{Events, Subscription};

/// The version of the interface. wavescope refuses a plug-in that was built for another.
pub const VERSION: u32 = 1;

/// An error fails the run, with its text as the reason.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// One instance lives in each process that uses a GPU.
///
/// Its methods are called one at a time, on any thread, and must not call the GPU's API. A panic
/// fails the run, and the plug-in gets no more calls.
#[allow(unused_variables)]
pub trait Plugin: Sized + Send + 'static {
    /// `argument` is what follows `=` in `--plugin PATH=ARGUMENT`.
    fn start(host: Host, argument: &str) -> Result<(Self, Subscription)>;

    /// Whether it wants this kernel's waves and counts. Asked once, before its first launch.
    fn wants_kernel(&mut self, kernel: &Function) -> bool {
        true
    }

    /// With [`Events::MODULES`].
    fn module_load(&mut self, module: &Module) {}

    /// With [`Events::MODULES`]. Those that the program leaves loaded go before [`Plugin::finish`].
    fn module_unload(&mut self, module: &Module) {}

    /// With [`Events::ALLOCATIONS`].
    fn allocate(&mut self, allocation: &Allocation) {}

    /// With [`Events::ALLOCATIONS`].
    fn free(&mut self, allocation: &Allocation) {}

    /// With [`Events::COPIES`]: the program submits a copy or a fill.
    fn copy_begin(&mut self, copy: &Transfer) {}

    /// With [`Events::COPIES`], some time after the device has done it.
    fn copy_end(&mut self, copy: &Transfer, completion: &Completion) {}

    /// With [`Events::LAUNCHES`]: the program submits a launch. None of its waves has come yet.
    fn launch_begin(&mut self, launch: &Launch) {}

    /// With [`Events::LAUNCHES`], after the launch's last wave.
    fn launch_end(&mut self, launch: &Launch, completion: &Completion) {}

    /// With any of [`Events::WAVES`]. Each wave's events come in order, and none is dropped: the
    /// device waits for a slow plug-in.
    fn waves(&mut self, launch: &Launch, batch: &Batch<'_>) {}

    /// With [`Events::COUNTS`] or [`Events::COSTS`], at the latest before the kernel's module is
    /// unloaded. If a kernel comes more than once, its counts add up.
    fn counts(&mut self, counts: &Counts<'_>) {}

    /// With [`Events::API_CALLS`]: a call has returned.
    fn api_call(&mut self, call: &ApiCall) {}

    /// With [`Events::FINDINGS`].
    fn finding(&mut self, finding: &Finding) {}

    /// The process is exiting.
    fn finish(self) -> Result {
        Ok(())
    }
}

/// Makes a library the plug-in of this type.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[unsafe(export_name = "wavescope_plugin")]
        static WAVESCOPE_PLUGIN: $crate::abi::Export = $crate::abi::Export::of::<$plugin>();
    };
}
