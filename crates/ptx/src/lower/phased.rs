//! Expands `mbarrier` instructions into atomic operations and loads on the barrier's word.

use super::{Lowering, Result, exactly, wrong_count};
use crate::decode::Phased;
use crate::operand::{Shape, Written};
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::*;
use wavescope_ir::phase_word::{COUNT_MASK, EXPECTED, LAYOUT, PARITY, PENDING, TRANSFERS};
use wavescope_ir::{Access, Arith, AtomicOp, Comparison, Op, Operand, RegisterId};

impl<'a> Lowering<'_, 'a> {
    pub(super) fn phased(
        &mut self,
        op: Phased,
        mut access: Access,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let both_counts = 1 << PENDING | 1 << EXPECTED;
        match op {
            Phased::Init { layout } => {
                let [address, count] = exactly(operands)?;
                let word = self.scaled(count, both_counts, (layout << LAYOUT) as i64)?;
                let inputs = [self.locate(&mut access, address)?, word];
                self.emit(Op::Store(access), &[], &inputs);
                Ok(())
            }
            Phased::CheckLayout { layout } => {
                let [matches, address] = exactly(operands)?;
                let (address, word) = (self.locate(&mut access, address)?, self.temporary(U64));
                self.emit(Op::Load(access), &[word], &[address]);
                let actual = self.apply(And, U64, &[Register(word), Immediate(1 << LAYOUT)]);
                let compare = Arith::new(Compare(Comparison::Eq), U64);
                self.finish(compare, matches, &[actual, Immediate(layout << LAYOUT)])
            }
            Phased::Arrive { drop, transfers } => {
                let ([state, address] | [state, address, _]) = *operands else {
                    return wrong_count(operands);
                };
                let one = -if drop { both_counts } else { 1 << PENDING };
                let change = match operands.get(2) {
                    Some(&bytes) if transfers => self.scaled(bytes, 1 << TRANSFERS, one)?,
                    Some(&count) => self.scaled(count, one, 0)?,
                    None => Immediate(one as u64),
                };
                let state = self.output(state.term()?, U64)?;
                self.arrive(access, &[state], address, change)
            }
            Phased::ArriveAfterCopies { counts } => {
                let [address] = exactly(operands)?;
                let barrier = self.locate(&mut access, address)?;
                self.emit(Op::AsyncTie(access.offset), &[], &[barrier]);
                self.arrive(access, &[], address, Immediate(-i64::from(counts) as u64))
            }
            Phased::ExpectTransfers | Phased::CompleteTransfers => {
                let [address, bytes] = exactly(operands)?;
                let sign = if let Phased::ExpectTransfers = op { 1 } else { -1 };
                let change = self.scaled(bytes, sign << TRANSFERS, 0)?;
                self.arrive(access, &[], address, change)
            }
            Phased::Test { by_parity } => {
                // A last operand may limit the wait, and this never waits.
                let is_address = |operand: &Written<'_, 'a>| operand.shape == Shape::Address;
                let index = operands.iter().position(is_address).unwrap_or(0);
                let ([results, report_value @ ..], sources @ [_, _, ..]) = operands.split_at(index)
                else {
                    return wrong_count(operands);
                };
                let (done, has_report) = results.pair()?;
                let awaited = if by_parity {
                    self.scaled(sources[1], 1 << PARITY, 0)?
                } else {
                    self.read(sources[1], U64)?
                };
                let (address, word) = (self.locate(&mut access, sources[0])?, self.temporary(U64));
                self.emit(Op::Load(access), &[word], &[address]);
                let changed = self.apply(Xor, U64, &[Register(word), awaited]);
                let flipped = self.apply(And, U64, &[changed, Immediate(1 << PARITY)]);
                let report_value = report_value.first().map(|value| value.term()).transpose()?;
                for (term, ty) in [(has_report, Pred), (report_value, U8)] {
                    let Some(term) = term else { continue };
                    let output = self.output(term, ty)?;
                    let zero = Arith::new(Move, self.type_of(output));
                    self.emit(Op::Arith(zero), &[output], &[Immediate(0)]);
                }
                let (compare, done) =
                    (Arith::new(Compare(Comparison::Ne), U64), self.output(done, Pred)?);
                self.emit(Op::Arith(compare), &[done], &[flipped, Immediate(0)]);
                Ok(())
            }
            Phased::PendingCount => {
                let [count, state] = exactly(operands)?;
                let state = self.read(state, U64)?;
                self.finish(Arith::new(And, U32), count, &[state, Immediate(COUNT_MASK)])
            }
        }
    }

    fn scaled(&mut self, count: Written<'_, 'a>, factor: i64, addend: i64) -> Result<Operand> {
        let count = self.read(count, U32)?;
        let count = self.apply(Convert { from: U32 }, U64, &[count]);
        Ok(self.apply(MulAdd, U64, &[count, Immediate(factor as u64), Immediate(addend as u64)]))
    }

    pub(super) fn arrive(
        &mut self,
        mut access: Access,
        state: &[RegisterId],
        address: Written<'_, 'a>,
        change: Operand,
    ) -> Result {
        let address = self.locate(&mut access, address)?;
        self.emit(Op::Atomic(AtomicOp::Arrive, access), state, &[address, change]);
        Ok(())
    }
}
