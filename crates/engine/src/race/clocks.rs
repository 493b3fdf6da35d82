//! What each lane knows to have happened.
//!
//! A group has one counter, and an access carries its wave's reading of it. A barrier or a
//! wave's synchronisation just raises a *floor*, below which everything is known. Only fences,
//! flags and partial barriers need [`Knowledge`].

mod units;
mod view;

pub(crate) use units::Unit;
pub(crate) use view::{Stamp, View};

use super::knowledge::{Knowledge, Times};
use crate::code::{LANES, lanes_of};
use rustc_hash::FxHashMap;
use wavescope_ir::Scope;

/// A value for shared memory, then one for global memory. OpenCL's barriers can cover just one.
pub(crate) type Memories<T> = [T; 2];

/// Knowledge has a key for each wave of a group, and this one for the group's floors. Units follow.
const FLOORS_KEY: u64 = 32;
const KEYS_PER_GROUP: u64 = 33;

/// What reaches the lane's own group, then what reaches all.
const REACHES: usize = 2;

fn reaches(scope: Scope) -> std::ops::Range<usize> {
    0..if scope < Scope::Device { 1 } else { REACHES }
}

/// What passes from lanes to those that synchronise with them.
#[derive(Clone, Default)]
pub(crate) struct Handover {
    known: Knowledge,
    /// Read from flags, and waiting for a fence.
    acquirable: [Knowledge; REACHES],
    /// Fenced, and waiting for a flag to be written.
    releasable: [Knowledge; REACHES],
}

impl Handover {
    pub fn join(&mut self, other: &Handover) {
        self.known.join(&other.known);
        for reach in 0..REACHES {
            self.acquirable[reach].join(&other.acquirable[reach]);
            self.releasable[reach].join(&other.releasable[reach]);
        }
    }
}

#[derive(Default)]
pub(crate) struct GroupClock {
    pub(super) group: u32,
    groups: u64,
    keys: u64,
    now: u32,
    pub(super) floors: Memories<u32>,
    common: Handover,
    /// What the group's own lanes released to each flag.
    pub(super) flags: FxHashMap<u64, super::flags::Flag>,
}

/// A lane's view of its own group at one moment. It becomes knowledge only if somebody needs it.
#[derive(Clone, Default)]
struct Moment {
    known: Knowledge,
    group_floors: Memories<u32>,
    wave_floor: u32,
    /// Zero for no moment at all.
    time: u32,
}

#[derive(Clone, Default)]
struct LaneClock {
    handover: Handover,
    fenced: [Moment; REACHES],
}

#[derive(Default)]
pub(crate) struct WaveClock {
    pub(super) wave: u8,
    pub(super) time: u32,
    floor: u32,
    /// In lockstep, all that its wave of the code did before this time is known. Otherwise it is zero.
    pub in_step_until: u32,
    /// One if it is half of such a wave.
    other_half: u8,
    /// Each lane's floor for each other lane. Empty until part of the wave synchronises.
    pairs: Vec<Times>,
    /// Empty until a lane fences or reads a flag.
    lanes: Vec<LaneClock>,
}

impl GroupClock {
    pub fn start(&mut self, group: u64, groups: u64, has_units: bool) {
        self.keys = KEYS_PER_GROUP + if has_units { units::UNITS } else { 0 };
        (self.group, self.groups, self.now, self.floors) = (group as u32, groups, 1, [1; 2]);
        self.common = Handover::default();
        self.flags.clear();
    }

    /// Whether its lanes have released anything to each other, or have anything to release.
    pub fn has_flags(&self) -> bool {
        !self.flags.is_empty() || !self.common.releasable[0].is_empty()
    }

    /// Whether the counter ran out, after which times mean nothing.
    pub fn is_exhausted(&self) -> bool {
        self.now == u32::MAX || self.groups > u32::MAX.into()
    }

    fn tick(&mut self) -> u32 {
        self.now = self.now.saturating_add(1);
        self.now
    }

    /// All the group's lanes meet.
    pub fn barrier<'a>(
        &mut self,
        waves: impl Iterator<Item = &'a mut WaveClock>,
        covers: Memories<bool>,
    ) {
        let now = self.tick();
        for wave in waves {
            if wave.has_flags() {
                self.common.join(&wave.holdings(self, u32::MAX));
                wave.lanes.clear();
            }
            wave.time = now;
            if covers == [true; 2] {
                wave.pairs.clear();
            }
        }
        self.floors = [0, 1].map(|memory| if covers[memory] { now } else { self.floors[memory] });
    }

    /// A trie takes the low bits first, so all that is known of one group shares a path.
    fn key(&self, group: u32, within: u64) -> u64 {
        within * self.groups.next_power_of_two() + u64::from(group)
    }

    fn knowledge(&self, within: u64, times: Times) -> Knowledge {
        Knowledge::of(self.key(self.group, within), self.key(0, self.keys), times)
    }
}

impl WaveClock {
    pub fn start(&mut self, wave: usize) {
        (self.wave, self.time, self.floor) = (wave as u8, 1, 1);
        self.pairs.clear();
        self.lanes.clear();
    }

    pub fn keep_in_step(&mut self, halves: usize) {
        (self.in_step_until, self.other_half) = (u32::MAX, halves as u8 - 1);
    }

    #[inline(always)]
    pub fn has_flags(&self) -> bool {
        !self.lanes.is_empty()
    }

    fn lane_mut(&mut self, lane: usize) -> &mut LaneClock {
        self.lanes.resize_with(LANES, Default::default);
        &mut self.lanes[lane]
    }

    #[inline]
    pub fn stamp(&self, group: &GroupClock) -> Stamp {
        Stamp { group: group.group, wave: self.wave, time: self.time }
    }

    /// Later accesses get a later time.
    pub fn advance(&mut self, group: &mut GroupClock) {
        self.time = group.tick();
    }

    /// `members` of the wave's lanes meet, and `all` are those that it has.
    pub fn synchronise(&mut self, group: &mut GroupClock, members: u32, all: u32) {
        if self.has_flags() {
            let holdings = self.holdings(group, members);
            lanes_of(members).for_each(|lane| {
                self.lanes[lane] = LaneClock { handover: holdings.clone(), ..Default::default() }
            });
        }
        self.advance(group);
        if members == all {
            self.floor = self.time;
            return self.pairs.clear();
        }
        self.pairs.resize(LANES, [0; LANES]);
        let mut times = [0; LANES];
        for lane in lanes_of(members) {
            times = std::array::from_fn(|other| times[other].max(self.pairs[lane][other]));
        }
        lanes_of(members).for_each(|lane| times[lane] = self.time);
        lanes_of(members).for_each(|lane| self.pairs[lane] = times);
    }

    /// The lanes exchange values, so one may act on a flag that another read.
    #[inline]
    pub fn share_flags(&mut self, members: u32) {
        for reach in 0..if self.has_flags() { REACHES } else { 0 } {
            let mut read = Knowledge::default();
            lanes_of(members)
                .for_each(|lane| read.join(&self.lanes[lane].handover.acquirable[reach]));
            lanes_of(members)
                .for_each(|lane| self.lanes[lane].handover.acquirable[reach] = read.clone());
        }
    }

    /// What the lanes hold beyond the order of their own group's accesses.
    fn holdings(&self, group: &GroupClock, lanes: u32) -> Handover {
        let mut all = Handover::default();
        if self.has_flags() {
            lanes_of(lanes).for_each(|lane| all.join(&self.lanes[lane].handover));
            for reach in 0..REACHES {
                let moments = lanes_of(lanes).map(|lane| (lane, &self.lanes[lane].fenced[reach]));
                all.releasable[reach].join(&self.knowledge_at(group, moments));
            }
        }
        all
    }

    fn moment(&self, group: &GroupClock, lane: usize) -> Moment {
        let mut known = group.common.known.clone();
        if let Some(own) = self.lanes.get(lane) {
            known.join(&own.handover.known);
        }
        if let Some(&times) = self.pairs.get(lane) {
            known.join(&group.knowledge(self.wave.into(), times));
        }
        Moment {
            known,
            group_floors: group.floors,
            wave_floor: self.floor,
            time: self.time.saturating_add(1),
        }
    }

    fn knowledge_at<'a>(
        &self,
        group: &GroupClock,
        moments: impl Iterator<Item = (usize, &'a Moment)>,
    ) -> Knowledge {
        let (mut known, mut times, mut floors, mut wave_floor) =
            (Knowledge::default(), [0; LANES], [0; LANES], 0);
        for (lane, moment) in moments.filter(|(_, moment)| moment.time != 0) {
            known.join(&moment.known);
            times[lane] = moment.time;
            wave_floor = moment.wave_floor.max(wave_floor);
            (0..2).for_each(|memory| {
                floors[memory] = floors[memory].max(moment.group_floors[memory])
            });
        }
        if wave_floor != 0 {
            known.join(&group.knowledge(self.wave.into(), times.map(|time| time.max(wave_floor))));
            known.join(&group.knowledge(FLOORS_KEY, floors));
        }
        known
    }

    /// What lanes bring to a barrier that only part of the group attends.
    pub fn hand_over(&mut self, group: &mut GroupClock, lanes: u32) -> Handover {
        let moments: Vec<_> =
            lanes_of(lanes).map(|lane| (lane, self.moment(group, lane))).collect();
        let mut handover = self.holdings(group, lanes);
        handover
            .known
            .join(&self.knowledge_at(group, moments.iter().map(|(lane, moment)| (*lane, moment))));
        self.advance(group);
        handover
    }

    pub fn take_over(&mut self, lanes: u32, handover: &Handover) {
        let mut last: Option<(Handover, Handover)> = None;
        for lane in lanes_of(lanes) {
            let own = &mut self.lane_mut(lane).handover;
            // Lanes mostly hold the same, and then share one result.
            match &last {
                Some((before, after)) if own.is(before) => *own = after.clone(),
                _ => {
                    let before = own.clone();
                    own.join(handover);
                    last = Some((before, own.clone()));
                }
            }
        }
    }

    pub fn acquire_fence(&mut self, group: &GroupClock, lanes: u32, scope: Scope) {
        for reach in reaches(scope) {
            for lane in lanes_of(lanes) {
                let own = &mut self.lane_mut(lane).handover;
                own.known.join(&own.acquirable[reach]);
                own.known.join(&group.common.acquirable[reach]);
            }
        }
    }

    pub fn release_fence(&mut self, group: &mut GroupClock, lanes: u32, scope: Scope) {
        for lane in lanes_of(lanes) {
            let moment = self.moment(group, lane);
            self.lane_mut(lane).fenced[reaches(scope)].fill(moment);
        }
        self.advance(group);
    }

    /// What the lane's strong write carries to each reach.
    pub(super) fn released(
        &mut self,
        group: &GroupClock,
        lane: usize,
        releases: bool,
        scope: Scope,
    ) -> [Knowledge; REACHES] {
        let mut released: [Knowledge; REACHES] = Default::default();
        if releases {
            let now = self.moment(group, lane);
            released[reaches(scope)].fill(self.knowledge_at(group, [(lane, &now)].into_iter()));
        }
        for reach in reaches(scope) {
            released[reach].join(&group.common.releasable[reach]);
            if self.has_flags() {
                let fenced = std::mem::take(&mut self.lanes[lane].fenced[reach]);
                let fenced = self.knowledge_at(group, [(lane, &fenced)].into_iter());
                self.lanes[lane].handover.releasable[reach].join(&fenced);
                released[reach].join(&self.lanes[lane].handover.releasable[reach]);
            }
        }
        released
    }

    /// The lane's strong read saw a flag that carries `seen`.
    pub(super) fn observe(&mut self, lane: usize, reach: usize, acquires: bool, seen: &Knowledge) {
        if !seen.is_empty() {
            let own = &mut self.lane_mut(lane).handover;
            if acquires { &mut own.known } else { &mut own.acquirable[reach] }.join(seen);
        }
    }
}

impl Handover {
    fn is(&self, other: &Handover) -> bool {
        let same = |reach: usize| {
            self.acquirable[reach].is(&other.acquirable[reach])
                && self.releasable[reach].is(&other.releasable[reach])
        };
        self.known.is(&other.known) && (0..REACHES).all(same)
    }
}
