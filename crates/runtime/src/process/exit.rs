//! Our work at `exit`, which must end even if a kernel never does.

use super::{contain, is_forked_child, isolation, reporter, spawn};
use crate::software::Scheduler;
use std::ffi::{c_int, c_void};
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use wavescope_findings::Gap;

/// How long the device may make no progress at exit.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

static PROGRESS_COUNT: AtomicU64 = AtomicU64::new(0);
static IS_ABANDONED: AtomicBool = AtomicBool::new(false);

/// Calls `handler` at exit, before all handlers and destructors that are registered already.
/// One that is registered at load time runs after those of every library.
pub fn at_exit(handler: fn()) {
    unsafe extern "C" {
        // Unlike `atexit`, this is not tied to our library, whose turn comes too early.
        fn on_exit(call: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn call(_status: c_int, handler: *mut c_void) {
        // SAFETY: the argument is the function that was registered below.
        let handler = unsafe { mem::transmute::<*mut c_void, fn()>(handler) };
        if !is_forked_child() && !is_device_abandoned() {
            contain(handler);
        }
        // A callback may have called `exit`, and ThreadSanitizer aborts if it is paused then.
        isolation::set_sanitizer_paused(false);
    }
    // SAFETY: the library is never unloaded.
    unsafe { on_exit(call, handler as *mut c_void) };
}

/// The software device has finished a task, or has started more blocks of a launch.
pub fn record_progress() {
    PROGRESS_COUNT.fetch_add(1, Relaxed);
}

/// Whether [`wait_at_exit`] timed out. A later call could block, or free a running kernel's memory.
pub fn is_device_abandoned() -> bool {
    IS_ABANDONED.load(Relaxed)
}

/// Calls `wait`, which waits for the device, and returns whether it ended. Without wavescope a process
/// exits while a persistent kernel runs, so this times out once the device makes no progress.
pub fn wait_at_exit(wait: fn()) -> bool {
    let config = reporter().config();
    if config.is_debugged || Scheduler::is_in_task() {
        wait();
        return true;
    }
    let (sender, receiver) = mpsc::channel();
    spawn("wavescope-exit", move || _ = sender.send(contain(wait)));
    let timeout = STALL_TIMEOUT + config.time_limit.unwrap_or_default();
    // Intervals are counted, so that the time for which the process is stopped is not.
    let (mut progress_count, mut stalled_time) = (PROGRESS_COUNT.load(Relaxed), Duration::ZERO);
    while stalled_time < timeout {
        if receiver.recv_timeout(POLL_INTERVAL) != Err(RecvTimeoutError::Timeout) {
            return true;
        }
        let previous_count = mem::replace(&mut progress_count, PROGRESS_COUNT.load(Relaxed));
        stalled_time = if previous_count == progress_count {
            stalled_time + POLL_INTERVAL
        } else {
            Duration::ZERO
        };
    }
    IS_ABANDONED.store(true, Relaxed);
    reporter().gap(Gap::AbandonedAtExit { seconds: timeout.as_secs() });
    false
}
