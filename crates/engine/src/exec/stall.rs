//! Tells a launch that is slow from one that can never finish.
//!
//! It is a deadlock once every core has run all its groups without any of them getting anywhere,
//! no further group can start, and nothing outside the launch can write what they poll.

use super::run::Stop;
use super::{Core, Group};
use crate::code::{LANES, first_lane};
use crate::race::Lock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use wavescope_findings::{Waiter, WaitsFor};

/// Groups that keep busy may still be waiting for one that has not started.
const PASSES_BEFORE_ADMITTING: u32 = 64;
/// In nanoseconds: about ten years.
const LONGEST_TIMEOUT: u64 = 1 << 58;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// Lanes went round loops, and came back to exactly where they were.
    #[default]
    Stuck,
    Spinning,
    /// A lane ended, or changed memory that another may poll.
    Advanced,
}

#[derive(Default)]
struct State {
    cores: u32,
    waiting: u32,
    /// Counts the times that any core got anywhere.
    epoch: u64,
    /// How many cores were stuck for a whole pass within this epoch.
    stuck: u32,
    /// The epoch that began when the host said that nothing else could help.
    hopeless: Option<u64>,
}

impl State {
    fn next_epoch(&mut self) {
        (self.epoch, self.stuck) = (self.epoch + 1, 0);
    }

    fn set_waiting(&mut self, watch: &mut Watch, waiting: bool) {
        self.waiting = self.waiting + u32::from(waiting) - u32::from(watch.waiting);
        watch.waiting = waiting;
    }
}

#[derive(Default)]
pub(super) struct Stall {
    state: Lock<State>,
    /// Lanes that wait with a timeout are not deadlocked. So if any watch the clock, it skips ahead
    /// before the launch is given up, further each time.
    clock_is_watched: AtomicBool,
    skipped: AtomicU64,
}

/// One core's part in it.
#[derive(Default)]
pub(super) struct Watch {
    waiting: bool,
    pass_began: Option<u64>,
    stuck_in: Option<u64>,
    passes: u32,
}

impl Stall {
    pub fn skipped_nanoseconds(&self) -> u64 {
        self.skipped.load(Relaxed)
    }

    pub fn note_timed_wait(&self) {
        self.clock_is_watched.store(true, Relaxed);
    }

    /// Tells whether there was a point in it.
    fn skip_time(&self) -> bool {
        let skipped = self.skipped_nanoseconds();
        let skips = self.clock_is_watched.swap(false, Relaxed) && skipped < LONGEST_TIMEOUT;
        if skips {
            self.skipped.store(3 * skipped + 1_000_003, Relaxed);
        }
        skips
    }

    pub fn join(&self) {
        self.state.lock().cores += 1;
    }

    pub fn leave(&self, watch: &mut Watch) {
        let mut state = self.state.lock();
        state.set_waiting(watch, false);
        state.cores -= 1;
        state.next_epoch();
    }

    #[inline]
    pub fn note_progress(&self, watch: &mut Watch) {
        watch.passes = 0;
        if watch.waiting {
            let mut state = self.state.lock();
            state.set_waiting(watch, false);
            state.next_epoch();
        }
    }
}

impl Core<'_> {
    /// Each of the core's groups has had a turn, and is waiting.
    pub(super) fn end_pass(&mut self) {
        let (activity, watch) =
            (std::mem::take(&mut self.schedule.activity), &mut self.schedule.watch);
        let mut state = self.run.stall.state.lock();
        state.set_waiting(watch, activity != Activity::Advanced);
        if activity != Activity::Stuck {
            state.next_epoch();
        } else if watch.pass_began == Some(state.epoch)
            && watch.stuck_in.replace(state.epoch) != Some(state.epoch)
        {
            state.stuck += 1;
        }
        watch.pass_began = Some(state.epoch);
        watch.passes += 1;
        let needs_groups =
            state.waiting == state.cores || watch.passes % PASSES_BEFORE_ADMITTING == 0;
        let (all_stuck, epoch, hopeless) =
            (state.stuck == state.cores, state.epoch, state.hopeless);
        drop(state);

        let idle = activity == Activity::Stuck
            || self.schedule.random.is_none() && activity == Activity::Spinning;
        let wanted = if idle { self.schedule.parked.len() / 2 + 1 } else { 1 };
        if needs_groups && (0..wanted).take_while(|_| self.admit()).count() > 0 {
            self.run.stall.state.lock().next_epoch();
        } else if all_stuck {
            self.consider_deadlock(epoch, hopeless == Some(epoch));
        } else if activity == Activity::Stuck {
            std::thread::yield_now();
        }
    }

    fn consider_deadlock(&mut self, epoch: u64, second_time: bool) {
        let groups = self.schedule.parked.iter().chain([&self.group]);
        let polls_host =
            groups.flat_map(|group| &group.waves).any(|wave| wave.live != 0 && wave.polls_host);
        let has_hope = self.run.host.pause() || polls_host;
        self.check_time();
        let mut state = self.run.stall.state.lock();
        if state.epoch == epoch {
            if second_time && !has_hope && !self.run.stall.skip_time() {
                self.run.stop(Stop::Deadlock);
            }
            // The host may have written memory just before it answered, so all look once more.
            state.next_epoch();
            state.hopeless = (!has_hope).then_some(state.epoch);
        }
    }

    /// Where all the core's lanes stand.
    pub(super) fn waiters(&self) -> Vec<Waiter> {
        self.schedule
            .parked
            .iter()
            .chain([&self.group])
            .flat_map(|group| self.waiters_in(group))
            .collect()
    }

    fn waiters_in(&self, group: &Group) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        for wave in &group.waves {
            let polls =
                wave.polled.map_or(WaitsFor::Nothing, |address| WaitsFor::Memory { address });
            let running =
                wave.ready.iter().map(|strand| (strand.pc, strand.lanes, WaitsFor::Nothing));
            // Lanes that gave way stand just after their loop's poll.
            let polling = wave
                .yielded
                .iter()
                .map(|strand| (strand.pc.saturating_sub(1), strand.lanes, polls));
            let meeting = wave.meetings.iter().map(|it| {
                (
                    it.pc,
                    it.lanes,
                    WaitsFor::Lanes { missing: wave.missing_from(it, self.kernel).into() },
                )
            });
            let at_barriers = wave
                .at_barriers
                .iter()
                .map(|&(strand, number)| (strand.pc, strand.lanes, group.barrier_state(number)));
            let missing = (wave.live & !wave.gathered.lanes).into();
            let gathered =
                Some((wave.gathered.pc, wave.gathered.lanes, WaitsFor::Lanes { missing }));
            let meeting = meeting.chain(gathered.filter(|it| it.1 != 0));
            for (pc, lanes, waits_for) in running.chain(polling).chain(meeting).chain(at_barriers) {
                let trace =
                    wave.trace(self.kernel, self.kernel.steps[pc as usize].site, first_lane(lanes));
                let first =
                    self.run.thread(group.index, (wave.index * LANES + first_lane(lanes)) as u32);
                waiters.push(Waiter { trace, first, lanes: lanes.count_ones().into(), waits_for });
            }
        }
        waiters
    }
}
