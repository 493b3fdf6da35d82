//! Why the program stopped, as GDB is told.

use super::Session;
use crate::device::orders::{Cause, Focus};
use crate::host::registers::{RIP, RSP};
use crate::host::{Event, Tid};
use crate::{WatchKind, signals};
use anyhow::Result;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use wavescope_findings::Kind;

pub enum Stop {
    Signal(Tid, u8),
    /// A trap of this cause.
    At(Tid, Cause),
    NoHistory(Tid),
    Executed,
    WaveGone(Tid),
    NothingResumed,
    Ended(ExitStatus),
}

/// GDB tests a condition that it did not send, and only for the lane that it sees. If it reads
/// that lane's variables and then goes on without showing a stop, it gets the next lane.
pub struct LaneTrial {
    thread: Tid,
    first: u32,
    untried: u64,
    pub has_read: bool,
}

/// No trap will do, since GDB takes one for the end of a step.
pub fn signal_for(kind: Kind) -> u8 {
    match kind {
        Kind::OutOfBounds | Kind::UseAfterFree | Kind::AccessRights => signals::SEGMENTATION,
        Kind::Misaligned => signals::BUS,
        Kind::Trap | Kind::InvalidFree => signals::ABORT,
        _ => signals::EMULATION,
    }
}

impl From<Event> for Stop {
    fn from(event: Event) -> Stop {
        match event {
            Event::Signal(thread, signal) => Stop::Signal(thread, signals::from_linux(signal)),
            Event::Breakpoint(thread) => Stop::At(thread, Cause::Breakpoint(0)),
            Event::Watched(thread, watch) => Stop::At(thread, Cause::Watched(watch)),
            Event::Executed => Stop::Executed,
            Event::Ended(status) => Stop::Ended(status),
        }
    }
}

impl Session<'_> {
    /// Makes a wave show this lane, and returns its thread.
    pub(super) fn show(&mut self, focus: Focus) -> Result<Tid> {
        let target = self.target()?;
        let thread = target.expose(focus.wave)?;
        target.waves.get_mut(thread).into_iter().for_each(|wave| wave.focus = focus);
        Ok(thread)
    }

    pub(super) fn stop_lane(&mut self, mut focus: Focus, cause: Cause) -> Result<Stop> {
        // A wave keeps the lane that it shows, if that is among those at the breakpoint.
        let shown =
            self.target()?.waves.iter().map(|it| it.1.focus).find(|it| it.wave == focus.wave);
        if let (Cause::Breakpoint(lanes), Some(shown)) = (cause, shown) {
            focus = if lanes >> shown.lane & 1 == 1 { shown } else { focus };
        }
        let thread = self.show(focus)?;
        let address = self.target()?.stack(thread)?.unwrap_or_default().addresses[0];
        self.target()?
            .waves
            .get_mut(thread)
            .into_iter()
            .for_each(|it| it.reported_at = Some(address));
        if let (Cause::Breakpoint(lanes), false) = (cause, self.traps.has_conditions(address)) {
            let untried = lanes & !(1 << focus.lane);
            self.lane_trial =
                Some(LaneTrial { thread, first: focus.lane, untried, has_read: false });
        }
        Ok(Stop::At(thread, cause))
    }

    /// GDB is about to step this thread, perhaps over a breakpoint whose condition was false.
    pub(super) fn try_next_lane(&mut self, stepped: Option<Tid>) -> Option<Stop> {
        let trial =
            self.lane_trial.take().filter(|it| it.has_read && Some(it.thread) == stepped)?;
        let lane = &mut self.target.as_mut()?.waves.get_mut(trial.thread)?.focus.lane;
        *lane = if trial.untried == 0 { trial.first } else { trial.untried.trailing_zeros() };
        let (thread, untried) = (trial.thread, trial.untried & trial.untried.checked_sub(1)?);
        self.lane_trial = Some(LaneTrial { untried, has_read: false, ..trial });
        Some(Stop::At(thread, Cause::Breakpoint(0)))
    }

    /// A capture begins in its first wave.
    pub(super) fn describe_first_stop(&mut self) -> Result<String> {
        let Some(target) = &mut self.target else { return Ok("W00".into()) };
        if self.last_stop.is_empty() {
            let pid = target.pid;
            let first = target.review_waves()?.first().map_or(Ok(pid), |&it| target.expose(it))?;
            self.describe(Stop::Signal(first, signals::TRAP))?;
        }
        Ok(self.last_stop.clone())
    }

    pub(super) fn describe(&mut self, stop: Stop) -> Result<Vec<u8>> {
        let knows = |feature: &str| self.client.features.contains(feature);
        let pid = self.target.as_ref().map_or(0, |it| it.pid);
        let (thread, signal, reason) = match stop {
            Stop::Signal(thread, signal) => (thread, signal, String::new()),
            Stop::At(thread, Cause::Reached) => (thread, signals::NONE, String::new()),
            Stop::At(thread, Cause::Breakpoint(_)) if knows("swbreak+") => {
                (thread, signals::TRAP, "swbreak:;".into())
            }
            Stop::At(thread, Cause::Watched(watch)) => {
                let kind = match watch.kind {
                    WatchKind::Write => "",
                    WatchKind::Read => "r",
                    WatchKind::Access => "a",
                };
                (thread, signals::TRAP, format!("{kind}watch:{:x};", watch.address))
            }
            Stop::At(thread, _) => (thread, signals::TRAP, String::new()),
            Stop::NoHistory(thread) => (thread, signals::TRAP, "replaylog:begin;".into()),
            Stop::Executed => {
                let path = self
                    .target
                    .as_ref()
                    .map(|it| hex::encode(it.executable.as_os_str().as_bytes()));
                (
                    pid,
                    signals::TRAP,
                    path.filter(|_| knows("exec-events+"))
                        .map_or(String::new(), |it| format!("exec:{it};")),
                )
            }
            Stop::WaveGone(thread) => return Ok(format!("w00;{}", self.thread_text(thread)).into()),
            Stop::NothingResumed if knows("no-resumed+") => return Ok(b"N".into()),
            Stop::NothingResumed => (pid, signals::NONE, String::new()),
            Stop::Ended(status) => {
                let process = if knows("multiprocess+") {
                    format!(";process:{pid:x}")
                } else {
                    String::new()
                };
                self.target = None;
                return Ok(match status.signal() {
                    Some(signal) => format!("X{:02x}{process}", signals::from_linux(signal)).into(),
                    None => format!("W{:02x}{process}", status.code().unwrap_or(0)).into(),
                });
            }
        };
        self.current = thread;
        self.last_stop = format!("T{signal:02x}{reason}thread:{};", self.thread_text(thread));
        // After an `exec`, GDB does not know the registers yet.
        for number in [RSP, RIP].into_iter().filter(|_| !reason.starts_with("exec")) {
            let value = self.read_registers(number..number + 1).map(hex::encode);
            self.last_stop.extend(value.map(|it| format!("{number:02x}:{it};")));
        }
        Ok(self.last_stop.clone().into())
    }
}
