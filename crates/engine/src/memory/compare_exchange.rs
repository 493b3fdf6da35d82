//! The race check of a compare-and-swap, which counts as an atomic read where it changes nothing.

use super::access::Batch;
use crate::code::{MemoryStep, lanes_of};
use crate::exec::Core;
use crate::race::{Lock, Padded};

/// Keeps other compare-and-swaps from an address between predicting an outcome and committing.
static ADDRESS_LOCKS: [Padded<Lock<()>>; 64] = [const { Padded(Lock::new(())) }; 64];

impl Core<'_> {
    /// Whether the compare-and-swap of `lane` would change memory now.
    fn would_swap(&self, batch: &Batch<'_>, lane: usize) -> bool {
        let (step, buffer) = (batch.step, batch.buffer(&self.group, &self.wave.locals));
        let (expected, desired) = step.operands.split_at(step.access.count.into());
        let equals_memory = |slots: &[_]| {
            slots.iter().enumerate().all(|(element, &slot)| {
                let current = buffer.get(batch.position(lane, element), step.access.ty.bytes());
                current == self.wave.registers.get(slot, lane) & step.access.ty.mask()
            })
        };
        equals_memory(expected) && !equals_memory(desired)
    }

    /// Checks, records and commits the compare-and-swap of each of `lanes`. `as_read` is the step
    /// that is recorded for one that changes nothing.
    ///
    /// A write is recorded before it is committed, since a lane that sees it is ordered after it.
    pub(super) fn commit_compare_exchange(
        &mut self,
        batch: &Batch<'_>,
        lanes: u32,
        as_read: &MemoryStep,
    ) {
        for lane in lanes_of(lanes) {
            let lock_index = (batch.address(lane) / 16) as usize % ADDRESS_LOCKS.len();
            let _guard = ADDRESS_LOCKS[lock_index].0.lock();
            let (swaps, change_count) = (self.would_swap(batch, lane), self.changes);
            let step = if swaps { batch.step } else { as_read };
            self.commit_tracked(&Batch { step, ..*batch }, 1 << lane, false);
            self.commit(batch, 1 << lane);
            // Another kind of access may have stored the expected value meanwhile.
            if !swaps && self.changes != change_count {
                self.commit_tracked(batch, 1 << lane, false);
            }
            if batch.step.tested {
                self.observe(batch, 1 << lane);
            }
        }
    }
}
