//! The protocol numbers signals as GDB does, which is not as Linux does.

use nix::libc;

pub const NONE: u8 = 0;
pub const INTERRUPT: u8 = 2;
pub const TRAP: u8 = 5;
pub const ABORT: u8 = 6;
pub const EMULATION: u8 = 7;
pub const BUS: u8 = 10;
pub const SEGMENTATION: u8 = 11;
const UNKNOWN: u8 = 143;

/// By GDB's number. Linux lacks those that are zero.
const LINUX: [i32; 33] = {
    use libc::*;
    [
        0, SIGHUP, SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, 0, SIGFPE, SIGKILL, SIGBUS, SIGSEGV,
        SIGSYS, SIGPIPE, SIGALRM, SIGTERM, SIGURG, SIGSTOP, SIGTSTP, SIGCONT, SIGCHLD, SIGTTIN,
        SIGTTOU, SIGIO, SIGXCPU, SIGXFSZ, SIGVTALRM, SIGPROF, SIGWINCH, 0, SIGUSR1, SIGUSR2,
        SIGPWR,
    ]
};

pub fn from_linux(signal: i32) -> u8 {
    match signal {
        32 => 77,
        33..=63 => signal as u8 + 12,
        64 => 78,
        _ => LINUX.iter().position(|&it| it == signal).map_or(UNKNOWN, |it| it as u8),
    }
}

pub fn to_linux(signal: u8) -> i32 {
    (0..=64).find(|&it| from_linux(it) == signal && signal != UNKNOWN).unwrap_or(0)
}
