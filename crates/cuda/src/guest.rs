//! Lets another vendor's API be written on these layers, with its own code and its own GPU.
//!
//! A process is CUDA's or the guest's, by its first call. A guest's always uses the software device.

use crate::abi::{Address, Error, In, Res};
use crate::{RuntimeVersion, checked, cudart};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use wavescope_findings::{Dialect, Failure};
use wavescope_runtime::recording::Code;
use wavescope_runtime::software::Externals;
use wavescope_runtime::{call, process};

pub use crate::checked::{FillParameters, KernelParameters, tracker};
pub use crate::cudart::{launch, properties, ready, registry};
pub use crate::image::Image;
pub use crate::requests::{Copy3D, Launch, MemoryType};
pub use crate::software::{Profile, Scratch};
pub use wavescope_instrument::Text;

pub trait Guest: Sync {
    fn dialect(&self) -> Dialect;

    /// Whether a function is one of its API's.
    fn owns(&self, function: &str) -> bool;

    fn error_name(&self, code: i32) -> Option<&'static CStr>;

    /// Whether a call that succeeds clears the thread's last error.
    fn forgets_errors(&self) -> bool;

    fn profile(&self) -> Profile;

    /// Where the code starts, if the program passed a wrapper around it.
    fn unwrap_image(&self, start: In<u8>) -> Res<In<u8>>;

    /// None if it does not say.
    fn image_length(&self, byte: &dyn Fn(usize) -> u8) -> Option<usize>;

    fn translate(&self, image: &Image) -> Result<Translated, Failure>;
}

pub struct Translated {
    pub module: Arc<wavescope_ir::Module>,
    pub code: Arc<dyn GuestCode>,
}

/// A kernel as its program sees it.
pub struct Signature {
    /// The offset and size of each.
    pub parameters: Vec<(u64, u64)>,
    pub parameter_bytes: u64,
    pub static_shared: u32,
}

/// All that one launch needs.
pub struct Completed {
    /// Those of the IR's kernel.
    pub arguments: Vec<u8>,
    pub externals: Option<Externals>,
    /// Runs in the stream, when the launch has ended.
    pub afterwards: Option<Box<dyn FnOnce() + Send>>,
}

/// What the IR does not say of a module.
pub trait GuestCode: Send + Sync {
    fn signature(&self, kernel: &str) -> Res<Signature>;

    /// `given` has the program's arguments, where the signature puts them.
    fn complete(&self, kernel: &str, given: &[u8], launch: &Launch) -> Res<Completed>;

    fn recorded(&self) -> Code;

    fn text(&self) -> Box<dyn Text>;
}

static GUEST: OnceLock<&'static dyn Guest> = OnceLock::new();
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Its library is loaded, which alone decides nothing: programs load it to see what there is.
pub fn offer(guest: &'static dyn Guest) {
    GUEST.get_or_init(|| guest);
}

pub(crate) fn active() -> Option<&'static dyn Guest> {
    GUEST.get().copied().filter(|_| IS_ACTIVE.load(Relaxed))
}

pub(crate) fn owner_of(function: &str) -> Option<&'static dyn Guest> {
    GUEST.get().copied().filter(|guest| guest.owns(function))
}

/// The guest, if the call under way is its own.
pub(crate) fn calling() -> Option<&'static dyn Guest> {
    owner_of(call::function())
}

/// A guest that comes after CUDA finds no device. Only looking for one is no failure.
pub(crate) fn admit(function: &str) -> Res {
    if IS_ACTIVE.load(Relaxed) || owner_of(function).is_none() {
        return Ok(());
    }
    if !checked::is_started() {
        IS_ACTIVE.store(true, Relaxed);
        return Ok(());
    }
    if !["Init", "GetDeviceCount", "Version", "Error"].iter().any(|word| function.contains(word)) {
        let detail = format!("`{function}` was called in a process that uses CUDA");
        let help = Some("check each API's kernels in a process of their own".into());
        process::reporter().failure(Failure::Other { detail, help });
    }
    Err(Error::NO_DEVICE)
}

/// A function of the driver, or of the runtime as it is in CUDA 12.
pub fn cuda_entry(symbol: &str, per_thread: bool) -> Option<Address> {
    match symbol.starts_with("cuda") {
        true => cudart::entry(symbol, per_thread, RuntimeVersion::Twelve),
        false => checked::entry(symbol, per_thread),
    }
}
