//! The race check: happens-before by the PTX memory model, to the byte.
//!
//! Each class of accesses keeps its own record of who touched what, so the pairs of source lines
//! that race do not depend on the schedule. There are three tiers:
//! - Nothing is recorded for accesses that cannot conflict with any other ([`Usage`]).
//! - A group keeps a [`Table`] of lanes and times. Across groups, a kernel that cannot order them
//!   needs only a bit for each element ([`Pages`]).
//! - A kernel that releases and acquires between groups has one shared table, and vector clocks.
//!
//! It departs from the model in four ways. Volatile accesses count as relaxed atomics, except a
//! read of shared memory whose value is used as data. So does a plain load that a
//! compare-exchange verifies. Stores of one value do not race. A fence also covers the flags of
//! lanes that synchronised with its lane, as `__threadfence` does.
//!
//! It can miss a race on a path that this schedule did not take. It raises no false alarm.

mod clocks;
mod flags;
mod knowledge;
mod observations;
mod pages;
mod segment;
pub(crate) mod surroundings;
mod table;
mod usage;

pub(crate) use clocks::{GroupClock, Handover, Memories, Stamp, Unit, View, WaveClock};
pub(crate) use flags::Flags;
pub(crate) use knowledge::Knowledge;
pub(crate) use observations::Observations;
pub(crate) use pages::{Page, Pages};
pub(crate) use segment::{Segment, Who};
pub(crate) use table::{Table, Visit};
pub(crate) use usage::{MOST_ADDRESSES, Risk, Usage};

use crate::code::{Class, Strength};
use wavescope_findings::{AccessKind, Distance, Scope};

pub(crate) type Lock<T> = spin::mutex::SpinMutex<T, spin::Yield>;

/// Locks for state that all groups share, so that they seldom meet at one.
pub(crate) struct Shards<T>(Box<[Padded<Lock<T>>]>);

/// Has a cache line to itself.
#[repr(align(64))]
pub(crate) struct Padded<T>(pub T);

impl<T: Default> Shards<T> {
    /// `count` is a power of two.
    pub fn new(count: usize) -> Self {
        Shards((0..count).map(|_| Padded(Lock::default())).collect())
    }

    pub fn lock(&self, key: u64) -> spin::mutex::SpinMutexGuard<'_, T> {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        self.0[hash as usize & (self.0.len() - 1)].0.lock()
    }
}

/// An earlier access that some of the current lanes race with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conflict {
    pub lanes: u32,
    /// The element of the line at which the first of them does.
    pub element: u32,
    pub other_class: u32,
    /// Its group and its lane in that group, if they are known.
    pub other: Option<(u32, u32)>,
    pub distance: Distance,
}

/// How far apart two lanes must be for accesses of these classes to race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hazard {
    Never,
    BetweenGroups,
    Always,
}

#[inline]
fn hazard(a: &Class, b: &Class, in_shared: bool) -> Hazard {
    use Strength::*;
    match (a.strength, b.strength) {
        _ if a.kind == AccessKind::Read && b.kind == AccessKind::Read => Hazard::Never,
        (Plain, _) | (_, Plain) => Hazard::Always,
        (VolatileData, Volatile) | (Volatile, VolatileData) if in_shared => Hazard::Always,
        (Atomic(Scope::Group), _) | (_, Atomic(Scope::Group)) if !in_shared => {
            Hazard::BetweenGroups
        }
        _ => Hazard::Never,
    }
}
