//! The system calls that `nix` lacks, or offers only for signals that have names.

#![allow(unsafe_code)]

use nix::errno::Errno;
use nix::libc;
use nix::sys::personality::{self, Persona};
use nix::sys::signal::SigSet;
use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, PoisonError};

pub const GENERAL: usize = 1;
pub const FLOATING: usize = 2;
pub const EXTENDED: usize = 0x202;
/// Far more than any processor saves.
const LARGEST_SET: usize = 1 << 16;

/// Waiting for any thread collects our other children too.
static ENDED: Mutex<BTreeMap<i32, ExitStatus>> = Mutex::new(BTreeMap::new());

/// The server blocks signals, which its children must not inherit.
pub fn with_signals_open(command: &mut Command) -> &mut Command {
    // SAFETY: this makes one system call, which is allowed after a fork.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }
}

/// The program will stop when it has been executed.
pub fn trace_from_start(command: &mut Command) -> &mut Command {
    let prepare = || {
        // Addresses should be the same in each run, where the system allows that.
        _ = personality::get().and_then(|it| personality::set(it | Persona::ADDR_NO_RANDOMIZE));
        Ok(nix::sys::ptrace::traceme()?)
    };
    // SAFETY: `prepare` makes only system calls, which is allowed after a fork.
    unsafe { with_signals_open(command).pre_exec(prepare) }
}

/// `request` restarts the thread, or detaches it.
pub fn restart(request: libc::c_uint, tid: i32, signal: i32) -> nix::Result<()> {
    // SAFETY: such requests take no pointer.
    Errno::result(unsafe { libc::ptrace(request, tid, 0usize, signal as usize) }).map(drop)
}

pub fn signal_thread(pid: i32, tid: i32, signal: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::tgkill(pid, tid, signal) };
}

/// The next change in a child or a traced thread: in `which`, or in any if that is -1.
pub fn wait(which: i32, blocks: bool) -> Option<(i32, ExitStatus)> {
    let (mut status, flags) = (0, libc::__WALL | if blocks { 0 } else { libc::WNOHANG });
    // SAFETY: `status` is a valid place for the result.
    let tid = unsafe { libc::waitpid(which, &mut status, flags) };
    let status = ExitStatus::from_raw(status);
    if tid > 0 && status.stopped_signal().is_none() {
        ENDED.lock().unwrap_or_else(PoisonError::into_inner).insert(tid, status);
    }
    (tid > 0).then_some((tid, status))
}

/// How a child that is not traced has ended, if it has.
pub fn child_ending(pid: i32) -> Option<ExitStatus> {
    wait(pid, false);
    ENDED.lock().unwrap_or_else(PoisonError::into_inner).remove(&pid)
}

fn transfer(request: libc::c_uint, tid: i32, set: usize, bytes: &mut [u8]) -> nix::Result<usize> {
    let mut room = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the system stays within the room.
    Errno::result(unsafe { libc::ptrace(request, tid, set, &raw mut room) }).map(|_| room.iov_len)
}

pub fn get_registers(tid: i32, set: usize) -> nix::Result<Vec<u8>> {
    let mut bytes = vec![0; LARGEST_SET];
    let length = transfer(libc::PTRACE_GETREGSET, tid, set, &mut bytes)?;
    bytes.truncate(length);
    Ok(bytes)
}

pub fn set_registers(tid: i32, set: usize, bytes: &mut [u8]) -> nix::Result<()> {
    transfer(libc::PTRACE_SETREGSET, tid, set, bytes).map(drop)
}

pub fn signal_information(tid: i32) -> nix::Result<[u8; 128]> {
    let mut bytes = [0; size_of::<libc::siginfo_t>()];
    // SAFETY: there is room for the structure.
    Errno::result(unsafe {
        libc::ptrace(libc::PTRACE_GETSIGINFO, tid, 0usize, bytes.as_mut_ptr())
    })?;
    Ok(bytes)
}
