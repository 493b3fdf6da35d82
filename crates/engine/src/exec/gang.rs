//! Runs several waves through each step together.
//!
//! Reaching a step's handler costs more than a wave's arithmetic, and one wave's steps depend on
//! each other. So waves that stand at the same step form a *gang*. As with a wave's lanes, the
//! earliest in the code run first, which brings them together again after a branch.

use super::stall::Activity;
use super::{Core, SUSPENDED};
use crate::code::{Action, Intrinsic, LANES, Pc, lanes_of};
use crate::lanes::Member;
use std::ops::Range;

/// More waves' registers would not fit in the nearest cache.
pub(crate) const GANG_SIZE: usize = 8;

#[derive(Default)]
pub(crate) struct Gang {
    members: [Member; GANG_SIZE],
    size: usize,
    /// It must see the scheduler once it gets this far, where other lanes are ready.
    pub limit: Pc,
}

impl Gang {
    #[inline(always)]
    pub fn members(&self) -> &[Member] {
        &self.members[..self.size.min(GANG_SIZE)]
    }

    #[inline(always)]
    pub fn first(&self) -> Member {
        self.members[0]
    }

    /// The baseline processor has no instruction that counts bits, and most waves are whole.
    #[inline]
    pub(super) fn lane_count(&self) -> u32 {
        let lanes = || self.members().iter().map(|it| it.lanes);
        match lanes().all(|it| it == u32::MAX) {
            true => (lanes().len() * LANES) as u32,
            false => lanes().map(u32::count_ones).sum(),
        }
    }

    /// The members whose bit is set, with their indices.
    #[inline(always)]
    pub fn members_in(&self, which: u32) -> impl Iterator<Item = (usize, &Member)> {
        self.members().iter().enumerate().filter(move |(index, _)| which >> index & 1 == 1)
    }

    pub(super) fn of(member: Member) -> Gang {
        Gang { members: [member; GANG_SIZE], size: 1, limit: SUSPENDED }
    }
}

impl Core<'_> {
    /// Takes the earliest ready lanes of these waves, and returns their step. A wave that needs
    /// care runs alone.
    #[inline]
    pub(super) fn form_gang(&mut self, waves: Range<usize>) -> Option<Pc> {
        let bits = u32::MAX >> (32 - waves.len()) << waves.start;
        let (waves, gang) = (&mut self.group.waves[waves], &mut self.gang);
        if self.group.unstarted & bits != 0 {
            self.group.unstarted &= !bits;
            gang.members
                .iter_mut()
                .zip(&*waves)
                .for_each(|(member, wave)| *member = Member::of(wave));
            (gang.size, gang.limit, self.schedule.careful) = (waves.len(), SUSPENDED, false);
            return Some(self.kernel.entry);
        }
        if self.group.live == 0 {
            return None;
        }
        let [mut careful, mut held] = [0, 0];
        for (wave, place) in waves.iter().zip(0..) {
            careful |= u32::from(wave.needs_care()) << place;
            held |= u32::from(self.kernel.lockstep.is_some() && !wave.yielded.is_empty()) << place;
        }
        if self.kernel.halves() == 2 {
            // Or else the other half would run ahead.
            [careful, held] = [careful, held].map(|it| it | (it & 0x55) << 1 | it >> 1 & 0x55);
        }
        let next = |wave: &super::Wave, place: u32| {
            wave.ready.last().filter(|_| held >> place & 1 == 0).map_or(SUSPENDED, |it| it.pc)
        };
        let pc = waves.iter().zip(0..).map(|(wave, place)| next(wave, place)).min();
        let pc = pc.filter(|&pc| pc != SUSPENDED)?;
        (gang.size, gang.limit, self.schedule.careful) = (0, SUSPENDED, false);
        for (wave, place) in waves.iter_mut().zip(0..).filter(|it| held >> it.1 & 1 == 0) {
            let needs_care = careful >> place & 1 == 1;
            let may_join = gang.size == 0 || !self.schedule.careful && !needs_care;
            if let Some(strand) = wave.ready.pop_if(|strand| strand.pc == pc && may_join) {
                self.schedule.careful = needs_care;
                wave.lanes = strand.lanes;
                gang.members[gang.size] = Member::of(wave);
                gang.size += 1;
            }
            gang.limit = gang.limit.min(next(wave, place));
        }
        Some(pc)
    }

    #[inline]
    pub(super) fn disband(&mut self, pc: Pc) {
        for member in self.gang.members() {
            self.group.waves[member.wave].park(pc, member.lanes);
        }
    }

    /// Runs a step that has no lane kernel.
    #[inline(never)]
    pub(crate) fn step_all(&mut self, pc: Pc) -> Pc {
        let step = &self.kernel.steps[pc as usize];
        match step.action {
            Action::Exit if !self.schedule.careful => {
                for member in self.gang.members() {
                    self.group.waves[member.wave].live &= !member.lanes;
                }
                self.group.live -= self.gang.lane_count();
                self.schedule.activity = Activity::Advanced;
                SUSPENDED
            }
            Action::Barrier(barrier)
                if !self.schedule.careful && self.pass_together(pc, step, barrier) =>
            {
                pc + 1
            }
            Action::Wave(op) if !self.schedule.careful => match self.meet_at_once(step, op) {
                0 => pc + 1,
                left => self.step_some(pc, left),
            },
            Action::Whole(ref op) if !self.schedule.careful && self.kernel.source_map.is_none() => {
                self.exchange_at_once(step, op);
                pc + 1
            }
            Action::Intrinsic(Intrinsic::External(function))
                if self.kernel.is_scalar() && !self.schedule.careful =>
            {
                self.with_wave(self.gang.first().wave, |core| core.call_host(pc, step, function))
            }
            Action::Intrinsic(Intrinsic::ResetLocal)
                if self.kernel.is_scalar() && !self.schedule.careful =>
            {
                self.with_wave(self.gang.first().wave, |core| {
                    core.reset_local(core.wave.registers.get(step.inputs[0], 0), 1)
                });
                pc + 1
            }
            Action::Memory(index) => self.access_some(index, pc, u32::MAX),
            _ => self.step_some(pc, u32::MAX),
        }
    }

    /// Runs the step for the members in `which`. The others have done it.
    #[inline(never)]
    pub(crate) fn step_some(&mut self, pc: Pc, which: u32) -> Pc {
        self.regroup(pc, which, [pc + 1; GANG_SIZE])
    }

    /// Runs the step for the members in `which`. The others go on from `next`.
    pub(crate) fn regroup(&mut self, pc: Pc, which: u32, mut next: [Pc; GANG_SIZE]) -> Pc {
        let size = self.gang.members().len();

        let (step, mut which) = (&self.kernel.steps[pc as usize], which & !(u32::MAX << size));
        if let (Action::Branch { when, taken, otherwise }, false) =
            (&step.action, self.schedule.careful)
        {
            for index in lanes_of(std::mem::take(&mut which)) {
                let wave = &mut self.group.waves[self.gang.members[index].wave];
                wave.limit = SUSPENDED;
                next[index] = wave.branch(step, *when, *taken, *otherwise);
                (self.gang.limit, self.gang.members[index]) =
                    (self.gang.limit.min(wave.limit), Member::of(wave));
            }
        }
        for index in lanes_of(which) {
            next[index] = self.with_wave(self.gang.members[index].wave, |core| {
                core.wave.limit = SUSPENDED;
                let next = core.interpret(pc);
                if next == SUSPENDED && !core.wave.meetings.is_empty() && !core.wave.can_run() {
                    core.abandon_meeting();
                }
                core.gang.limit = core.gang.limit.min(core.wave.limit);
                core.gang.members[index] = Member::of(&core.wave);
                next
            });

            // Others must not join a barrier that is already full.
            if self.schedule.barrier_may_be_full && !self.schedule.careful {
                self.release_barriers();
                self.gang.limit = 0;
            }
        }
        if next == [pc + 1; GANG_SIZE] {
            return pc + 1;
        }
        let first = next[..size].iter().copied().min().unwrap_or(SUSPENDED);
        self.gang.size = 0;
        for (index, &pc) in next[..size].iter().enumerate() {
            let member = self.gang.members[index];
            if pc == first {
                self.gang.members[self.gang.size] = member;
                self.gang.size += 1;
            } else if pc != SUSPENDED {
                self.group.waves[member.wave].park(pc, member.lanes);
                self.gang.limit = self.gang.limit.min(pc);
            }
        }
        first
    }
}
