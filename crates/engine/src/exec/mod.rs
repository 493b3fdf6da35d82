//! Runs a launch: a [`Core`] for each processor, each running one group's waves in turn.

mod barrier;
mod calls;
mod cluster;
mod events;
mod external;
mod faults;
mod gang;
mod group;
mod interpret;
mod intrinsics;
mod lockstep;
mod meeting;
mod polling;
pub(crate) mod printf;
mod recent;
mod run;
mod schedule;
mod stall;
mod stepper;
mod taint;
mod units;
mod wave;

pub(crate) use faults::Key;
pub(crate) use gang::GANG_SIZE;
pub(crate) use group::{FIRST_TEAM_BARRIER, Group};
pub(crate) use intrinsics::either_origin;
pub use run::run;
pub use stepper::{Activation, LaneState, Stepper, Touch, Upcoming, WaveId, step_through};
pub(crate) use taint::{Cause, Derived, Source};
pub(crate) use wave::Wave;

use crate::code::{Kernel, Pc};
use crate::lanes::Window;
use crate::memory::{Aim, Footprints, Tallies};
use crate::race::Conflict;

/// What a step returns when the running lanes have stopped: they ended, or wait for something.
pub(crate) const SUSPENDED: Pc = Pc::MAX;

/// All that one processor needs to run groups.
pub(crate) struct Core<'a> {
    pub kernel: &'a Kernel,
    pub run: &'a run::Run<'a>,
    pub group: Box<Group>,
    pub gang: gang::Gang,
    /// The wave that a slow step is for. An idle one takes its place in the group meanwhile.
    pub wave: Box<Wave>,
    /// The [`watch`](crate::memory::watch) bits that count at the moment.
    pub attention: u32,
    /// Counts stores, and whatever else makes one round of a loop differ from the last.
    pub effects: u64,
    /// Counts the changes to memory that a polling lane could be waiting for.
    pub changes: u64,
    /// One of each for every memory step.
    pub windows: Vec<Window>,
    pub aims: Vec<Option<Box<Aim>>>,
    pub footprints: Footprints,
    pub tallies: Tallies,
    pub conflicts: Vec<Conflict>,
    /// Set while an asynchronous access is recorded as complete.
    pub completing: Option<crate::race::Stamp>,
    pub sources: taint::Sources,
    /// Accesses are judged by where they land, since a debugger has changed a pointer.
    pub ignores_roots: bool,
    /// In lockstep: the class of the last store that was checked for races, and its stamp.
    pub last_store: (u32, crate::race::Stamp),
    /// The time up to which lockstep orders that store, while more of its lanes may follow.
    pub store_follows: Option<u32>,
    pub probing: crate::probing::Probing,
    faults: faults::FaultLog,
    schedule: schedule::Schedule,
    memos: Memos,
}

/// Answers that are slow to work out, and asked for again.
#[derive(Default)]
struct Memos {
    recent: recent::Recent,
    reachable: rustc_hash::FxHashMap<Pc, Vec<bool>>,
    traces: rustc_hash::FxHashMap<Pc, std::sync::Arc<wavescope_findings::Trace>>,
}
