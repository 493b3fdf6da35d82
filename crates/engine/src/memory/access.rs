//! The slow path of a memory step: any lanes, any objects, every check.

use super::atomics::VECTOR_ACCESS_LOCK;
use super::retarget::{Verdict, describe};
use super::{Aim, Bank, watch};
use crate::Buffer;
use crate::code::{LANES, MemoryStep, Pc, Strength, first_lane, lanes_of};
use crate::exec::{Core, Group, Key};
use crate::lanes::{Pattern, Registers, Target};
use wavescope_findings::{AccessKind, Problem};

/// Lanes of one step that reach one object.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub step: &'a MemoryStep,
    pub aim: &'a Aim,
    pub pattern: &'a Pattern,
    pub lanes: u32,
}

/// Where a lane's local byte lies. Lanes alternate every eight bytes, so that a wave's accesses to
/// one variable lie together.
#[inline(always)]
pub(crate) fn interleaved(offset: u64, lane: usize) -> u64 {
    (offset / 8 * LANES as u64 + lane as u64) * 8 + offset % 8
}

impl Batch<'_> {
    pub fn address(&self, lane: usize) -> u64 {
        self.aim.address(self.pattern.offsets[lane])
    }

    /// Where one of the lane's values lies in its buffer.
    #[inline]
    pub fn position(&self, lane: usize, element: usize) -> u64 {
        let within =
            u64::from(self.pattern.offsets[lane] + element as u32 * self.step.access.ty.bytes());
        let offset = self.aim.object.offset + self.aim.start + within;
        if matches!(self.aim.object.bank, Bank::Local) { interleaved(offset, lane) } else { offset }
    }

    #[inline]
    pub fn buffer<'b>(&'b self, group: &'b Group, locals: &'b Buffer) -> &'b Buffer {
        match self.aim.object.bank {
            Bank::Shared(_) => &group.shared,
            _ => self.aim.object.buffer().unwrap_or(locals),
        }
    }

    /// Moves the data of some of the lanes. Tells whether an atomic operation changed memory.
    #[inline]
    pub fn commit(
        &self,
        lanes: u32,
        live: u32,
        buffer: &Buffer,
        registers: &mut Registers,
    ) -> bool {
        let step = self.step;
        let slots = match step.kind {
            AccessKind::Atomic => return self.update(lanes, buffer, registers),
            AccessKind::Read => &step.results,
            AccessKind::Write => &step.operands,
        };
        let _guard = step.is_strong_vector().then(|| VECTOR_ACCESS_LOCK.lock());
        let lanes = (lanes, live & !lanes);
        if !matches!(self.aim.object.bank, Bank::Local) {
            let target = Target { buffer, start: self.aim.object.offset + self.aim.start };
            target.transfer(step, &self.pattern.offsets, lanes, registers, slots);
            return false;
        }
        for (element, slot) in slots.iter().enumerate() {
            let start = (self.aim.object.offset + self.aim.start) as u32
                + element as u32 * step.access.ty.bytes();
            let position = |lane: usize| {
                interleaved(self.pattern.offsets[lane].wrapping_add(start).into(), lane) as u32
            };
            Target { buffer, start: 0 }.transfer(
                step,
                &std::array::from_fn(position),
                lanes,
                registers,
                &[*slot],
            );
        }
        false
    }
}

impl Core<'_> {
    #[inline]
    pub(super) fn commit(&mut self, batch: &Batch<'_>, lanes: u32) {
        if let Some(tally) = batch.aim.tally {
            return self.count(tally, batch, lanes);
        }
        let changed = batch.commit(
            lanes,
            self.wave.live,
            batch.buffer(&self.group, &self.wave.locals),
            &mut self.wave.registers,
        );
        self.changes += u64::from(changed);
    }

    /// Runs a memory step for the gang's members in `which`.
    #[inline(never)]
    pub(crate) fn access_some(&mut self, index: u32, pc: Pc, which: u32) -> Pc {
        let mut pattern = Pattern::default();
        for member in lanes_of(which & !(u32::MAX << self.gang.members().len())) {
            self.with_wave(self.gang.members()[member].wave, |core| {
                core.access(index, &mut pattern);
                if !core.wave.taints.is_empty() {
                    core.gang.limit = 0;
                }
            });
        }
        pc + 1
    }

    #[inline]
    pub(crate) fn access(&mut self, index: u32, pattern: &mut Pattern) {
        let index = index as usize;
        let step = &self.kernel.accesses[index];
        let mut rest = self.wave.lanes;
        self.store_follows = None;
        while rest != 0 {
            let first = 1 << first_lane(rest);
            let mut lanes = self.windows[index].locate(step, &self.wave.registers, rest, pattern);
            if lanes & first == 0
                || self.aims[index].as_ref().is_none_or(|aim| aim.object.is_freed())
            {
                match self.retarget(index, rest) {
                    Verdict::Admitted(offset) => {
                        lanes = first
                            | self.windows[index].locate(step, &self.wave.registers, rest, pattern);
                        pattern.offsets[first_lane(rest)] = offset;
                    }
                    Verdict::Excused(aim, reasons) => {
                        pattern.offsets[first_lane(rest)] = 0;
                        let batch = Batch { step, aim: &aim, pattern, lanes: first };
                        self.perform_excused(&batch, index, reasons);
                        rest &= !first;
                        continue;
                    }
                    Verdict::Skipped => {
                        step.results
                            .iter()
                            .for_each(|&slot| self.wave.registers.fill(slot, first, 0));
                        rest &= !first;
                        continue;
                    }
                }
            }
            if let Some(aim) = self.aims[index].take() {
                let batch = Batch { step, aim: &aim, pattern, lanes };
                let reasons = self.windows[index].watch & self.attention;
                if let (1.., Some(footprint)) = (reasons & watch::FOOTPRINT, aim.footprint) {
                    self.footprints.add(index, footprint, &batch, &self.wave.registers);
                    if !self.footprints.wants(index) {
                        self.windows[index].watch &= !watch::FOOTPRINT;
                    }
                }
                match aim.object.peer {
                    None => self.perform_and_mark(&batch, index, reasons),
                    Some(rank) => self.perform_in_peer(&batch, index, rank),
                }
                self.aims[index] = Some(aim);
            }
            rest &= !lanes;
        }
    }

    #[inline(always)]
    fn perform_and_mark(&mut self, batch: &Batch<'_>, index: usize, reasons: u32) {
        self.perform(batch, reasons);
        if let Some(queue) = batch.step.asynchronous.filter(|_| self.run.launch.checks.race) {
            self.begin_copies(batch, index, queue);
        }
    }

    #[cold]
    fn perform_in_peer(&mut self, batch: &Batch<'_>, index: usize, rank: u64) {
        let step = batch.step;
        if self.peer(rank).is_none() {
            let access =
                describe(step, Some(&batch.aim.object), batch.address(first_lane(batch.lanes)));
            self.report(Key::at(step.site, "peer"), batch.lanes, |_| Problem::AbsentGroup(access));
            return step
                .results
                .iter()
                .for_each(|&slot| self.wave.registers.fill(slot, batch.lanes, 0));
        }
        self.with_memory_of(Some(rank), |core| {
            core.perform_and_mark(batch, index, core.windows[index].watch & core.attention)
        });
    }

    #[cold]
    fn perform_excused(&mut self, batch: &Batch<'_>, index: usize, reasons: u32) {
        if let (1.., Some(footprint)) = (reasons & watch::FOOTPRINT, batch.aim.footprint) {
            self.footprints.add(index, footprint, batch, &self.wave.registers);
        }
        self.perform(batch, reasons | watch::UNWRITTEN);
    }

    #[inline(always)]
    fn perform(&mut self, batch: &Batch<'_>, reasons: u32) {
        let (step, object) = (batch.step, &batch.aim.object);
        if matches!(object.bank, Bank::Local) && !self.reserve_stack(object.offset + object.size) {
            return;
        }
        let strong = self.kernel.classes[step.class as usize].strength != Strength::Plain;

        if reasons & watch::COPYING != 0 {
            self.check_pending_copies(batch);
        }
        let shadowed = reasons & (watch::UNWRITTEN | watch::ANY_UNWRITTEN_SHARED | watch::CAREFUL)
            != 0
            || matches!(batch.aim.object.bank, Bank::Local | Bank::Heap(..));
        // A reader on another core must find the shadow set once it sees the data.
        if shadowed && step.kind != AccessKind::Read {
            self.note_writes(batch);
        }
        let races = reasons & (watch::RACE | watch::RACE_OUT_OF_PHASE) != 0
            && !self.group.clock.is_exhausted();
        if strong && self.run.has_flags && !object.is_service() {
            self.commit_flags(batch, races);
        } else if races {
            self.commit_tracked(batch, batch.lanes, true);
        } else {
            self.commit(batch, batch.lanes);
        }
        if shadowed && step.kind == AccessKind::Read {
            self.note_reads(batch);
        }
        if step.kind == AccessKind::Write {
            self.effects += 1;
            // No other lane can poll a stack.
            self.changes += u64::from(strong && !matches!(batch.aim.object.bank, Bank::Local));
        } else if strong {
            self.wave.polled = Some(batch.address(first_lane(batch.lanes)));
            self.wave.polls_host |= batch.aim.object.buffer().is_some_and(Buffer::is_host_visible);
        }
    }
}
