//! The process that holds a launch, and the server's handle on it.

#![allow(unsafe_code)]

use super::Loaded;
use super::motion::Machine;
use super::orders::{Focus, LaneInfo, Order};
use super::sight::Setting;
use anyhow::{Context, Result, ensure};
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{ForkResult, fork};
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use wavescope_capture::wire::{Progress, line};
use wavescope_capture::{Block, Capture, Memory};
use wavescope_engine::{Buffer, Heap, Host, LaneState, Program, Region, step_through};
use wavescope_findings::{
    AllocationId, AllocationKind, Config, Fault, is_excused, meaning_of_trap,
};
use wavescope_ir::{FunctionId, Space};

/// For variables that the capture has no address for. No device gives out these.
const SPARE_ADDRESSES: u64 = 0x1800_0000_0000;

/// The engine's host, in a runner.
pub struct Surroundings {
    hostcalls: wavescope_hostcall::Service,
    bpf: Option<Arc<wavescope_bpf::Loaded>>,
    kernel: String,
    memory: Memory,
    config: Config,
    notes: Mutex<Notes>,
    has_faults: AtomicBool,
    has_stalled: AtomicBool,
    /// Whether a program is there that could still write what the waves poll.
    has_hope: AtomicBool,
    is_live: bool,
}

#[derive(Default)]
struct Notes {
    faults: Vec<Fault>,
    printed: Vec<u8>,
    reached: BTreeSet<AllocationId>,
}

impl Surroundings {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_faults.load(Relaxed)
    }

    pub fn take_faults(&self) -> Vec<Fault> {
        self.has_faults.store(false, Relaxed);
        std::mem::take(&mut self.notes().faults)
    }

    #[inline]
    pub fn take_stall(&self) -> bool {
        self.has_stalled.load(Relaxed) && self.has_stalled.swap(false, Relaxed)
    }

    fn progress(&self) -> Progress {
        let mut notes = self.notes();
        let reached =
            self.memory.blocks.iter().filter(|it| self.is_live && notes.reached.contains(&it.id));
        let memory = Memory { blocks: reached.cloned().collect(), heap: Default::default() };
        Progress { printed: std::mem::take(&mut notes.printed), memory, ..Progress::default() }
    }

    fn refresh(&self, changes: Option<&Path>, may_change: bool) -> Result<()> {
        self.has_hope.store(may_change, Relaxed);
        for block in changes.map(Progress::take).transpose()?.unwrap_or_default().memory.blocks {
            let own = self.memory.block(block.id).and_then(|it| it.buffer.as_ref());
            own.zip(block.buffer).inspect(|(own, new)| own.copy_from(0, new, 0..new.size()));
        }
        Ok(())
    }
}

impl Host for Surroundings {
    fn region_near(&self, address: u64) -> Option<Region> {
        if let Some(program) = &self.bpf {
            return program.machine.region_near(address);
        }
        let block = self.memory.block_near(address)?;
        self.notes().reached.insert(block.id);
        Some(block.region())
    }

    fn in_parallel(&self, work: &(dyn Fn() + Sync)) {
        work();
    }

    fn print(&self, text: &[u8]) {
        self.notes().printed.extend(text);
    }

    fn call(&self, call: wavescope_engine::ExternalCall<'_>) -> Option<u64> {
        match &self.bpf {
            Some(program) => program.machine.call(call),
            None => self.hostcalls.call(call),
        }
    }

    fn pause(&self) -> bool {
        self.has_stalled.store(self.is_live, Relaxed);
        self.has_hope.load(Relaxed)
    }

    fn is_suppressed(&self, fault: &Fault) -> bool {
        self.config.suppresses(&self.kernel, fault)
    }

    fn notice(&self, fault: &Fault) {
        let meant = meaning_of_trap(fault);
        let fault = meant.as_ref().unwrap_or(fault);
        if !self.is_suppressed(fault) && !is_excused(&self.kernel, fault) {
            let numbered = self.bpf.as_ref().map(|it| it.machine.with_packet(fault));
            self.notes().faults.push(numbered.unwrap_or_else(|| fault.clone()));
            self.has_faults.store(true, Relaxed);
        }
    }
}

/// Gives the module's variables their addresses, and adds those that the capture lacks.
pub fn load(module: &Loaded, capture: &mut Capture) -> Result<Program> {
    let (mut known, mut missing) = (capture.variables.iter().peekable(), Vec::new());
    let addresses = module.module.variables.iter().map(|variable| {
        let is_stored =
            matches!(variable.space, Space::Global | Space::Constant) && !variable.external;
        let own = known.next_if(|(name, _)| is_stored && *name == variable.name);
        own.map(|it| it.1).or_else(|| {
            missing.extend(is_stored.then_some(variable));
            is_stored.then_some(SPARE_ADDRESSES + ((missing.len() as u64) << 32))
        })
    });
    let program =
        Program::new(module.module.clone(), addresses.map(Option::unwrap_or_default).collect());
    for (variable, number) in missing.into_iter().zip(1..) {
        let buffer =
            Buffer::new(variable.size, false).context("there is no memory for the variables")?;
        program.initialize(variable, &buffer);
        let (id, base) = (AllocationId(u64::MAX - number), SPARE_ADDRESSES + (number << 32));
        let (size, buffer) = (variable.size, Some(Arc::new(buffer)));
        let region = Region { id, base, size, buffer, readable: true, writable: true };
        capture
            .memory
            .blocks
            .push(Block::new(region, AllocationKind::Variable(variable.name.clone())));
    }
    capture.memory.blocks.sort_by_key(|it| it.base);
    Ok(program)
}

/// Where runners connect.
pub struct Meeting {
    path: PathBuf,
    listener: UnixListener,
}

impl Meeting {
    pub fn open(directory: &Path) -> Result<Meeting> {
        let path = directory.join("runners");
        _ = std::fs::remove_file(&path);
        Ok(Meeting { listener: UnixListener::bind(&path)?, path })
    }
}

/// A runner ends when the server drops this.
pub struct Runner(BufReader<UnixStream>);

/// Tells whether this is the child. The connection is made first, so it cannot be waited for in vain.
fn split(meeting: &Path) -> Result<Option<Runner>> {
    let link = UnixStream::connect(meeting)?;
    // SAFETY: the server and its runners have one thread.
    Ok(matches!(unsafe { fork() }?, ForkResult::Child).then(|| Runner(BufReader::new(link))))
}

impl Runner {
    /// `is_live` says that a program waits for the launch.
    pub fn start(
        meeting: &Meeting,
        (module, program, kernel): (&Loaded, &Program, FunctionId),
        capture: Capture,
        is_live: bool,
    ) -> Result<Runner> {
        let Some(mut link) = split(&meeting.path)? else { return Runner::accept(meeting) };
        let own = std::os::fd::AsRawFd::as_raw_fd(link.0.get_ref()) as u32;
        // SAFETY: the child never returns to the owners of the server's descriptors.
        unsafe {
            for (first, last) in [(0, 1), (3, own - 1), (own + 1, u32::MAX)] {
                libc::syscall(libc::SYS_close_range, first, last, 0);
            }
            _ = signal(Signal::SIGCHLD, SigHandler::SigIgn);
        }
        let serve = || link.serve(&meeting.path, (module, program, kernel), capture, is_live);
        let status = catch_unwind(AssertUnwindSafe(serve)).is_ok_and(|it| it.is_ok());
        // SAFETY: nothing of the server's may be dropped here.
        unsafe { libc::_exit((!status).into()) }
    }

    fn accept(meeting: &Meeting) -> Result<Runner> {
        Ok(Runner(BufReader::new(meeting.listener.accept()?.0)))
    }

    pub fn fork(&mut self, meeting: &Meeting) -> Result<Runner> {
        ensure!(self.ask::<bool>(&Order::Fork)?, "the system refused a process for a checkpoint");
        Runner::accept(meeting)
    }

    fn send(&mut self, message: &impl serde::Serialize) -> Result<()> {
        Ok(self.0.get_mut().write_all(&line(message))?)
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    pub fn ask<T: DeserializeOwned>(&mut self, order: &Order) -> Result<T> {
        let answer = self.send(order).and_then(|()| self.receive());
        answer.ok().context("the process that ran the launch has died, perhaps for lack of memory")
    }

    fn serve(
        &mut self,
        meeting: &Path,
        (module, program, kernel): (&Loaded, &Program, FunctionId),
        Capture { kernel: name, parameters, suppressions, memory, .. }: Capture,
        is_live: bool,
    ) -> Result<()> {
        let (kernel, heap) = (program.stepped_kernel(kernel), Heap::default());
        heap.restore(&memory.heap);
        let (notes, has_faults, has_stalled) = Default::default();
        let (config, has_hope) = (Config { suppressions, ..Config::default() }, is_live.into());
        let host = Surroundings {
            hostcalls: Default::default(),
            bpf: module.bpf.clone(),
            kernel: module.bpf.as_ref().map_or(name, |it| it.machine.program.clone()),
            memory,
            config,
            notes,
            has_faults,
            has_stalled,
            has_hope,
            is_live,
        };
        let (setting, mut ending) = (Setting { module, parameters: &parameters }, None);
        let outcome = step_through(&parameters.launch(&kernel, &heap), &host, |stepper| {
            ending = Some(self.obey(&mut Machine::new(stepper, setting, &host), meeting));
        });
        let path = ending.context("the launch cannot start")??;
        let wavescope_engine::Outcome { ending, faults, footprints, dropped } = outcome;
        let mut progress =
            Progress { ending: Some(ending), faults, footprints, dropped, ..host.progress() };
        if let Some(program) = &module.bpf {
            progress.printed = program.machine.finish()?;
        }
        progress.memory.heap = heap.image().context("there is no memory for the heap")?;
        progress.write(&path)?;
        self.send(&())
    }

    /// Returns the file for the final report.
    fn obey(&mut self, machine: &mut Machine<'_, '_>, meeting: &Path) -> Result<PathBuf> {
        loop {
            match self.receive()? {
                Order::Go(mut plan) => {
                    let mut deviations = Vec::new();
                    let event = machine.go(&mut plan, &mut deviations);
                    self.send(&(plan, event, machine.time, deviations))
                }
                Order::Replay { deviations, until, search } => {
                    let landings = machine.replay(&deviations, until, &search);
                    self.send(&(machine.time, landings))
                }
                Order::Waves => self.send(&machine.stepper.waves()),
                Order::Lanes(wave) => {
                    let describe = |lane| {
                        let sight = machine.sight(Focus { wave, lane });
                        let mut place = machine.stepper.lane_state(wave, lane).zip(sight.address());
                        if sight.active_lanes() >> lane & 1 == 0 {
                            place = place.map(|(_, address)| (LaneState::Diverged, address));
                        }
                        LaneInfo { thread: machine.stepper.thread(wave, lane), place }
                    };
                    self.send(
                        &(0..machine.setting.module.wave_size()).map(describe).collect::<Vec<_>>(),
                    )
                }
                Order::Stack(focus) => self.send(&machine.sight(focus).stack()),
                Order::Read(focus, address, length) => {
                    let mut bytes = vec![0; length];
                    let count = machine.sight(focus).read(address, &mut bytes, Some(0));
                    self.send(&count.map(|count| &bytes[..count]))
                }
                Order::Write(focus, address, bytes) => {
                    self.send(&machine.write(focus, address, &bytes))
                }
                Order::Fork => match split(meeting) {
                    Ok(Some(link)) => {
                        *self = link;
                        continue;
                    }
                    result => self.send(&result.is_ok()),
                },
                Order::Report { path, ends: true } => return Ok(path),
                Order::Report { path, .. } => self.send(&machine.host.progress().write(&path)?),
                Order::Refresh { changes, may_change } => {
                    self.send(&machine.host.refresh(changes.as_deref(), may_change)?)
                }
            }?;
        }
    }
}
