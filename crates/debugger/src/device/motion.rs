//! Moves a runner's launch forwards: by a plan, or as it went before.

use super::orders::*;
use super::runner::Surroundings;
use super::sight::{self, Setting, Sight};
use crate::WatchKind;
use crate::condition::may_hold;
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use wavescope_debuginfo::addresses::{REGISTERS, STACK};
use wavescope_engine::{LaneState, Stepper, Touch, WaveId};
use wavescope_findings::{AccessKind, Space};

/// The server attends to GDB, and may take a checkpoint, between slices.
const SLICE: Duration = Duration::from_millis(8);
const MOVES_BETWEEN_CLOCK_READINGS: u64 = 128;
/// The instructions of a lane that one replay remembers, for stepping backwards.
const TRAIL: usize = 256;

pub struct Machine<'a, 'b> {
    pub stepper: &'a mut Stepper<'b>,
    pub setting: Setting<'a>,
    pub host: &'a Surroundings,
    pub time: Time,
    touches: Vec<Touch>,
    stack: Vec<u64>,
}

/// Lanes that are about to run the instruction at this address.
#[derive(Clone, Copy)]
struct Next {
    wave: WaveId,
    address: u64,
    /// In machine code these are all of them, even those that its mask leaves out.
    lanes: u64,
}

/// The last value of each watch.
type Values = Vec<Option<Vec<u8>>>;

pub fn lanes_of(mask: u64) -> impl Iterator<Item = u32> {
    let rest = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
    rest.take_while(|&mask| mask != 0).map(u64::trailing_zeros)
}

/// Whether the address shows a lane's registers.
fn is_made_up(address: u64) -> bool {
    STACK.contains(&address) || REGISTERS.contains(&address)
}

impl Traps {
    fn admits(&self, wave: WaveId) -> bool {
        self.waves.as_ref().is_none_or(|waves| waves.contains(&wave))
    }
}

impl Goal {
    /// The lanes that would reach it, if they touch the right memory.
    fn candidates(&self, Next { wave, address, lanes }: Next) -> u64 {
        let bit = |focus: Focus| u64::from(focus.wave == wave) << focus.lane;
        let lanes = lanes & self.lane.map_or(u64::MAX, bit) & !self.other_than.map_or(0, bit);
        let is_there = lanes != 0
            && self.group.is_none_or(|group| group == wave.group)
            && self.addresses.as_ref().is_none_or(|it| it.binary_search(&address).is_ok());
        if is_there { lanes } else { 0 }
    }
}

impl<'a, 'b> Machine<'a, 'b> {
    pub fn new(stepper: &'a mut Stepper<'b>, setting: Setting<'a>, host: &'a Surroundings) -> Self {
        Machine { stepper, setting, host, time: 0, touches: Vec::new(), stack: Vec::new() }
    }

    pub fn sight(&self, focus: Focus) -> Sight<'_, 'b> {
        Sight::new(self.stepper, self.setting, focus)
    }

    /// A write that fails may have changed some bytes, so it takes its moment too.
    pub fn write(&mut self, focus: Focus, address: u64, bytes: &[u8]) -> bool {
        self.time += 1;
        sight::write(self.stepper, self.setting, focus, address, bytes).is_some()
    }

    #[inline]
    fn next(&self, wave: WaveId) -> Option<Next> {
        let upcoming = self.stepper.upcoming(wave)?;
        let address =
            self.setting.module.symbols.code.address(upcoming.function, upcoming.instruction);
        Some(Next { wave, address, lanes: upcoming.lanes })
    }

    /// Those of its lanes that run it in the source's sense.
    #[inline]
    fn active(&self, Next { wave, lanes, .. }: Next) -> u64 {
        if self.setting.module.machine.is_none() || lanes == 0 {
            return lanes;
        }
        lanes & self.sight(Focus { wave, lane: lanes.trailing_zeros() }).active_lanes()
    }

    fn reaching(&self, goal: &Goal, next: Next) -> u64 {
        self.active(Next { lanes: goal.candidates(next), ..next })
    }

    #[inline]
    fn advance(&mut self, wave: WaveId, observes: bool) {
        self.touches.clear();
        self.stepper.advance(wave, observes.then_some(&mut self.touches));
        self.time += 1;
    }

    fn slice_is_over(&self, began: Instant) -> bool {
        self.time.is_multiple_of(MOVES_BETWEEN_CLOCK_READINGS) && began.elapsed() > SLICE
    }

    /// The lane that stops at a breakpoint here, if one does.
    #[inline]
    fn hit(&mut self, traps: &Traps, next: Next) -> Option<(Focus, Cause)> {
        let breakpoint = traps.breakpoints.iter().find(|it| it.address == next.address)?;
        let active = self.active(next);
        let first = Focus {
            wave: next.wave,
            lane: if active == 0 { next.lanes } else { active }.trailing_zeros(),
        };
        if !traps.admits(next.wave) {
            return None;
        }
        if !breakpoint.conditions.is_empty() {
            let mut sight = Sight::new(self.stepper, self.setting, first);
            let stops = |&lane: &u32| {
                sight.turn_to(lane);
                breakpoint.conditions.iter().any(|it| may_hold(it, &mut sight, &mut self.stack))
            };
            if let Some(lane) = lanes_of(active).find(stops) {
                return Some((Focus { lane, ..first }, Cause::Breakpoint(1 << lane)));
            } else if breakpoint.exempt != Some(next.wave) {
                return None;
            }
        }
        Some((first, Cause::Breakpoint(active)))
    }

    fn value(&self, (watch, owner): &(crate::Watch, Focus)) -> Option<Vec<u8>> {
        let mut bytes = vec![0; watch.length as usize];
        match is_made_up(watch.address) {
            true => self.sight(*owner).read(watch.address, &mut bytes, None),
            false => self.stepper.read(owner.wave, owner.lane, watch.address, &mut bytes),
        }
        .map(|_| bytes)
    }

    fn values(&self, traps: &Traps) -> Values {
        traps.watches.iter().map(|it| self.value(it)).collect()
    }

    /// The watch that the wave's last move set off, and the lane that did it.
    fn watched(
        &self,
        traps: &Traps,
        values: &mut Values,
        wave: WaveId,
        lanes: u64,
    ) -> Option<(Focus, Cause)> {
        let mut found = None;
        for (entry @ (watch, owner), value) in traps.watches.iter().zip(values) {
            let space = if is_made_up(watch.address) {
                Space::Local
            } else {
                Stepper::space_of(watch.address)
            };
            let reaching = match space {
                Space::Local => u64::from(wave == owner.wave) << owner.lane,
                Space::Shared if wave.group != owner.wave.group => 0,
                _ => u64::MAX,
            };
            let overlaps = |it: &&Touch| {
                reaching >> it.lane & 1 == 1
                    && it.bytes.start < watch.address + watch.length
                    && watch.address < it.bytes.end
            };
            let new = (reaching != 0).then(|| self.value(entry)).flatten();
            let changed = new.is_some_and(|new| {
                value.replace(new).is_some_and(|old| Some(&old) != value.as_ref())
            });
            let counts = |it: &&Touch| match watch.kind {
                WatchKind::Write => it.kind != AccessKind::Read,
                WatchKind::Read => it.kind != AccessKind::Write,
                WatchKind::Access => true,
            };
            let toucher = self.touches.iter().filter(overlaps).rfind(counts).map(|it| it.lane);
            let lane = match watch.kind {
                WatchKind::Write if !changed => None,
                WatchKind::Read => toucher,
                _ => toucher.or(lanes_of(lanes & reaching)
                    .chain(lanes_of(reaching))
                    .next()
                    .filter(|_| changed)),
            };
            found = found.or(lane.map(|lane| (Focus { wave, lane }, Cause::Watched(*watch))));
        }
        found.filter(|_| traps.admits(wave))
    }

    /// The wave that moves next. Any may, if those that the user resumed wait for it.
    #[inline]
    fn pick(&self, plan: &Plan, own_choice: WaveId) -> Option<WaveId> {
        let stepped = plan.step.as_ref().map(|step| step.focus.wave);
        let mut preferred = stepped.iter().chain(plan.traps.waves.iter().flatten());
        let is_alive =
            |waves: &Vec<WaveId>| waves.iter().any(|&it| self.stepper.live_lanes(it) != 0);
        let other = || plan.traps.waves.as_ref().is_none_or(is_alive).then_some(own_choice);
        preferred.find(|&&it| self.stepper.is_ready(it)).copied().or_else(other)
    }

    /// Where the step ends, if it does now.
    fn step_end(&self, step: &mut Stepping) -> Option<Focus> {
        let Focus { wave, lane } = step.focus;
        let next = self.next(wave);
        let leader = |lanes: u64| Focus { wave, lane: lanes.trailing_zeros() };
        let Some(state) = self.stepper.lane_state(wave, lane) else {
            return Some(leader(next.map_or(self.stepper.live_lanes(wave), |it| it.lanes)));
        };
        let address = match (state, next) {
            _ if !step.has_moved => return None,
            (LaneState::Active, Some(next))
                if step.skips_inactive && self.active(next) >> lane & 1 == 0 =>
            {
                return None;
            }
            (LaneState::Active, Some(next)) => next.address,
            _ if self.setting.module.machine.is_some() => return None,
            // GDB has taken its breakpoint away from there, to step over it.
            (_, Some(next)) if step.range.is_empty() && Some(next.address) == step.origin => {
                return Some(leader(next.lanes));
            }
            _ if self.stepper.is_ready(wave) => return None,
            _ => self.sight(step.focus).address().filter(|&it| Some(it) != step.origin)?,
        };
        (!step.range.contains(&address)).then_some(step.focus)
    }

    /// A stop before the wave's next move.
    #[inline]
    fn stop_before(&mut self, plan: &Plan, next: Next) -> Option<(Focus, Cause)> {
        let reached =
            plan.goal.as_ref().and_then(|goal| lanes_of(self.reaching(goal, next)).next());
        if let Some(lane) = reached {
            return Some((Focus { wave: next.wave, lane }, Cause::Reached));
        }
        self.hit(&plan.traps, next).filter(|_| !plan.reported.contains(&(next.wave, next.address)))
    }

    pub fn go(&mut self, plan: &mut Plan, deviations: &mut Deviations) -> Event {
        let (began, mut values) = (Instant::now(), self.values(&plan.traps));
        if let Some(step @ Stepping { origin: None, .. }) = &mut plan.step {
            let state = self.stepper.lane_state(step.focus.wave, step.focus.lane);
            step.origin = self.sight(step.focus).address();
            step.has_moved = matches!(state, Some(LaneState::AtBarrier | LaneState::AtWaveSync));
        }
        let is_news = |plan: &Plan, fault: &_| {
            plan.goal.is_none() && !plan.known.contains(&Mistake::of(fault))
        };
        loop {
            let Some(own_choice) = self.stepper.next_wave() else {
                let deadlock = self.stepper.deadlock().filter(|it| is_news(plan, it));
                let stepped = plan.step.as_ref().map(|step| Event::Ended(step.focus.wave));
                return deadlock
                    .map(|it| Event::Found(vec![it], self.time))
                    .or(stepped)
                    .unwrap_or(Event::Over);
            };
            let Some(wave) = self.pick(plan, own_choice) else { return Event::Idle };
            let next = self.next(wave);
            if let Some((focus, cause)) = next.and_then(|next| self.stop_before(plan, next)) {
                return Event::Stopped(focus, cause);
            }

            match deviations.last_mut() {
                _ if wave == own_choice => {}
                Some((start, Deviation::Moves(last, count)))
                    if *last == wave && *start + *count == self.time =>
                {
                    *count += 1
                }
                _ => deviations.push((self.time, Deviation::Moves(wave, 1))),
            }
            let lanes = next.map_or(0, |it| it.lanes);
            self.advance(wave, !values.is_empty());
            plan.reported.retain(|&(it, _)| it != wave || next.is_none());

            if self.host.has_news() {
                let mut faults = self.host.take_faults();
                faults.retain(|it| is_news(plan, it));
                if !faults.is_empty() {
                    return Event::Found(faults, self.time - 1);
                }
            }
            let has_ended = || self.stepper.live_lanes(wave) == 0;
            if plan.tracked.contains(&wave) && has_ended() {
                return Event::Ended(wave);
            }
            if let Some((focus, cause)) =
                self.watched(&plan.traps, &mut values, wave, lanes).filter(|_| !has_ended())
            {
                return Event::Stopped(focus, cause);
            }
            if let Some(step) = &mut plan.step {
                step.has_moved |= step.focus.wave == wave && lanes >> step.focus.lane & 1 == 1;
                if let Some(focus) = self.step_end(step) {
                    let here = self.next(focus.wave).filter(|it| it.lanes >> focus.lane & 1 == 1);
                    let hit = here.and_then(|next| self.stop_before(plan, next));
                    let (focus, cause) = hit.unwrap_or((focus, Cause::Stepped));
                    return Event::Stopped(focus, cause);
                }
            }
            if self.host.take_stall() {
                return Event::Stalled;
            } else if self.slice_is_over(began) {
                return Event::Paused;
            }
        }
    }

    /// Makes one move, and tells what the search finds at its start.
    #[inline]
    fn search_move(
        &mut self,
        wave: WaveId,
        search: &Search,
        values: &mut Values,
    ) -> Option<Landing> {
        let (time, next) = (self.time, self.next(wave));
        let lanes = next.map_or(0, |it| it.lanes);
        let (mut found, mut stack) = (None, Stack::default());
        match search {
            Search::Nothing => self.advance(wave, false),
            Search::Traps(traps) | Search::Trail(Trail { traps, .. }) => {
                let runs = |lane: u32, skips_inactive| {
                    (if skips_inactive { next.map_or(0, |it| self.active(it)) } else { lanes })
                        >> lane
                        & 1
                        == 1
                };
                found = match *search {
                    Search::Trail(Trail { focus, skips_inactive, .. })
                        if focus.wave == wave && runs(focus.lane, skips_inactive) =>
                    {
                        stack = self.sight(focus).calls();
                        Some((focus, Cause::Stepped))
                    }
                    Search::Trail(..) => None,
                    _ => next.and_then(|next| self.hit(traps, next)),
                };
                self.advance(wave, !values.is_empty());
                found = match (self.watched(traps, values, wave, lanes), search) {
                    (Some((_, cause)), Search::Trail(..)) => found.map(|(focus, _)| (focus, cause)),
                    (watched, _) => watched.or(found),
                };
            }
            Search::Goal(goal) => {
                let candidates = next.map_or(0, |next| self.reaching(goal, next));
                self.advance(wave, candidates != 0);
                let touches = |&lane: &u32| {
                    goal.touches.as_ref().is_none_or(|(bytes, kind)| {
                        let mut own =
                            self.touches.iter().filter(|it| it.lane == lane && it.kind == *kind);
                        own.any(|it| it.bytes.start < bytes.end && bytes.start < it.bytes.end)
                    })
                };
                if candidates != 0 {
                    found = lanes_of(candidates)
                        .find(touches)
                        .map(|lane| (Focus { wave, lane }, Cause::Reached));
                }
            }
        }
        found.map(|(focus, cause)| Landing { time, focus, cause, stack })
    }

    /// `deviations` are those from now on.
    pub fn replay(
        &mut self,
        mut deviations: &[(Time, Deviation)],
        until: Time,
        search: &Search,
    ) -> Vec<Landing> {
        let (began, mut landings) = (Instant::now(), VecDeque::new());
        let watched = |it: &Self| match search {
            Search::Traps(traps) | Search::Trail(Trail { traps, .. }) => it.values(traps),
            _ => Values::new(),
        };
        let mut values = watched(self);
        while self.time < until {
            while deviations.first().is_some_and(|(start, it)| start + it.duration() <= self.time) {
                deviations = &deviations[1..];
            }
            let wave = match deviations.first().filter(|(start, _)| *start <= self.time) {
                Some((_, Deviation::Write(focus, address, bytes))) => {
                    self.write(*focus, *address, bytes);
                    values = watched(self);
                    continue;
                }
                Some((_, Deviation::Moves(wave, _))) => *wave,
                None => self.stepper.next_wave().expect("it went this far before"),
            };
            if let Some(landing) = self.search_move(wave, search, &mut values) {
                landings.drain(..landings.len().saturating_sub(TRAIL - 1));
                landings.push_back(landing);
            }
            if self.slice_is_over(began) {
                break;
            }
        }
        self.host.take_faults();
        self.host.take_stall();
        landings.into()
    }
}
