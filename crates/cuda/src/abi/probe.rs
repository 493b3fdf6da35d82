//! Feature probes: calls that ask for an optional feature, and whose caller handles a refusal.
//!
//! A refused probe is neither a finding nor a failure. A process that then exits with an error,
//! without submitting more work, relied on the feature, and that fails the run with the call's name.

use super::{Error, Res};
use parking_lot::Mutex;
use std::ffi::{c_int, c_void};
use std::sync::Once;
use wavescope_findings::Failure;
use wavescope_runtime::call::Site;
use wavescope_runtime::process;

/// Enumerators from this value on are invalid arguments, and not those of a later CUDA release.
const MAX_FUTURE_ENUMERATOR: u32 = 64;

/// The latest probe that the software GPU refused, unless work was submitted after it.
static UNHANDLED_PROBE: Mutex<Option<Site>> = Mutex::new(None);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

extern "C" fn report_unhandled_probe(exit_status: c_int, _: *mut c_void) {
    if exit_status != 0 && !process::is_forked_child() {
        process::contain(|| {
            let site = UNHANDLED_PROBE.lock().take();
            site.inspect(|site| process::reporter().failure(Failure::UnsupportedCall(site.call())));
        });
    }
}

/// Returns `error` as the answer to the current call, which probes for a feature.
pub fn refuse_probe(error: Error) -> Error {
    static EXIT_HANDLER: Once = Once::new();
    if crate::checked::device() != wavescope_findings::Device::Gpu {
        // SAFETY: the library is never unloaded, and the handler ignores its argument.
        EXIT_HANDLER.call_once(|| _ = unsafe { on_exit(report_unhandled_probe, 0 as _) });
        *UNHANDLED_PROBE.lock() = Some(Site::current());
    }
    error.explained()
}

/// Records that the program submitted work, so it has handled every refusal so far.
pub fn mark_probes_handled() {
    *UNHANDLED_PROBE.lock() = None;
}

/// Returns whether a later release may add `enumerator` to an enumeration with `known_count` values.
pub fn is_future_enumerator(enumerator: u32, known_count: u32) -> bool {
    (known_count..MAX_FUTURE_ENUMERATOR).contains(&enumerator)
}

/// Treats `INVALID_VALUE` as a refused probe if the driver may predate `enumerator`.
/// `baseline_count` is the number of enumerators that every supported driver accepts.
pub fn allow_newer_enumerator(result: Res, enumerator: u32, baseline_count: u32) -> Res {
    let is_newer = is_future_enumerator(enumerator, baseline_count);
    result.map_err(|error| match error {
        Error::INVALID_VALUE if is_newer && error.cause().is_none() => refuse_probe(error),
        _ => error,
    })
}
