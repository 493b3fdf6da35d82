//! Read-modify-write operations.

use super::access::Batch;
use crate::Buffer;
use crate::code::{first_lane, lanes_of};
use crate::lanes::{Registers, Target};
use crate::race::Lock;
use wavescope_ir::{AtomicOp, Space, Type};

/// Makes the elements of a strong vector access one atomic operation among the host's threads.
pub(super) static VECTOR_ACCESS_LOCK: Lock<()> = Lock::new(());

impl Batch<'_> {
    /// Tells whether memory changed.
    pub(super) fn update(&self, lanes: u32, buffer: &Buffer, registers: &mut Registers) -> bool {
        let (Some(op), ty) = (self.step.atomic, self.step.access.ty) else {
            return false;
        };
        match (op, ty, self.step.access.count) {
            (AtomicOp::Add, Type::U32 | Type::S32, 1) => self.add(4, lanes, buffer, registers),
            (AtomicOp::Add, Type::U64 | Type::S64, 1) => self.add(8, lanes, buffer, registers),
            (AtomicOp::Add, Type::F32, 1) => {
                self.each(AtomicOp::Add, Type::F32, lanes, buffer, registers)
            }
            (_, Type::U64, 2) => self.exchange_pairs(lanes, buffer, registers),
            _ => self.each(op, ty, lanes, buffer, registers),
        }
    }

    /// Exchanges 128 bits, if they equal the expected ones where there are any.
    #[cold]
    fn exchange_pairs(&self, lanes: u32, buffer: &Buffer, registers: &mut Registers) -> bool {
        let (_guard, mut changed) = (VECTOR_ACCESS_LOCK.lock(), false);
        for lane in lanes_of(lanes) {
            let operands: Vec<_> =
                self.step.operands.iter().map(|&slot| registers.get(slot, lane)).collect();
            let (expected, new) = operands.split_at(operands.len() - 2);
            let old = [0, 1].map(|half| buffer.get(self.position(lane, half), 8));
            if (expected.is_empty() || expected == old) && new != old {
                (0..2).for_each(|half| buffer.set(self.position(lane, half), 8, new[half]));
                changed = true;
            }
            self.step
                .results
                .iter()
                .zip(old)
                .for_each(|(&slot, half)| registers.set(slot, lane, half));
        }
        changed
    }

    #[inline(always)]
    fn each(
        &self,
        op: AtomicOp,
        ty: Type,
        lanes: u32,
        buffer: &Buffer,
        registers: &mut Registers,
    ) -> bool {
        let (step, space) = (self.step, self.aim.object.space());
        let count = usize::from(step.access.count);
        let mut changed = false;
        for lane in lanes_of(lanes) {
            // A result may take the slot of a later element's operand.
            let mut olds = [0; 8];
            for (element, old) in olds.iter_mut().enumerate().take(count) {
                let operand =
                    |at: usize| step.operands.get(at).map_or(0, |&slot| registers.get(slot, lane));
                let operands = [operand(element), operand(element + count)];
                let new = |old| wavescope_arith::atomic(op, ty, space, old, operands);
                *old = buffer.update(
                    self.position(lane, element),
                    ty.bytes(),
                    space == Space::Global,
                    new,
                );
                changed = changed || new(*old) != *old;
            }
            step.results.iter().zip(olds).for_each(|(&slot, old)| registers.set(slot, lane, old));
        }
        changed
    }

    /// Lanes that add to one counter take one atomic operation between them.
    #[inline(always)]
    fn add(&self, bytes: u32, lanes: u32, buffer: &Buffer, registers: &mut Registers) -> bool {
        let (operand, result) = (self.step.operands[0], self.step.results.first().copied());
        let atomic = self.aim.object.space() == Space::Global;
        let together = atomic && self.pattern.repeats & lanes == lanes & (lanes - 1);
        let mut any = 0;
        if together {
            let total = lanes_of(lanes)
                .fold(0, |sum: u64, lane| sum.wrapping_add(registers.get(operand, lane)));
            let mut old = buffer.add(self.position(first_lane(lanes), 0), bytes, true, total);
            for lane in lanes_of(lanes).filter(|_| result.is_some()) {
                let addend = registers.get(operand, lane);
                result.inspect(|&slot| registers.set(slot, lane, old));
                old = old.wrapping_add(addend);
            }
            return total != 0;
        }
        if bytes == 4 && self.aim.object.space() != Space::Local {
            let target = Target { buffer, start: self.aim.object.offset + self.aim.start };
            return target.add_words(
                &self.pattern.offsets,
                lanes,
                atomic,
                registers,
                (operand, result),
            );
        }
        for lane in lanes_of(lanes) {
            let addend = registers.get(operand, lane);
            let old = buffer.add(self.position(lane, 0), bytes, atomic, addend);
            result.inspect(|&slot| registers.set(slot, lane, old));
            any |= addend;
        }
        any != 0
    }
}
