//! One connection to GDB, and the program that it debugs.

mod files;
mod machine;
mod monitor;
mod program;
mod requests;
mod resume;
mod reverse;
mod state;
mod stops;
mod traps;

use crate::device::orders::{Goal, Mistake, Time};
use crate::device::waves::Waves;
use crate::device::{Launch, Modules};
use crate::host::registers::{self, Layout};
use crate::host::{Process, Tid, child_ending, with_signals_open};
use crate::packets::{Connection, Incoming};
use crate::{Launcher, Run, StartOptions, Subject};
use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::collections::{BTreeSet, VecDeque};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{fs, io};

/// What GDB has said about itself.
#[derive(Default)]
struct Client {
    features: BTreeSet<String>,
    passed_signals: BTreeSet<i32>,
    wants_exits: bool,
    start_options: StartOptions,
}

/// A program, or a capture, while it runs.
struct Target {
    /// None for a capture, which poses as a process with one idle thread.
    process: Option<Process>,
    pid: Tid,
    executable: PathBuf,
    run: Box<dyn Run>,
    modules: Modules,
    links: program::Links,
    launch: Option<Launch>,
    waves: Waves,
    /// The findings that have been stopped at, with their times if they are of this launch.
    known: Vec<(Mistake, Option<Time>)>,
    /// Where the next resumption goes, instead of to a breakpoint.
    errand: Option<Errand>,
    /// For GDB's console, at the next chance.
    text: String,
    /// A capture's launch has ended.
    ending: Option<ExitStatus>,
}

struct Errand {
    goal: Goal,
    is_behind: bool,
}

pub struct Session<'a> {
    launcher: Launcher<'a>,
    scratch: &'a Path,
    /// The process of the GDB that shares our terminal, if one does.
    local_gdb: Option<Tid>,
    signals: SignalFd,
    layout: Layout,
    target: Option<Target>,
    client: Client,
    traps: traps::Traps,
    files: files::Files,
    /// The threads that GDB has selected: for most requests, and for running.
    current: Tid,
    continued: Option<Tid>,
    last_stop: String,
    lane_trial: Option<stops::LaneTrial>,
    /// A wave has been stepped through a line since GDB last showed a stop.
    is_stepping_lines: bool,
    /// The user is stepping backwards by lines, which GDB's requests do not show.
    is_reversing_lines: bool,
    /// A wave that poses as being inside its instruction, for one step backwards.
    nudged: Option<Tid>,
    waiting: VecDeque<Vec<u8>>,
    is_interrupted: bool,
    /// GDB may hang up now.
    is_finished: bool,
}

impl<'a> Session<'a> {
    /// Starts the program, or opens the capture. `scratch` is a private directory.
    pub fn new(launcher: Launcher<'a>, scratch: &'a Path) -> Result<Session<'a>> {
        use Signal::*;
        let watched: SigSet = [SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().collect();
        watched.thread_block()?;
        let mut session = Session {
            launcher,
            scratch,
            local_gdb: None,
            signals: SignalFd::with_flags(
                &watched,
                SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
            )?,
            layout: Layout::new(registers::components()),
            target: None,
            client: Client::default(),
            traps: Default::default(),
            files: Default::default(),
            current: 0,
            continued: None,
            last_stop: String::new(),
            lane_trial: None,
            is_stepping_lines: false,
            is_reversing_lines: false,
            nudged: None,
            waiting: VecDeque::new(),
            is_interrupted: false,
            is_finished: false,
        };
        session.start().map(|()| session)
    }

    /// GDB will take the terminal's interrupts, and the signals that are sent to us.
    pub fn start_gdb(&mut self, gdb: &mut Command) -> io::Result<()> {
        self.local_gdb = Some(with_signals_open(gdb).spawn()?.id() as Tid);
        Ok(())
    }

    fn start(&mut self) -> Result<()> {
        self.target = None;
        let (subject, run) = (self.launcher)(self.client.start_options.clone())?;
        let mut target = Target {
            process: None,
            pid: std::process::id() as Tid,
            executable: self.scratch.join("kernels"),
            modules: Modules::new(self.scratch),
            links: program::Links::open(run.directory())?,
            run,
            launch: None,
            waves: Waves::default(),
            known: Vec::new(),
            errand: None,
            text: String::new(),
            ending: None,
        };
        match subject {
            Subject::Program(mut command) => {
                let process = target.process.insert(Process::start(&mut command)?);
                target.pid = process.pid;
                target.examine_program();
            }
            Subject::Capture(path) => {
                let launch = Launch::open(&path, None, &mut target.modules, self.scratch);
                target.launch =
                    Some(launch.with_context(|| format!("cannot open {}", path.display()))?);
            }
            Subject::Bpf { program, parameters, suppressions } => {
                let setting = (*parameters, suppressions);
                target.launch =
                    Some(Launch::of_bpf(program, setting, &mut target.modules, self.scratch)?);
            }
        }
        // GDB may still have the last one mapped.
        if let Some(launch) = target.launch.as_ref().filter(|_| !target.executable.exists()) {
            fs::write(&target.executable, &launch.module.symbols.elf)?;
        }
        (self.current, self.traps, self.is_finished) = (target.pid, Default::default(), false);
        self.last_stop.clear();
        self.target = Some(target);
        Ok(())
    }

    /// Waits until one of these can be read, or something happens to a child.
    fn wait(&self, sources: &[BorrowedFd<'_>], timeout: PollTimeout) -> Result<Vec<bool>> {
        let all = sources.iter().copied().chain([self.signals.as_fd()]);
        let mut all: Vec<_> = all.map(|it| PollFd::new(it, PollFlags::POLLIN)).collect();
        _ = poll(&mut all, timeout);
        while let Some(received) = self.signals.read_signal()? {
            match (Signal::try_from(received.ssi_signo as i32)?, self.local_gdb) {
                (Signal::SIGCHLD, _) => {}
                (_, Some(_)) if received.ssi_code == nix::libc::SI_KERNEL => {}
                (signal, Some(gdb)) => {
                    _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(gdb), signal)
                }
                (signal, None) => bail!("stopped by {signal}"),
            }
        }
        Ok(all.iter().map(|it| it.any() == Some(true)).collect())
    }

    pub fn wait_for_client(&self, listener: BorrowedFd<'_>) -> Result<()> {
        while !self.wait(&[listener], PollTimeout::NONE)?[0] {}
        Ok(())
    }

    /// Serves the GDB that we have started, and tells how it ended.
    pub fn serve_own_gdb(mut self, listener: UnixListener) -> Result<ExitStatus> {
        loop {
            if let Some(ending) = self.local_gdb.and_then(child_ending) {
                return Ok(ending);
            } else if self.wait(&[listener.as_fd()], PollTimeout::NONE)?[0] {
                // GDB hangs up without a word when it quits.
                _ = self.serve(Connection::from_socket(listener.accept()?.0)?);
                self.target = None;
            }
        }
    }

    /// Takes what GDB has sent.
    fn receive(&mut self, gdb: &mut Connection) -> io::Result<()> {
        gdb.fill()?;
        while let Some(incoming) = gdb.next()? {
            match incoming {
                Incoming::Packet(packet) => self.waiting.push_back(packet),
                Incoming::Interrupt => self.is_interrupted = true,
                Incoming::Repeat => {}
                Incoming::Malformed(why) => {
                    eprintln!("wavescope: a packet was dropped: {why}");
                    if !gdb.acknowledges {
                        gdb.send(b"E01")?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Answers GDB until it hangs up. The program is killed then, unless GDB has let it go.
    pub fn serve(&mut self, mut gdb: Connection) -> Result<()> {
        let error = loop {
            let progress = match self.waiting.pop_front() {
                Some(packet) => self.answer(&mut gdb, &packet),
                None => self
                    .wait(&[gdb.input()], PollTimeout::NONE)
                    .and_then(|ready| if ready[0] { Ok(self.receive(&mut gdb)?) } else { Ok(()) }),
            };
            match progress {
                Ok(()) if self.is_finished && self.target.is_some() => {
                    return self.wait_for_detached();
                }
                Ok(()) => {}
                Err(error) => break error,
            }
        };
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(BrokenPipe | ConnectionReset | UnexpectedEof) if self.target.is_none() => Ok(()),
            Some(BrokenPipe | ConnectionReset | UnexpectedEof) => {
                bail!("the connection to GDB was lost, so the program was killed")
            }
            _ => Err(error),
        }
    }
}
