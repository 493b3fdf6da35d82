//! Counters that a launch only adds to, such as a histogram's. Cores would fight over their cache
//! lines, so each keeps sums of its own and adds those when it is done.

use super::access::Batch;
use super::{Bank, Object};
use crate::Buffer;
use crate::code::{Kernel, MemoryStep};
use crate::exec::Core;
use crate::lanes::Target;
use std::sync::Arc;
use wavescope_ir::{AtomicOp, Ordering, Type};

const LARGEST_OBJECT: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Tallies(Vec<(Arc<Object>, Buffer)>);

impl MemoryStep {
    /// Whether it adds to a word without looking at it, or ordering anything.
    pub fn only_counts(&self) -> bool {
        self.atomic == Some(AtomicOp::Add)
            && matches!(self.access.ty, Type::U32 | Type::S32)
            && self.access.ordering == Ordering::Relaxed
            && self.results.is_empty()
    }
}

impl Tallies {
    pub fn add_up(&mut self) {
        for (object, sums) in self.0.drain(..) {
            let offsets =
                (0..object.size / 4).map(|word| 4 * word).filter(|&at| sums.get(at, 4) != 0);
            let Some(buffer) = object.buffer() else { continue };
            for at in offsets {
                buffer.add(at, 4, true, sums.get(at, 4));
            }
        }
    }
}

/// A kernel that waits might wait for another stream's answer to one of its counts, and a debugger
/// shows them.
fn can_delay_counts(kernel: &Kernel) -> bool {
    !kernel.polls
        && kernel.source_map.is_none()
        && kernel.synchrony == crate::code::Synchrony::Barriers
}

impl Core<'_> {
    /// The tally that the step should add to in place of the object, if there should be one.
    pub(super) fn tally_for(&mut self, step: &MemoryStep, object: &Arc<Object>) -> Option<usize> {
        let lanes = self.run.groups.saturating_mul(self.run.lanes_per_group.into());
        let is_plain_memory =
            matches!(&object.bank, Bank::Device(Some(buffer)) if !buffer.is_host_visible());
        let pays = object.size <= LARGEST_OBJECT.min(lanes)
            && object.size.is_multiple_of(4)
            && object.address.is_multiple_of(4);
        if !(step.only_counts()
            && is_plain_memory
            && pays
            && can_delay_counts(self.kernel)
            && self.run.objects.is_only_counted(object))
        {
            return None;
        }
        let tallies = &mut self.tallies.0;
        tallies.iter().position(|(known, _)| known.number == object.number).or_else(|| {
            tallies.push((object.clone(), Buffer::new(object.size, false)?));
            Some(tallies.len() - 1)
        })
    }

    pub(super) fn count(&mut self, tally: usize, batch: &Batch<'_>, lanes: u32) {
        let target = Target { buffer: &self.tallies.0[tally].1, start: batch.aim.start };
        target.add_words(
            &batch.pattern.offsets,
            lanes,
            false,
            &mut self.wave.registers,
            (batch.step.operands[0], None),
        );
    }
}
