//! The `init` check's side in memory: loads pick up undefined bits, and stores put them back.

use super::access::{Batch, interleaved};
use super::retarget::describe;
use super::{Bank, watch};
use crate::code::{LANES, Slot, lanes_of};
use crate::exec::{Cause, Core, Derived, Source};
use crate::lanes::Window;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavescope_findings::{AccessKind, Use};
use wavescope_ir::AtomicOp;

/// Where the undefined values in shared or local memory came from, by the position of their word.
pub(crate) type Causes = FxHashMap<u64, Cause>;

impl Batch<'_> {
    /// Calls `visit` with ranges of the buffer that together make up the access.
    #[inline(always)]
    fn for_each_range(&self, mut visit: impl FnMut(Range<u64>, u32)) {
        let (access, start) = (&self.step.access, self.aim.object.offset + self.aim.start);
        if !matches!(self.aim.object.bank, Bank::Local) {
            let ranges = self.pattern.ranges(self.lanes, access.bytes());
            return ranges
                .for_each(|(range, lanes)| visit(start + range.start..start + range.end, lanes));
        }
        for lane in lanes_of(self.lanes) {
            for piece in (0..access.bytes()).step_by(8) {
                let position =
                    interleaved(start + u64::from(self.pattern.offsets[lane] + piece), lane);
                visit(position..position + u64::from(access.bytes().min(8)), 1 << lane);
            }
        }
    }
}

impl Core<'_> {
    #[inline]
    fn lanes_reading_unwritten(&self, batch: &Batch<'_>) -> u32 {
        let buffer = batch.buffer(&self.group, &self.wave.locals);
        let mut suspects = 0;
        if self.run.launch.checks.init && buffer.tracks_writes() {
            batch.for_each_range(|range, lanes| {
                suspects |= if buffer.first_unwritten(range).is_some() { lanes } else { 0 };
            });
        }
        suspects
    }

    /// The bits of one of the lane's values that were never written.
    fn unwritten_bits(&self, batch: &Batch<'_>, lane: usize, element: usize) -> u64 {
        let (buffer, position) =
            (batch.buffer(&self.group, &self.wave.locals), batch.position(lane, element));
        let unwritten =
            |byte: &u64| buffer.first_unwritten(position + byte..position + byte + 1).is_some();
        (0..u64::from(batch.step.access.ty.bytes()))
            .filter(unwritten)
            .fold(0, |bits, byte| bits | 0xff << (8 * byte))
    }

    fn causes(&mut self, batch: &Batch<'_>) -> Option<&mut Causes> {
        match batch.aim.object.bank {
            Bank::Shared(_) => Some(&mut self.group.causes),
            Bank::Local => Some(&mut self.wave.causes),
            _ => None,
        }
    }

    fn cause_of_read(&mut self, batch: &Batch<'_>, lane: usize, element: usize) -> Cause {
        let word = batch.position(lane, element) / 4;
        self.causes(batch).and_then(|causes| causes.get(&word).copied()).unwrap_or_else(|| {
            let (step, object) = (batch.step, &batch.aim.object);
            let source = self.sources.intern((step.site, object.number), || Source::Memory {
                load: step.site,
                access: describe(step, Some(object), object.address),
            });
            let within = element as u64 * u64::from(step.access.ty.bytes());
            Cause::new(source, batch.address(lane) - object.address + within, Derived::Copied)
        })
    }

    #[inline]
    pub(super) fn note_reads(&mut self, batch: &Batch<'_>) {
        for lane in lanes_of(self.lanes_reading_unwritten(batch)) {
            self.taint_results(batch, lane);
        }
    }

    fn taint_results(&mut self, batch: &Batch<'_>, lane: usize) {
        let ty = batch.step.access.ty;
        for (element, &slot) in batch.step.results.iter().enumerate() {
            let bits = ty.extend(self.unwritten_bits(batch, lane, element));
            if bits != 0 {
                let cause = self.cause_of_read(batch, lane, element);
                self.wave.taint(slot, lane, bits, cause);
            }
        }
    }

    #[inline]
    pub(super) fn note_writes(&mut self, batch: &Batch<'_>) {
        if batch.step.kind == AccessKind::Atomic {
            self.note_updates(batch);
        }
        let buffer = batch.buffer(&self.group, &self.wave.locals);
        if buffer.tracks_writes() {
            batch.for_each_range(|range, _| buffer.mark_written(range));
        }
        if batch.step.kind == AccessKind::Write && !self.wave.taints.is_empty() {
            for (element, &slot) in batch.step.operands.iter().enumerate() {
                lanes_of(self.wave.tainted(slot) & batch.lanes)
                    .for_each(|lane| self.store_tainted(batch, lane, element, slot));
            }
        }
    }

    fn note_updates(&mut self, batch: &Batch<'_>) {
        let step = batch.step;
        for lane in lanes_of(self.lanes_reading_unwritten(batch)) {
            let bits = self.unwritten_bits(batch, lane, 0);
            if step.atomic == Some(AtomicOp::Exchange) {
                self.taint_results(batch, lane);
            } else if bits != 0 && (!step.widened || bits == u64::from(u32::MAX)) {
                let cause = self.cause_of_read(batch, lane, 0);
                self.report_use(step.site, lane, cause, Use::Atomic);
            }
        }
    }

    fn store_tainted(&mut self, batch: &Batch<'_>, lane: usize, element: usize, slot: Slot) {
        let (object, bytes) = (&batch.aim.object, batch.step.access.ty.bytes());
        let (bits, mut cause) = self.wave.taint_of(slot, lane);
        if bits & batch.step.access.ty.mask() == 0 {
            return;
        }
        let position = batch.position(lane, element);
        if let Some(causes) = self.causes(batch) {
            // A bit field's neighbours are masked on their way, and then only copied.
            cause.derived =
                if cause.derived == Derived::Masked { Derived::Copied } else { cause.derived };
            causes.extend(
                (position / 4..=(position + u64::from(bytes) - 1) / 4).map(|word| (word, cause)),
            );
        } else if self.sources.is_used_by_storing(cause, batch.address(lane)) {
            return self.report_use(batch.step.site, lane, cause, Use::Store);
        }
        let buffer = batch.buffer(&self.group, &self.wave.locals);
        let was_whole = object.buffer().is_some_and(|it| it.tracks_writes() && it.is_all_written());
        // A byte with any defined bit counts as written.
        for byte in (0..u64::from(bytes)).filter(|byte| bits >> (8 * byte) & 0xff == 0xff) {
            buffer.mark_unwritten(position + byte..position + byte + 1);
        }
        if let Bank::Shared(index) = object.bank {
            self.attention |= watch::unwritten_shared(index);
            self.group.written.get_mut(index).into_iter().for_each(|known| *known = 0);
        } else if was_whole {
            self.windows
                .iter_mut()
                .for_each(|window: &mut Window| window.watch |= watch::UNWRITTEN);
        }
    }

    /// Stops watching the shared objects that the group has now written in full.
    pub(crate) fn review_shared(&mut self) {
        let objects = self.run.objects.shared.iter().zip(&mut self.group.written);
        for (index, (object, known)) in objects.enumerate() {
            if self.attention & watch::unwritten_shared(index) != 0 {
                match self.group.shared.first_unwritten(
                    object.offset + (*known).min(object.size)..object.offset + object.size,
                ) {
                    Some(position) => *known = position - object.offset,
                    None => self.attention &= !watch::unwritten_shared(index),
                }
            }
        }
    }

    /// A local variable starts a new life in these lanes.
    pub(crate) fn reset_local(&mut self, address: u64, lanes: u32) {
        let Some(object) = self.kernel.layout.local_at(address) else { return };
        let words = object.offset / 8 * 8..(object.offset + object.size).next_multiple_of(8);
        let whole = interleaved(words.start, 0)..interleaved(words.end, 0);
        if self.kernel.is_scalar() {
            self.wave.locals.mark_first_lane_unwritten(whole.clone());
        } else if lanes == self.wave.live {
            self.wave.locals.reset(whole.clone());
        } else {
            let positions = words
                .step_by(8)
                .flat_map(|word| lanes_of(lanes).map(move |lane| interleaved(word, lane)));
            positions.for_each(|position| self.wave.locals.reset(position..position + 8));
        }
        self.wave.causes.retain(|word, _| {
            !whole.contains(&(4 * word)) || lanes >> (word / 2 % LANES as u64) & 1 == 0
        });
    }
}
