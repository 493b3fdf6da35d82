//! Who runs next. A wave runs until it ends or waits, and so does a group. A core takes on further
//! groups only when all that it has are waiting. With a seed, every choice is random instead.

use super::run::{Run, Stop, out_of_memory};
use super::stall::{Activity, Watch};
use super::wave::Strand;
use super::{Core, GANG_SIZE, Group, SUSPENDED, Wave};
use crate::code::Pc;
use crate::lanes::Window;
use crate::memory::{Footprints, watch};
use crate::{Buffer, Ending};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

/// The blocks of code in one turn.
const TURN: u32 = 4096;
/// Lanes that have run this long without waiting give way to the rest of their group.
const LONGEST_STREAK: u32 = 4 * TURN;
const BLOCKS_BETWEEN_TIME_CHECKS: u64 = 1 << 16;
/// Twice what an H100 holds. A kernel that needs more at once would hang on a GPU too.
const MOST_RESIDENT_GROUPS: u64 = 2 * 132 * 32;
const MOST_RESIDENT_LANES: u64 = 2 * 132 * 2048;
/// Cores take short groups several at a time, since each claim moves a cache line between them.
const BLOCKS_IN_A_CLAIM: u64 = 64;
const SEEDED_RESIDENTS: usize = 8;

#[derive(Default)]
pub(super) struct Schedule {
    /// Started groups other than the core's own, in the order of their next turns.
    pub parked: VecDeque<Box<Group>>,
    claimed: Range<u64>,
    /// How many it has started.
    groups: u64,
    /// How many groups have had a turn since all last did.
    visited: usize,
    pub activity: Activity,
    /// Whether lanes gave way in the current round.
    pub yielded: bool,
    /// Whether lanes have arrived at a barrier with a size since it was last looked at.
    pub barrier_may_be_full: bool,
    /// Whether the gang is one wave that needs care.
    pub careful: bool,
    blocks: u64,
    next_time_check: u64,
    pub clock_readings: u64,
    pub watch: Watch,
    pub random: Option<fastrand::Rng>,
}

impl<'a> Core<'a> {
    /// None if there is nothing left to do.
    pub(super) fn new(run: &'a Run<'a>) -> Option<Core<'a>> {
        if run.next_group.0.load(Relaxed) >= run.groups || run.is_stopping() {
            return None;
        }
        let kernel = run.launch.kernel;
        let core = Group::new(run).zip(Buffer::new(0, false)).and_then(|(group, no_locals)| {
            let mut core = Core {
                kernel,
                run,
                group,
                gang: Default::default(),
                wave: Box::new(Wave::new(usize::MAX, 0, no_locals)),
                effects: 0,
                changes: 0,
                attention: watch::ALWAYS
                    | watch::LOCAL
                    | watch::RACE
                    | watch::FOOTPRINT
                    | watch::UNWRITTEN,
                windows: vec![Window::default(); kernel.accesses.len()],
                aims: kernel.accesses.iter().map(|_| None).collect(),
                footprints: Footprints::new(
                    run.launch.whole_footprints,
                    run.next_group.0.load(Relaxed) == 0,
                    kernel.accesses.len(),
                ),
                tallies: Default::default(),
                conflicts: Vec::new(),
                completing: None,
                sources: Default::default(),
                ignores_roots: false,
                last_store: Default::default(),
                store_follows: None,
                probing: crate::probing::Probing::new(kernel),
                faults: Default::default(),
                schedule: Schedule {
                    random: run.launch.seed.map(fastrand::Rng::with_seed),
                    ..Default::default()
                },
                memos: Default::default(),
            };
            core.add_waves().map(|()| core)
        });
        match core {
            Some(_) => run.stall.join(),
            None => run.stop(Stop::Ended(out_of_memory())),
        }
        core
    }

    /// Runs about `blocks` blocks of code at the most. Tells whether it has nothing more to do.
    pub(super) fn work(&mut self, blocks: u64) -> bool {
        while !self.run.is_stopping() {
            if self.group.live == 0 && !self.next_group() {
                break;
            }
            if self.schedule.blocks >= blocks {
                return false;
            }
            self.run_round(blocks.saturating_sub(self.schedule.blocks).clamp(1, TURN.into()) as u32);
            if self.group.live != 0 && (self.schedule.yielded || self.schedule.random.is_some()) {
                self.rotate();
            }
            if self.schedule.blocks >= self.schedule.next_time_check {
                self.schedule.next_time_check = self.schedule.blocks + BLOCKS_BETWEEN_TIME_CHECKS;
                self.check_time();
            }
        }
        true
    }

    pub(super) fn check_time(&self) {
        let elapsed = self.run.started.elapsed();
        let taken = self.run.next_group.0.load(Relaxed).min(self.run.groups);
        self.run.host.progress(elapsed, taken as f64 / self.run.groups as f64);
        let spent = || self.run.host.time_spent(elapsed);
        if self.run.launch.time_limit.is_some_and(|limit| spent() > limit) {
            self.run.stop(Stop::TimeLimit);
        } else if self.run.host.is_cancelled() {
            self.run.stop(Stop::Ended(Ending::Stopped));
        }
    }

    pub(super) fn retire(mut self) {
        self.tallies.add_up();
        self.probing.retire(self.kernel, self.run.host);
        let waiters = if self.run.is_stopping() { self.waiters() } else { Vec::new() };
        self.run.stall.leave(&mut self.schedule.watch);
        let mut results = self.run.results();
        results.faults.push(self.faults);
        results.footprints.push(self.footprints);
        results.waiters.extend(waiters);
    }

    fn claim(&mut self) -> Option<u64> {
        if self.schedule.claimed.is_empty() {
            // Groups that wait for earlier ones must start in order.
            let left = self.run.groups.saturating_sub(self.run.next_group.0.load(Relaxed));
            let cheap_ones = (BLOCKS_IN_A_CLAIM * self.schedule.groups)
                .checked_div(self.schedule.blocks)
                .unwrap_or(1);
            let count = if self.kernel.polls {
                1
            } else {
                (left / 64).max(cheap_ones.min(left / 4)).clamp(1, 256)
            };
            let count = count.next_multiple_of(self.run.cluster_groups);
            let first = self.run.next_group.0.fetch_add(count, Relaxed);
            self.schedule.claimed = first..self.run.groups.min(first + count);
        }
        self.schedule.groups += 1;
        self.schedule.claimed.next()
    }

    /// Replaces the core's group, which has ended.
    pub(super) fn next_group(&mut self) -> bool {
        self.report_unawaited_copies();
        if self.run.launch.checks.race && self.group.clock.is_exhausted() {
            self.run.results().dropped = Some("a block synchronised more than 4 billion times");
        }
        self.run.stall.note_progress(&mut self.schedule.watch);
        self.schedule.activity = Activity::Advanced;
        if let Some(next) = self.schedule.parked.pop_front() {
            self.run.resident_groups.fetch_sub(1, Relaxed);
            self.switch_to(next);
        } else if let Some(index) = self.claim() {
            self.start_group(index);
            self.start_rest_of_cluster();
        } else {
            return false;
        }
        if self.schedule.random.is_some() {
            while self.schedule.parked.len() < SEEDED_RESIDENTS && self.admit() {}
            self.shuffle_groups();
        }
        true
    }

    /// Starts one more group beside the core's others, and makes it the running one.
    pub(super) fn admit(&mut self) -> bool {
        let room =
            MOST_RESIDENT_GROUPS.min(MOST_RESIDENT_LANES / u64::from(self.run.lanes_per_group));
        let has_started = self.run.resident_groups.load(Relaxed) < room && self.start_another();
        self.start_rest_of_cluster();
        has_started
    }

    fn start_rest_of_cluster(&mut self) {
        while !self.schedule.claimed.is_empty()
            && !self.schedule.claimed.start.is_multiple_of(self.run.cluster_groups)
            && self.start_another()
        {}
    }

    fn start_another(&mut self) -> bool {
        let Some(index) = self.claim() else { return false };
        self.run.resident_groups.fetch_add(1, Relaxed);
        let started = Group::new(self.run).and_then(|group| {
            let last = self.switch_to(group);
            self.schedule.parked.push_back(last);
            self.add_waves()
        });
        match started {
            Some(()) => self.start_group(index),
            None => self.run.stop(Stop::Ended(out_of_memory())),
        }
        started.is_some()
    }

    pub(super) fn rotate(&mut self) {
        if let Some(next) = self.schedule.parked.pop_front() {
            let last = self.switch_to(next);
            self.schedule.parked.push_back(last);
        }
        self.schedule.visited += 1;
        if self.schedule.visited > self.schedule.parked.len() {
            self.schedule.visited = 0;
            self.end_pass();
            self.shuffle_groups();
        }
    }

    fn shuffle_groups(&mut self) {
        if let Some(random) = &mut self.schedule.random
            && let Some(next) =
                self.schedule.parked.remove(random.usize(..=self.schedule.parked.len()))
        {
            random.shuffle(self.schedule.parked.make_contiguous());
            let last = self.switch_to(next);
            self.schedule.parked.push_back(last);
        }
    }

    /// Gives each of the group's waves a turn, if it can use one.
    fn run_round(&mut self, turn: u32) {
        self.schedule.yielded = false;
        let waves = self.group.waves.len();
        let mut ran = false;
        if let Some(random) = &mut self.schedule.random {
            let firsts = (0..waves).step_by(self.kernel.halves());
            let mut turns: Vec<_> =
                firsts.map(|wave| (wave, TURN >> random.u32(0..=TURN.ilog2()))).collect();
            random.shuffle(&mut turns);
            turns
                .into_iter()
                .for_each(|(wave, turn)| ran |= self.run_turn(self.halves_of(wave), turn));
        } else {
            for first in (0..waves).step_by(GANG_SIZE) {
                ran |= self.run_turn(first..waves.min(first + GANG_SIZE), turn);
            }
        }
        if !ran {
            self.run.stop(Stop::Deadlock);
        }
    }

    /// Tells whether any of the waves could run.
    fn run_turn(&mut self, waves: Range<usize>, turn: u32) -> bool {
        if self.kernel.polls {
            for wave in &mut self.group.waves[waves.clone()] {
                while let Some(strand) = wave.yielded.pop() {
                    wave.park(strand.pc, strand.lanes);
                }
            }
        }
        let (mut fuel, mut ran, changes) = (turn, false, self.changes);
        while let Some(start) = self.form_gang(waves.clone()) {
            ran = true;
            let pc = if self.schedule.careful {
                self.run_carefully(start, &mut fuel)
            } else {
                self.run_gang(start, &mut fuel)
            };
            if pc != SUSPENDED && fuel == 0 && self.must_give_way(turn) {
                self.schedule.yielded = true;
                for member in self.gang.members() {
                    self.group.waves[member.wave].yielded.push(Strand { pc, lanes: member.lanes });
                }
                self.schedule.blocks += u64::from(turn);
                fuel = turn;
            } else if pc != SUSPENDED {
                self.disband(pc);
            }
            if self.schedule.barrier_may_be_full {
                self.release_barriers();
            }
            if fuel == 0 {
                self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
                break;
            }
        }
        self.schedule.blocks += u64::from(turn - fuel);
        if self.changes != changes {
            self.schedule.activity = Activity::Advanced;
        }
        if self.group.open_barriers != 0 {
            self.release_barriers();
        }
        ran
    }

    /// The turn is used up. Lanes that wait in a loop which never gives way would starve the rest.
    #[cold]
    pub(super) fn must_give_way(&mut self, turn: u32) -> bool {
        self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
        self.group.streak += if self.kernel.polls { turn } else { 0 };
        let too_long = self.group.streak >= LONGEST_STREAK;
        self.group.streak %= LONGEST_STREAK;
        too_long
    }

    /// Runs the gang until it stops, or other lanes are earlier in the code.
    #[inline(always)]
    fn run_gang(&mut self, mut pc: Pc, fuel: &mut u32) -> Pc {
        let code = &self.kernel.code;
        loop {
            pc = code.run(pc, self);
            *fuel -= 1;
            if pc >= self.gang.limit || *fuel == 0 {
                return pc;
            }
        }
    }

    fn run_carefully(&mut self, mut pc: Pc, fuel: &mut u32) -> Pc {
        if self.kernel.halves() == 2 {
            *fuel -= 1;
            return self.step_halves_carefully(pc);
        }
        self.with_wave(self.gang.members()[0].wave, |core| {
            loop {
                pc = core.careful_step(pc);
                *fuel -= 1;
                let next_ready = core.wave.ready.last().map_or(SUSPENDED, |strand| strand.pc);
                if pc >= next_ready || *fuel == 0 || !core.wave.needs_care() {
                    return pc;
                }
            }
        })
    }
}
