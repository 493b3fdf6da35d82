//! Barriers, and the `sync` check on them.
//!
//! Lanes diverge if they wait at different aligned barriers, or if some go round a barrier and on
//! to the work behind it. Lanes that just return are excused, as the hardware excuses them.

use super::group::{BARRIERS, FIRST_TEAM_BARRIER};
use super::stall::Activity;
use super::wave::Strand;
use super::{Core, Group, Key, SUSPENDED, Wave};
use crate::code::{Action, BarrierStep, LANES, Pc, Step, first_lane, lanes_of};
use crate::lanes::Member;
use crate::memory::watch;
use crate::race::{Handover, Memories};
use wavescope_findings::{Problem, WaitsFor};
use wavescope_ir::BarrierKind;

#[derive(Default)]
pub(super) struct Barrier {
    /// Zero for the whole group.
    expected: u32,
    arrived: u32,
    waiting: u32,
    /// The lanes of each wave that have arrived, unless the whole group is expected.
    by_wave: Vec<u32>,
    /// How many lanes' predicates hold.
    ayes: u32,
    /// Where the first lanes arrived, and the first of them.
    first: (Pc, u32),
    mixed: bool,
    uncovered: Memories<bool>,
    handover: Handover,
}

impl Group {
    /// Whole waves count towards a barrier with a size, however few lanes they have.
    fn arrivals(&self, barrier: &Barrier) -> (u32, u32) {
        if barrier.expected == 0 {
            return (barrier.arrived, self.live);
        }
        let whole = barrier
            .by_wave
            .iter()
            .zip(&self.waves)
            .filter(|(lanes, wave)| **lanes != 0 && wave.live & !**lanes == 0);
        ((whole.count() * LANES) as u32, barrier.expected)
    }

    pub(super) fn barrier_state(&self, number: usize) -> WaitsFor {
        let (arrived, expected) = self.arrivals(&self.barriers[number]);
        WaitsFor::Barrier { number: number as u32, arrived, expected }
    }
}

/// The memories that the wave's barrier leaves unordered.
fn uncovered(step: &Step, kind: BarrierKind, wave: &Wave) -> Memories<bool> {
    let fences = step.inputs.get(2).filter(|_| kind == BarrierKind::Sync);
    let fences = fences.map_or(u64::MAX, |&slot| wave.registers.get(slot, first_lane(wave.lanes)));
    [0, 1].map(|memory| fences >> memory & 1 == 0)
}

impl Core<'_> {
    fn barrier_at(&self, pc: Pc) -> BarrierStep {
        match self.kernel.steps[pc as usize].action {
            Action::Barrier(barrier) => barrier,
            _ => unreachable!("only barriers arrive at barriers"),
        }
    }

    #[inline]
    pub(super) fn arrive(&mut self, pc: Pc, step: &Step, kind: BarrierKind) -> Pc {
        let (wave, group) = (&mut *self.wave, &mut *self.group);
        let (lanes, lane) = (wave.lanes, first_lane(wave.lanes));
        let number = wave.registers.get(step.inputs[0], lane) as usize % BARRIERS;
        let barrier = &mut group.barriers[number];
        if barrier.arrived == 0 {
            barrier.expected = wave.registers.get(step.inputs[1], lane) as u32;
            barrier.first = (pc, (wave.index * LANES + lane) as u32);
            group.open_barriers |= 1 << number;
        }
        barrier.arrived += lanes.count_ones();
        let uncovered = uncovered(step, kind, wave);
        barrier.uncovered = [0, 1].map(|memory| barrier.uncovered[memory] | uncovered[memory]);
        if matches!(kind, BarrierKind::Count | BarrierKind::All | BarrierKind::Any) {
            barrier.ayes += (wave.registers.mask(step.inputs[2]) & lanes).count_ones();
        }
        if barrier.expected != 0 {
            barrier.by_wave.resize(group.waves.len(), 0);
            barrier.by_wave[wave.index] |= lanes;
            self.schedule.barrier_may_be_full = true;
        }
        self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
        if kind == BarrierKind::Arrive {
            if self.run.has_flags {
                let mut handover = std::mem::take(&mut barrier.handover);
                handover.join(&wave.clock.hand_over(&mut group.clock, lanes));
                group.barriers[number].handover = handover;
            }
            wave.park(pc + 1, lanes);
            return SUSPENDED;
        }
        barrier.waiting += lanes.count_ones();
        if barrier.first.0 != pc {
            self.note_mixed(pc, number);
        }
        self.wave.at_barriers.push((Strand { pc, lanes }, number));
        SUSPENDED
    }

    #[cold]
    fn note_mixed(&mut self, pc: Pc, number: usize) {
        let barrier = &mut self.group.barriers[number];
        barrier.mixed = true;
        // Waves may meet at a barrier with a size from different code, but one wave's lanes not.
        let in_own_wave =
            self.wave.at_barriers.iter().find(|(_, at)| *at == number).map(|(strand, _)| strand.pc);
        let Some(other_pc) = (barrier.expected == 0).then_some(barrier.first.0).or(in_own_wave)
        else {
            return;
        };
        let (own, other) = (self.barrier_at(pc), self.barrier_at(other_pc));
        if self.run.launch.checks.sync && own.aligned && other.aligned && pc != other_pc {
            let site = |pc: Pc| self.kernel.steps[pc as usize].site;
            let (key, lanes) = (
                Key::between(site(pc.min(other_pc)), "barrier", pc.max(other_pc)),
                self.wave.lanes,
            );
            let (own, other) = (site(pc), site(other_pc));
            self.report_at(key, own, first_lane(lanes), lanes.count_ones().into(), |core| {
                Problem::DivergentBarrier { other: Some(core.kernel.sites.trace(other)) }
            });
        }
    }

    /// If the gang is all that is left of its group, nobody has to wait.
    #[inline]
    pub(super) fn pass_together(&mut self, pc: Pc, step: &Step, barrier: BarrierStep) -> bool {
        let BarrierStep { kind, is_fixed, .. } = barrier;
        let members = self.gang.members();
        let (wave, present) = (&self.group.waves[members[0].wave], self.gang.lane_count());
        let lane = first_lane(wave.lanes);
        let operand = |wave: &Wave, input: usize| {
            wave.registers.get(step.inputs[input], first_lane(wave.lanes))
        };
        let same_barrier =
            |member: &Member| operand(&self.group.waves[member.wave], 0) == operand(wave, 0);
        if kind != BarrierKind::Sync
            || present != self.group.live
            || self.group.open_barriers != 0
            || operand(wave, 1) != 0
            || !is_fixed && !members.iter().all(same_barrier)
        {
            return false;
        }
        let (first, uncovered) =
            ((pc, (wave.index * LANES + lane) as u32), uncovered(step, kind, wave));
        self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
        self.order(
            0,
            &mut Barrier {
                arrived: present,
                waiting: present,
                first,
                uncovered,
                ..Barrier::default()
            },
        );
        true
    }

    /// No wave is running.
    #[inline]
    pub(super) fn release_barriers(&mut self) {
        self.schedule.barrier_may_be_full = false;
        for number in lanes_of(self.group.open_barriers) {
            let (arrived, expected) = self.group.arrivals(&self.group.barriers[number]);
            if arrived >= expected {
                self.release(number);
            }
        }
    }

    /// Tells the checks that the barrier is complete.
    #[inline]
    fn order(&mut self, number: usize, barrier: &mut Barrier) {
        if number >= FIRST_TEAM_BARRIER {
            return;
        }
        if barrier.expected == 0 {
            self.check_attendance(barrier);
            let in_phase =
                !barrier.mixed && !barrier.uncovered[0] && barrier.waiting == barrier.arrived;
            self.attention = self.attention & !watch::RACE_OUT_OF_PHASE
                | if in_phase { 0 } else { watch::RACE_OUT_OF_PHASE };
        }
        if self.run.launch.checks.init {
            self.review_shared();
        }
        let group = &mut *self.group;
        let waits_here = |wave: &Wave| {
            wave.at_barriers.iter().filter(|it| it.1 == number).fold(0, |all, it| all | it.0.lanes)
        };
        // Lanes that have ended count as present, but only at a barrier for the whole group.
        let everybody = if barrier.expected == 0 { group.live } else { self.run.lanes_per_group };
        if barrier.waiting == everybody && self.run.launch.checks.race {
            group.clock.barrier(
                group.waves.iter_mut().map(|wave| &mut wave.clock),
                barrier.uncovered.map(|it| !it),
            );
            group.unfenced = barrier.uncovered;
        } else if self.run.has_flags {
            for wave in group.waves.iter_mut().filter(|wave| waits_here(wave) != 0) {
                barrier.handover.join(&wave.clock.hand_over(&mut group.clock, waits_here(wave)));
            }
            group
                .waves
                .iter_mut()
                .for_each(|wave| wave.clock.take_over(waits_here(wave), &barrier.handover));
        }
    }

    fn release(&mut self, number: usize) {
        let mut barrier = std::mem::take(&mut self.group.barriers[number]);
        self.group.open_barriers &= !(1 << number);
        self.order(number, &mut barrier);
        for wave in &mut self.group.waves {
            while let Some(index) = wave.at_barriers.iter().rposition(|it| it.1 == number) {
                let (Strand { pc, lanes }, _) = wave.at_barriers.swap_remove(index);
                let step = &self.kernel.steps[pc as usize];
                if let (Some(&result), Action::Barrier(it)) = (step.outputs.first(), &step.action) {
                    let value = match it.kind {
                        BarrierKind::All => u32::from(barrier.ayes == barrier.arrived),
                        BarrierKind::Any => u32::from(barrier.ayes != 0),
                        _ => barrier.ayes,
                    };
                    wave.registers.fill(result, lanes, value.into());
                }
                wave.park(pc + 1, lanes);
            }
        }
    }

    fn check_attendance(&mut self, barrier: &Barrier) {
        let bypassed = std::mem::take(&mut self.group.bypassed);
        let (launch, (pc, thread)) = (self.run.launch, barrier.first);
        let absent = self.run.lanes_per_group - self.group.live;
        if absent != 0
            && launch.checks.sync
            && (launch.invocation.strict_barriers || bypassed & self.barrier_at(pc).bit != 0)
        {
            let (site, count) = (self.kernel.steps[pc as usize].site, barrier.arrived.into());
            self.with_wave(thread as usize / LANES, |core| {
                let problem = |_: &Core<'_>| Problem::DivergentBarrier { other: None };
                core.report_at(
                    Key::at(site, "barrier"),
                    site,
                    thread as usize % LANES,
                    count,
                    problem,
                )
            });
        }
    }
}
