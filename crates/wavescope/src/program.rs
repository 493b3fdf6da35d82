//! The checked program as a child process that keeps its own signals.
//!
//! The terminal signals the whole process group, so its signals are only noted here. Those that
//! another process sends to wavescope are passed on. Either way wavescope lives on to report.

#![allow(unsafe_code)]

use crate::processes;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, kill, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

const PASSED_ON: [Signal; 7] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]
};
const TICK_MILLISECONDS: u8 = 50;
/// How long the program's children may outlive it.
const GRACE: Duration = Duration::from_secs(5);

pub struct Program {
    pid: Pid,
    signals: SignalFd,
    /// Our earlier children: guards, and those of a shell that we replaced, as in `2> >(tee log)`.
    strangers: Vec<Pid>,
}

pub struct Ending {
    pub status: ExitStatus,
    /// Its descendants that are still running.
    pub survivors: Vec<Pid>,
}

/// Makes a write past `ulimit -f` fail like one to a full disk. A handler, unlike ignoring the
/// signal, does not pass to the program.
pub fn survive_file_size_limit() {
    extern "C" fn nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe {
        if signal(Signal::SIGXFSZ, SigHandler::Handler(nothing)) == Ok(SigHandler::SigIgn) {
            let _ = signal(Signal::SIGXFSZ, SigHandler::SigIgn);
        }
    }
}

/// The child gets `signal` when we die.
pub fn end_with_us(command: &mut Command, signal: Signal) -> &mut Command {
    // SAFETY: this makes one system call, which is allowed after a fork.
    unsafe { command.pre_exec(move || Ok(prctl::set_pdeathsig(signal)?)) }
}

impl Program {
    pub fn start(command: &mut Command) -> io::Result<Program> {
        // Orphans become our children, so that none goes unnoticed.
        prctl::set_child_subreaper(true)?;
        // If we were started with it ignored, the system would discard the program's status.
        // SAFETY: the default disposition runs no code of ours.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let watched: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
        let original = watched.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let signals =
            SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        // SAFETY: this makes one system call, which is allowed after a fork.
        unsafe { command.pre_exec(move || Ok(original.thread_set_mask()?)) };
        let strangers = processes::children();
        let child = end_with_us(command, Signal::SIGKILL).spawn()?;
        Ok(Program { pid: Pid::from_raw(child.id() as i32), signals, strangers })
    }

    /// Waits for the program and its descendants, calling `tick` many times a second.
    pub fn wait(self, mut tick: impl FnMut()) -> io::Result<Ending> {
        let mut ended: Option<(ExitStatus, Instant)> = None;
        loop {
            let _ = poll(
                &mut [PollFd::new(self.signals.as_fd(), PollFlags::POLLIN)],
                TICK_MILLISECONDS,
            );
            let mut is_impatient = false;
            while let Some(received) = self.signals.read_signal()? {
                let signal = Signal::try_from(received.ssi_signo as i32)?;
                // The program already has what the terminal or it itself sent to the group.
                let is_news = received.ssi_code != libc::SI_KERNEL
                    && received.ssi_pid as i32 != self.pid.as_raw();
                match (signal, ended) {
                    (Signal::SIGCHLD, _) => {}
                    (_, None) if is_news => kill(self.pid, signal)?,
                    (_, None) => {}
                    (_, Some(_)) => is_impatient = true,
                }
            }
            self.reap(&mut ended);
            if let Some((status, at)) = ended {
                let mut survivors = processes::children();
                survivors.retain(|it| !self.strangers.contains(it));
                if survivors.is_empty() || is_impatient || at.elapsed() > GRACE {
                    return Ok(Ending { status, survivors });
                }
            }
            tick();
        }
    }

    /// Collects the children that have ended.
    fn reap(&self, ended: &mut Option<(ExitStatus, Instant)>) {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place for the result.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
                -1 | 0 => return,
                pid if pid == self.pid.as_raw() => {
                    *ended = Some((ExitStatus::from_raw(status), Instant::now()));
                }
                _ => {}
            }
        }
    }
}

impl Ending {
    /// How the program ended, unless it exited with status zero.
    pub fn describe(&self) -> Option<String> {
        match (self.status.code(), self.status.signal()) {
            (Some(0), _) | (None, None) => None,
            (Some(code), _) => Some(format!("the program exited with status {code}")),
            (None, Some(number)) => Some(match Signal::try_from(number) {
                Ok(signal) => format!("the program was killed by {signal}"),
                Err(_) => format!("the program was killed by signal {number}"),
            }),
        }
    }

    /// Ends as the program did. Dying of its signal lets a shell loop stop at Ctrl-C.
    pub fn imitate(&self) -> ExitCode {
        let Some(number) = self.status.signal() else {
            return ExitCode::from(self.status.code().unwrap_or_default() as u8);
        };
        if let Ok(fatal) = Signal::try_from(number) {
            // Our core dump would replace the program's.
            let _ = prctl::set_dumpable(false);
            // SAFETY: the default disposition runs no code of ours.
            let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
            let _ = SigSet::from(fatal).thread_unblock().and_then(|()| raise(fatal));
        }
        ExitCode::from(128 + number as u8)
    }
}
