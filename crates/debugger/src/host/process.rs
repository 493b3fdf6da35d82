//! Starts, resumes and stops the program's threads. Whenever one stops, all do.

use super::registers::{Layout, Place, Register};
use super::system::{self, EXTENDED, FLOATING, GENERAL};
use super::traps::{self, Memory};
use crate::Watch;
use anyhow::{Context, Result, bail};
use nix::libc;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::{fs, mem};

pub type Tid = i32;

const ENTRY_POINT: u64 = 9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Continue,
    /// One instruction, and more while they lie in the range.
    Step(Range<u64>),
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Signal(Tid, i32),
    Breakpoint(Tid),
    Watched(Tid, Watch),
    Executed,
    Ended(ExitStatus),
}

#[derive(Default)]
struct Thread {
    /// None while it is stopped.
    doing: Option<Action>,
    /// Whether it was last resumed for a step.
    steps: bool,
    /// A `SIGSTOP` of ours is on its way.
    owes_stop: bool,
    /// What happened while it was being stopped.
    unreported: Option<Event>,
    /// For it to take when it next runs.
    signal: i32,
    watches: Vec<Watch>,
}

pub struct Process {
    pub pid: Tid,
    pub memory: Memory,
    /// They reach the program without a stop.
    pub passed_signals: BTreeSet<i32>,
    /// The terminal's interrupt is for the debugger, which shares the terminal.
    pub ignores_terminal: bool,
    threads: BTreeMap<Tid, Thread>,
    watches: Vec<Watch>,
    /// The process's own ending, or its new program.
    upheaval: Option<Event>,
    is_gone: bool,
}

fn program_counter(tid: Tid) -> Option<u64> {
    Some(ptrace::getregs(Pid::from_raw(tid)).ok()?.rip)
}

fn set_program_counter(tid: Tid, rip: u64) -> nix::Result<()> {
    let tid = Pid::from_raw(tid);
    ptrace::setregs(tid, libc::user_regs_struct { rip, ..ptrace::getregs(tid)? })
}

impl Process {
    /// It stops at the program's entry point, with its libraries loaded.
    pub fn start(command: &mut Command) -> Result<Process> {
        let name = command.get_program().display().to_string();
        let child = system::trace_from_start(command)
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        let pid = child.id() as Tid;
        system::wait(pid, true);
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT;
        ptrace::setoptions(Pid::from_raw(pid), options).context("cannot trace the program")?;
        let mut process = Process {
            pid,
            memory: Memory::open(pid).context("cannot reach the program's memory")?,
            passed_signals: BTreeSet::new(),
            ignores_terminal: false,
            threads: [(pid, Thread::default())].into(),
            watches: Vec::new(),
            upheaval: None,
            is_gone: false,
        };
        match process.run_to_entry() {
            Event::Ended(status) => bail!("{name} ended while it was being loaded, with {status}"),
            _ => Ok(process),
        }
    }

    /// The program has just been executed. Tells how it got there, or why it did not.
    pub fn run_to_entry(&mut self) -> Event {
        let vector = self.file("auxv").unwrap_or_default();
        let pairs =
            vector.as_chunks().0.as_chunks::<2>().0.iter().map(|it| it.map(u64::from_le_bytes));
        let entry = pairs.filter(|pair| pair[0] == ENTRY_POINT).map(|pair| pair[1]).collect();
        let passed = mem::replace(&mut self.passed_signals, (1..=64).collect());
        self.resume(&|_| Some(Action::Continue), &entry, Vec::new());
        let event = loop {
            if let Some(event) = self.next_event(true) {
                break event;
            }
        };
        self.stop();
        self.memory.set_breakpoints(&BTreeSet::new());
        self.passed_signals = passed;
        event
    }

    pub fn file(&self, name: &str) -> std::io::Result<Vec<u8>> {
        fs::read(format!("/proc/{}/{name}", self.pid))
    }

    pub fn threads(&self) -> impl Iterator<Item = Tid> {
        self.threads.keys().copied()
    }

    pub fn thread_name(&self, tid: Tid) -> String {
        String::from_utf8_lossy(&self.file(&format!("task/{tid}/comm")).unwrap_or_default())
            .trim()
            .into()
    }

    /// Whether anything can still happen.
    pub fn is_running(&self) -> bool {
        self.threads.is_empty() || self.threads.values().any(|it| it.doing.is_some())
    }

    pub fn deliver(&mut self, tid: Tid, signal: i32) {
        self.threads.entry(tid).and_modify(|thread| thread.signal = signal);
    }

    /// What happened to one of these threads as it was last stopped.
    pub fn take_unreported(&mut self, is_resumed: impl Fn(Tid) -> bool) -> Option<Event> {
        let mut resumed = self.threads.iter_mut().filter(|(tid, _)| is_resumed(**tid));
        self.upheaval.take().or_else(|| resumed.find_map(|(_, thread)| thread.unreported.take()))
    }

    /// `watches` are pieces that the processor can watch.
    pub fn resume(
        &mut self,
        action: &dyn Fn(Tid) -> Option<Action>,
        breakpoints: &BTreeSet<u64>,
        watches: Vec<Watch>,
    ) {
        self.memory.set_breakpoints(breakpoints);
        self.watches = watches;
        for tid in self.threads().collect::<Vec<_>>() {
            self.restart(tid, action(tid));
        }
    }

    fn restart(&mut self, tid: Tid, action: Option<Action>) {
        let (Some(thread), Some(action)) = (self.threads.get_mut(&tid), action) else { return };
        if thread.watches != self.watches && traps::set_watches(tid, &self.watches).is_ok() {
            thread.watches.clone_from(&self.watches);
        }
        thread.steps = action != Action::Continue;
        let request = if thread.steps { libc::PTRACE_SINGLESTEP } else { libc::PTRACE_CONT };
        // A thread that has been killed meanwhile reports that by itself.
        _ = system::restart(request, tid, mem::take(&mut thread.signal));
        thread.doing = Some(action);
    }

    /// The next thing that the debugger must hear of. Other threads run on until [`Process::stop`].
    pub fn next_event(&mut self, blocks: bool) -> Option<Event> {
        while self.upheaval.is_none() {
            let (tid, status) = self.wait(blocks)?;
            let doing = self.threads.get_mut(&tid).and_then(|it| it.doing.take());
            match (self.examine(tid, status, doing.is_some()), doing) {
                (Some(Event::Signal(_, libc::SIGTRAP)), Some(Action::Step(range)))
                    if program_counter(tid).is_some_and(|pc| range.contains(&pc)) =>
                {
                    self.restart(tid, Some(Action::Step(range)));
                }
                (Some(event), _) => return Some(event),
                (None, doing) => self.restart(tid, doing.filter(|_| self.upheaval.is_none())),
            }
        }
        self.upheaval.take()
    }

    fn wait(&mut self, blocks: bool) -> Option<(Tid, ExitStatus)> {
        let change = system::wait(-1, blocks);
        // With no child left, it must have been killed.
        if change.is_none() && blocks {
            return Some((self.pid, ExitStatus::from_raw(libc::SIGKILL)));
        }
        change
    }

    pub fn stop(&mut self) {
        for (&tid, thread) in self.threads.iter_mut().filter(|(_, it)| it.doing.is_some()) {
            if !mem::replace(&mut thread.owes_stop, true) {
                system::signal_thread(self.pid, tid, libc::SIGSTOP);
            }
        }
        while self.threads.values().any(|it| it.doing.is_some()) {
            let Some((tid, status)) = self.wait(true) else { return };
            let doing = self.threads.get_mut(&tid).and_then(|it| it.doing.take());
            match (self.examine(tid, status, false), doing) {
                // A breakpoint is hit again, and GDB sees for itself that a thread has stepped.
                (Some(Event::Breakpoint(_)), _)
                | (Some(Event::Signal(_, libc::SIGTRAP)), Some(Action::Step(_))) => {}
                (event, _) => drop(
                    self.threads
                        .entry(tid)
                        .and_modify(|it| it.unreported = event.or(it.unreported)),
                ),
            }
        }
    }

    /// Deals with a change. None if the debugger need not know. New threads start if `runs`.
    fn examine(&mut self, tid: Tid, status: ExitStatus, runs: bool) -> Option<Event> {
        let Some(signal) = status.stopped_signal() else {
            self.threads.remove(&tid);
            if tid == self.pid {
                (self.upheaval, self.is_gone) = (Some(Event::Ended(status)), true);
                self.threads.clear();
            }
            return None;
        };
        let message = || ptrace::getevent(Pid::from_raw(tid)).ok().map(|it| it as Tid);
        match status.into_raw() >> 16 {
            libc::PTRACE_EVENT_EXIT => {
                self.threads.remove(&tid);
                _ = system::restart(libc::PTRACE_CONT, tid, 0);
            }
            libc::PTRACE_EVENT_EXEC => {
                self.threads = [(self.pid, Thread::default())].into();
                self.memory = Memory::open(self.pid).ok()?;
                self.upheaval = Some(Event::Executed);
            }
            libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK => self.adopt(message()?, runs),
            // A new thread or child may stop before its parent tells of it. It stays stopped.
            _ if !self.threads.contains_key(&tid) => {}
            _ => return self.signalled(tid, signal),
        }
        None
    }

    /// Follows a new thread, and lets a new process go.
    fn adopt(&mut self, new: Tid, runs: bool) {
        if system::signal_information(new).is_err()
            && system::wait(new, true).is_none_or(|(_, status)| status.stopped_signal().is_none())
        {
            return;
        }
        // Its first stop may be unreported yet.
        system::wait(new, false);
        if fs::exists(format!("/proc/{}/task/{new}", self.pid)).unwrap_or(false) {
            self.threads.insert(new, Thread::default());
            self.restart(new, runs.then_some(Action::Continue));
        } else {
            _ = self.memory.clean(new);
            _ = system::restart(libc::PTRACE_DETACH, new, 0);
        }
    }

    fn signalled(&mut self, tid: Tid, signal: i32) -> Option<Event> {
        let thread = self.threads.get_mut(&tid)?;
        // A stop of the whole process has no information, and has been reported as a signal.
        let code = ptrace::getsiginfo(Pid::from_raw(tid)).ok()?.si_code;
        match signal {
            libc::SIGSTOP if mem::take(&mut thread.owes_stop) => None,
            libc::SIGINT if code == libc::SI_KERNEL && self.ignores_terminal => None,
            libc::SIGTRAP => {
                let start = program_counter(tid)?.wrapping_sub(1);
                if code == libc::SI_KERNEL && self.memory.has_breakpoint(start) {
                    return set_program_counter(tid, start).ok().map(|()| Event::Breakpoint(tid));
                }
                let hit = traps::take_hit(tid, &thread.watches);
                Some(hit.map_or(Event::Signal(tid, signal), |it| Event::Watched(tid, it)))
            }
            // GDB steps round the handler of a signal that comes during a step.
            _ if self.passed_signals.contains(&signal) && !thread.steps => {
                thread.signal = signal;
                None
            }
            _ => Some(Event::Signal(tid, signal)),
        }
    }

    /// Lets the stopped program run on by itself.
    pub fn detach(&mut self) {
        self.memory.set_breakpoints(&BTreeSet::new());
        self.watches.clear();
        while let Some(tid) = self.threads.iter().find(|(_, it)| it.owes_stop).map(|(&tid, _)| tid)
        {
            self.restart(tid, Some(Action::Continue));
            self.stop();
            self.threads.entry(tid).and_modify(|thread| {
                if let Some(Event::Signal(_, signal)) = thread.unreported.take() {
                    thread.signal = signal;
                }
            });
        }
        for (tid, thread) in mem::take(&mut self.threads) {
            _ = traps::set_watches(tid, &[]);
            _ = system::restart(libc::PTRACE_DETACH, tid, thread.signal);
        }
    }

    pub fn signal_information(&self, tid: Tid) -> Option<Vec<u8>> {
        system::signal_information(tid).ok().map(Vec::from)
    }

    fn state(&self, tid: Tid, layout: &Layout, place: Place) -> nix::Result<(usize, Vec<u8>)> {
        if let Place::General(_) = place {
            return Ok((GENERAL, system::get_registers(tid, GENERAL)?));
        }
        let get = |set| Ok((set, system::get_registers(tid, set)?));
        let (set, mut area) = get(EXTENDED).or_else(|_: nix::Error| get(FLOATING))?;
        layout.fill_in(&mut area);
        Ok((set, area))
    }

    pub fn read_registers(
        &self,
        tid: Tid,
        layout: &Layout,
        registers: &[Register],
    ) -> Option<Vec<u8>> {
        let is_general = |it: &Register| matches!(it.place, Place::General(_));
        let mut values = Vec::new();
        for alike in registers.chunk_by(|a, b| is_general(a) == is_general(b)) {
            let (_, state) = self.state(tid, layout, alike[0].place).ok()?;
            alike.iter().try_for_each(|it| it.read(&state).map(|value| values.extend(value)))?;
        }
        Some(values)
    }

    pub fn write_register(
        &self,
        tid: Tid,
        layout: &Layout,
        register: &Register,
        value: &[u8],
    ) -> Option<()> {
        let (set, mut state) = self.state(tid, layout, register.place).ok()?;
        register.write(&mut state, value)?;
        system::set_registers(tid, set, &mut state).ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_gone {
            _ = nix::sys::signal::kill(Pid::from_raw(self.pid), nix::sys::signal::SIGKILL);
        }
        while !self.is_gone {
            self.next_event(true);
        }
    }
}
