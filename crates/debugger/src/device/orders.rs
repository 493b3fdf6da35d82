//! What the server and a runner say to each other.

use crate::Watch;
use crate::condition::Condition;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::PathBuf;
use wavescope_engine::{LaneState, WaveId};
use wavescope_findings::{AccessKind, Fault, Kind, Thread, Trace};

/// Counts the moves of waves, and the user's changes.
pub type Time = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Focus {
    pub wave: WaveId,
    pub lane: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakpoint {
    pub address: u64,
    /// One must hold, unless there are none.
    pub conditions: Vec<Condition>,
    /// It stops even if none does.
    pub exempt: Option<WaveId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traps {
    pub breakpoints: Vec<Breakpoint>,
    /// Each with the lane whose memory it means.
    pub watches: Vec<(Watch, Focus)>,
    /// The waves that may stop. None means all.
    pub waves: Option<Vec<WaveId>>,
}

/// A lane that is about to run an instruction. Each field that is set narrows it down.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Goal {
    /// In order.
    pub addresses: Option<Vec<u64>>,
    pub lane: Option<Focus>,
    pub other_than: Option<Focus>,
    pub group: Option<u64>,
    pub touches: Option<(Range<u64>, AccessKind)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stepping {
    pub focus: Focus,
    /// It goes on while it stays in here.
    pub range: Range<u64>,
    /// Where the lane stood at first.
    pub origin: Option<u64>,
    pub has_moved: bool,
    /// It goes on while the code's mask leaves the lane out.
    pub skips_inactive: bool,
}

/// What makes two faults one finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mistake(Kind, [Trace; 2]);

impl Mistake {
    pub fn of(fault: &Fault) -> Mistake {
        let mut traces =
            [fault.trace.clone(), fault.problem.other_trace().cloned().unwrap_or_default()];
        traces.sort();
        Mistake(fault.problem.kind(), traces)
    }
}

/// How to run forwards. The runner gives it back, brought up to date.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub traps: Traps,
    pub step: Option<Stepping>,
    pub goal: Option<Goal>,
    /// The waves whose end is an event.
    pub tracked: Vec<WaveId>,
    /// Waves that have been reported at an address, and have not moved since.
    pub reported: Vec<(WaveId, u64)>,
    /// These are not stopped at again.
    pub known: Vec<Mistake>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// With the lanes that are there.
    Breakpoint(u64),
    Watched(Watch),
    Stepped,
    Reached,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    /// Its slice of time is over.
    Paused,
    /// No wave that may run is left.
    Idle,
    Stopped(Focus, Cause),
    /// They happened in the move that began at this time.
    Found(Vec<Fault>, Time),
    Ended(WaveId),
    /// Every wave polls memory.
    Stalled,
    Over,
}

/// Something other than the scheduler's own choice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Deviation {
    Moves(WaveId, u64),
    Write(Focus, u64, Vec<u8>),
}

impl Deviation {
    pub fn duration(&self) -> u64 {
        if let Deviation::Moves(_, count) = self { *count } else { 1 }
    }
}

/// By their first times.
pub type Deviations = Vec<(Time, Deviation)>;

/// What to look out for in a replay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Search {
    Nothing,
    Traps(Traps),
    Goal(Goal),
    Trail(Trail),
}

/// The instructions that a lane runs, and whether they set off these watches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trail {
    pub focus: Focus,
    pub traps: Traps,
    pub skips_inactive: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landing {
    pub time: Time,
    pub focus: Focus,
    pub cause: Cause,
    pub stack: Stack,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stack {
    /// The lane's own address, and then each return address.
    pub addresses: Vec<u64>,
    /// What a function has just returned: two integer registers, and two vector ones.
    pub result: [u64; 4],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaneInfo {
    pub thread: Thread,
    /// None if it has ended, or never existed.
    pub place: Option<(LaneState, u64)>,
}

/// Each names its answer.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// `(Plan, Event, Time, Deviations)`
    Go(Box<Plan>),
    /// `(Time, Vec<Landing>)`, oldest first. It may pause before `until`.
    Replay { deviations: Deviations, until: Time, search: Search },
    /// `Vec<WaveId>`
    Waves,
    /// `Vec<LaneInfo>`
    Lanes(WaveId),
    /// `Stack`
    Stack(Focus),
    /// `Option<Vec<u8>>`, which may be short.
    Read(Focus, u64, usize),
    /// `bool`
    Write(Focus, u64, Vec<u8>),
    /// `bool`. The new runner connects to the server.
    Fork,
    /// `()`, once the file has what the launch has done. This ends the runner if `ends`.
    Report { path: PathBuf, ends: bool },
    /// `()`
    Refresh { changes: Option<PathBuf>, may_change: bool },
}
