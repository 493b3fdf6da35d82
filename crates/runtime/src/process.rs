//! This process as part of a run: its way to the command, its threads, and its end.

#![allow(unsafe_code)]

mod exit;
mod isolation;
mod threads;

pub use exit::{at_exit, is_device_abandoned, record_progress, wait_at_exit};
pub use isolation::{Annotation, SANITIZER_ANNOTATIONS, run_isolated, without_cancellation};
pub use threads::spawn;

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavescope_exec::{Obstacle, UnreachedTable};
use wavescope_findings::{Failure, RUN_VARIABLE, Reporter};

/// Our own failure, as the command would report it.
pub const FAILED: i32 = 125;

static RUN: OnceLock<Option<std::ffi::OsString>> = OnceLock::new();
static FORKED: AtomicBool = AtomicBool::new(false);

/// Notes which run this is. Called at load time, before the program can change its environment.
pub fn remember_run() -> Option<&'static std::ffi::OsStr> {
    RUN.get_or_init(|| env::var_os(RUN_VARIABLE)).as_deref()
}

/// The first call maps it, and is made at load time, while the run directory can be opened.
pub fn get_unreached_table() -> Option<&'static UnreachedTable> {
    static TABLE: OnceLock<Option<UnreachedTable>> = OnceLock::new();
    TABLE.get_or_init(|| UnreachedTable::open(remember_run()?.as_ref()).ok()).as_ref()
}

/// Makes the verdict partial, since `obstacle` keeps this process from being checked.
pub fn record_own_obstacle(obstacle: Obstacle) {
    let program = get_executable_path().unwrap_or_default();
    get_unreached_table().map(|table| table.record(program.as_os_str().as_bytes(), obstacle));
}

/// Unlike `current_exe`, this works after the main thread has called `pthread_exit`.
pub fn get_executable_path() -> std::io::Result<std::path::PathBuf> {
    std::fs::read_link("/proc/thread-self/exe").or_else(|_| env::current_exe())
}

/// Joins the run on first use. With no run to join, the process ends.
pub fn reporter() -> &'static Reporter {
    static REPORTER: OnceLock<Reporter> = OnceLock::new();
    REPORTER.get_or_init(|| {
        let directory = remember_run().unwrap_or_default();
        let joined = Reporter::connect(directory.as_ref()).unwrap_or_else(|error| {
            record_own_obstacle(Obstacle::Inaccessible);
            eprintln!("wavescope: this process cannot reach the command that started it: {error}");
            std::process::exit(FAILED)
        });
        panic::set_hook(Box::new(|panic| {
            reporter().failure(Failure::Panic { detail: panic.to_string() });
        }));
        joined
    })
}

/// Runs `work` [isolated](run_isolated), and gives None if it panics. The panic is reported as a failure of the run.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    run_isolated(|| panic::catch_unwind(AssertUnwindSafe(work)).ok())
}

/// From now on the process has a device, which a forked child cannot use.
pub fn watch_forks() {
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

pub fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

/// Runs `work` with IEEE arithmetic, whatever the program set: `-ffast-math` flushes subnormals.
pub fn with_default_arithmetic<T>(work: impl FnOnce() -> T) -> T {
    const DEFAULT: u32 = 0x1f80;
    let mut saved = 0u32;
    // SAFETY: this sets the control word that Rust code assumes.
    unsafe {
        std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &DEFAULT)
    };
    let result = work();
    // SAFETY: this puts the program's control word back.
    unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &saved) };
    result
}

/// Writes through the C library's `stdout`, to stay in order with the program's own output.
pub fn print(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the slice is readable, and the C library locks its stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
