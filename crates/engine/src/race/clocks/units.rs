//! Asynchronous units, which have clocks as waves do. What one of them has completed is known only
//! to lanes that wait for it, and to those that come after these.

use super::{FLOORS_KEY, GroupClock, Handover, Knowledge, REACHES, Stamp, WaveClock};
use crate::code::{LANES, lanes_of};
use wavescope_ir::Scope;

const TEAMS: u64 = 8;
/// Barriers this far apart share a clock, which can hide a race.
const BARRIERS: u64 = 87;
pub(super) const UNITS: u64 = TEAMS + BARRIERS;

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    /// It computes the products of this team of waves.
    Team(usize),
    /// It makes the copies that the barrier at this offset in shared memory counts.
    Barrier(u64),
}

impl GroupClock {
    /// The stamp for what the unit completes now, and the knowledge of that.
    pub fn complete(&mut self, unit: Unit) -> (Stamp, Knowledge) {
        let key = FLOORS_KEY
            + 1
            + match unit {
                Unit::Team(team) => team as u64,
                Unit::Barrier(offset) => TEAMS + offset / 8 % BARRIERS,
            };
        let time = self.tick();
        (
            Stamp { group: self.group, wave: key as u8, time },
            self.knowledge(key, [time.saturating_add(1); LANES]),
        )
    }
}

impl WaveClock {
    pub fn learn(&mut self, lanes: u32, acquires: bool, known: &Knowledge) {
        for reach in 0..if acquires { 1 } else { REACHES } {
            lanes_of(lanes).for_each(|lane| self.observe(lane, reach, acquires, known));
        }
    }

    /// What the lanes' arrival at a barrier in memory carries.
    pub fn arrive(&mut self, group: &mut GroupClock, lanes: u32, releases: bool) -> Knowledge {
        let mut known =
            if releases { self.hand_over(group, lanes).known } else { Knowledge::default() };
        for lane in lanes_of(if self.has_flags() || group.has_flags() { lanes } else { 0 }) {
            known.join(&self.released(group, lane, false, Scope::Group)[0]);
        }
        known
    }

    /// What lanes bring to a barrier that does not release by itself.
    pub fn hand_over_fenced(&mut self, group: &mut GroupClock, lanes: u32) -> Handover {
        Handover { known: self.arrive(group, lanes, false), ..Handover::default() }
    }
}
