//! Whether an earlier access happens before a wave's present one.

use super::{FLOORS_KEY, GroupClock, Knowledge, WaveClock};
use crate::code::lanes_where;

/// When and by which wave an access was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    pub group: u32,
    pub wave: u8,
    pub time: u32,
}

/// One wave's knowledge of one kind of memory.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub group: &'a GroupClock,
    pub wave: &'a WaveClock,
    pub in_shared: bool,
}

impl View<'_> {
    #[inline]
    pub fn stamp(&self) -> Stamp {
        self.wave.stamp(self.group)
    }

    #[inline]
    pub(in crate::race) fn floor(&self) -> u32 {
        self.group.floors[usize::from(!self.in_shared)]
    }

    #[inline]
    pub(in crate::race) fn is_own_wave(&self, stamp: Stamp) -> bool {
        stamp.group == self.group.group && stamp.wave == self.wave.wave
    }

    /// Those of `lanes` whose accesses at `stamp` are not known to every lane of this wave.
    #[inline]
    pub(in crate::race) fn unknown_to_wave(&self, stamp: Stamp, lanes: u32) -> u32 {
        if stamp.group == self.group.group && stamp.time < self.floor()
            || self.is_own_wave(stamp) && stamp.time < self.wave.floor
            || stamp.time < self.wave.in_step_until
                && stamp.group == self.group.group
                && stamp.wave ^ self.wave.wave <= self.wave.other_half
        {
            return 0;
        }
        self.unknown_to(&self.group.common.known, stamp, lanes)
    }

    /// Those of `lanes`, already unknown to the wave as a whole, that `lane` does not know either.
    #[inline]
    pub(in crate::race) fn unknown_to_lane(
        &self,
        lane: usize,
        stamp: Stamp,
        mut lanes: u32,
    ) -> u32 {
        if self.is_own_wave(stamp) {
            lanes &= !(1 << lane);
            if let Some(times) = self.wave.pairs.get(lane) {
                lanes = lanes_where(lanes, |other| stamp.time >= times[other]);
            }
        }
        self.wave
            .lanes
            .get(lane)
            .map_or(lanes, |own| self.unknown_to(&own.handover.known, stamp, lanes))
    }

    #[inline]
    fn unknown_to(&self, known: &Knowledge, stamp: Stamp, lanes: u32) -> u32 {
        if known.is_empty() || lanes == 0 {
            return lanes;
        }
        let floors = known.get(self.group.key(stamp.group, FLOORS_KEY));
        if floors.is_some_and(|floors| stamp.time < floors[usize::from(!self.in_shared)]) {
            return 0;
        }
        let times = known.get(self.group.key(stamp.group, stamp.wave.into()));
        times.map_or(lanes, |times| lanes_where(lanes, |lane| stamp.time >= times[lane]))
    }
}
