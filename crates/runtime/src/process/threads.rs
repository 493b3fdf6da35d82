//! Our own threads, which take none of the program's signals and do not keep its process alive.

use super::isolation::{STACK_BYTES, run_isolated};
use super::reporter;
use std::os::unix::fs::MetadataExt;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, mem, ptr, thread};
use wavescope_findings::Failure;

const MONITOR_INTERVAL: Duration = Duration::from_millis(100);

/// Each thread counts itself, so this never exceeds the number that the kernel counts.
static OWN_THREAD_COUNT: AtomicU64 = AtomicU64::new(0);

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    static MONITOR: Once = Once::new();
    MONITOR.call_once(|| spawn_counted("wavescope-monitor", exit_after_last_program_thread));
    spawn_counted(name, || run_isolated(work));
}

fn spawn_counted(name: &str, work: impl FnOnce() + Send + 'static) {
    // SAFETY: both sets are plain data, and the mask is restored below.
    let previous_mask = unsafe {
        let (mut all_signals, mut previous_mask) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all_signals);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all_signals, &mut previous_mask);
        previous_mask
    };
    let started =
        thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(|| {
            OWN_THREAD_COUNT.fetch_add(1, SeqCst);
            work();
            OWN_THREAD_COUNT.fetch_sub(1, SeqCst);
        });
    // SAFETY: `previous_mask` was read above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous_mask, ptr::null_mut()) };
    if let Err(error) = started {
        let detail = format!("a thread could not be started: {error}");
        reporter().failure(Failure::Other { detail, help: None });
    }
}

/// Opens no descriptor, since the program may rely on getting the lowest free one.
fn has_only_own_threads() -> bool {
    // `/proc/self` is the main thread's directory. It stays in `task`, but loses `exe`, when that ends.
    const OTHER_LINKS: u64 = 3;
    let has_main_ended =
        fs::read_link("/proc/self/exe").is_err() && fs::read_link("/proc/thread-self/exe").is_ok();
    let count_before = OWN_THREAD_COUNT.load(SeqCst);
    has_main_ended
        && fs::metadata("/proc/self/task")
            .is_ok_and(|tasks| tasks.nlink() == count_before + OTHER_LINKS)
        && OWN_THREAD_COUNT.load(SeqCst) == count_before
}

/// After `pthread_exit` in `main`, POSIX ends the process with `exit(0)` when its last thread ends.
fn exit_after_last_program_thread() {
    while !run_isolated(has_only_own_threads) {
        thread::sleep(MONITOR_INTERVAL);
    }
    // SAFETY: an empty set is plain data, and no other thread is left to call `exit`.
    unsafe {
        libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        libc::exit(0);
    }
}
