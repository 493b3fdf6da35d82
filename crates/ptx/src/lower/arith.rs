//! Moves, arithmetic and comparisons.

use super::operands::{Inputs, Outputs};
use super::{Lowering, Result, invalid, wrong_count};
use crate::decode::{Carrying, Condition};
use crate::operand::{Shape, Value, Written};
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::*;
use wavescope_ir::{Arith, Comparison, Op, Operand, Type};

/// Splits off the destination, which `sources` more operands must follow.
pub(super) fn split<'s, 't, 'a>(
    operands: &'s [Written<'t, 'a>],
    sources: usize,
) -> Result<(Written<'t, 'a>, &'s [Written<'t, 'a>])> {
    match operands {
        [destination, rest @ ..] if rest.len() == sources => Ok((*destination, rest)),
        _ => wrong_count(operands),
    }
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn arith(&mut self, arith: Arith, operands: &[Written<'_, 'a>]) -> Result {
        if operands.len() == 4 && arith.ty == F32 && matches!(arith.op, Min | Max | Extreme { .. })
        {
            return self.chain(arith, arith, operands);
        }
        let (destination, sources) = split(operands, arith.arity())?;
        let inputs = self.inputs(sources, |index| arith.input_type(index))?;
        self.finish(arith, destination, &inputs)
    }

    pub(super) fn chain(
        &mut self,
        first: Arith,
        second: Arith,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (destination, sources) = split(operands, first.arity() + second.arity() - 1)?;
        let (early, late) = sources.split_at(first.arity());
        let early = self.inputs(early, |index| first.input_type(index))?;
        let mut late = self.inputs(late, |index| second.input_type(index + 1))?;
        late.insert(0, self.compute(first, &early));
        self.finish(second, destination, &late)
    }

    /// Removes whole turns exactly before scaling to radians, so a large angle loses no precision.
    pub(super) fn lower_angle_in_turns(
        &mut self,
        arith: Arith,
        [destination, source]: [Written<'_, 'a>; 2],
    ) -> Result {
        let to_immediate = |value: f32| Immediate(value.to_bits().into());
        let turns = self.read(source, F32)?;
        let whole_turns = self.apply(Round, F32, &[turns]);
        let fraction = self.apply(Sub, F32, &[turns, whole_turns]);
        // The subtraction loses the sign of a zero.
        let is_zero = self.apply(Compare(Comparison::Eq), F32, &[whole_turns, to_immediate(0.0)]);
        let fraction = self.apply(Select, F32, &[turns, fraction, is_zero]);
        let scale = Arith { flush: arith.flush, ..Arith::new(Mul, F32) };
        let radians = self.compute(scale, &[fraction, to_immediate(std::f32::consts::TAU)]);
        self.finish(arith, destination, &[radians])
    }

    pub(super) fn truth_table_and(
        &mut self,
        combine: wavescope_ir::ArithOp,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (results, sources) = split(operands, 5)?;
        let (bits, Some(predicate)) = results.pair()? else { return invalid("it has two results") };
        let inputs = self.inputs(sources, |index| if index == 4 { Pred } else { U32 })?;
        let value = self.apply(TruthTable, U32, &inputs[..4]);
        let is_set = self.apply(Compare(Comparison::Ne), U32, &[value, Immediate(0)]);
        let (bits, predicate) = (self.output(bits, U32)?, self.output(predicate, Pred)?);
        self.emit(Op::Arith(Arith::new(combine, Pred)), &[predicate], &[is_set, inputs[4]]);
        self.emit(Op::Arith(Arith::new(Move, U32)), &[bits], &[value]);
        Ok(())
    }

    pub(super) fn move_values(
        &mut self,
        ty: Type,
        count: u8,
        wide: bool,
        [to, from]: [Written<'_, 'a>; 2],
    ) -> Result {
        let copy = Arith::new(Move, ty);
        if wide && to.terms.len().max(from.terms.len()) == 4 {
            return self.move_quarters(to, from);
        }
        match (if wide { 2 } else { usize::from(count) }, to.terms, from.terms) {
            (1, [_], [term]) => match term.value {
                Value::Special(special)
                    if ty.is_integer() && ty.bytes() >= 4 && term.offset == 0 =>
                {
                    self.finish(copy, to, &[Operand::Special(special)])
                }
                _ => self.arith(copy, &[to, from]),
            },
            (1, [whole], parts) => {
                let part = part_type(ty, parts.len())?;
                let inputs = self.read_vector(from, part, parts.len())?;
                let output = self.output(whole, ty)?;
                self.emit(Op::Pack(part), &[output], &inputs);
                Ok(())
            }
            (1, parts, _) => {
                let part = part_type(ty, parts.len())?;
                let input = self.read(from, ty)?;
                let outputs = self.write_vector(to, part, parts.len())?;
                self.emit(Op::Unpack(part), &outputs, &[input]);
                Ok(())
            }
            (count, ..) => {
                let mut inputs = self.read_vector(from, ty, count)?;
                let outputs = self.write_vector(to, ty, count)?;
                for input in &mut inputs {
                    if input.register().is_some_and(|register| outputs.contains(&register)) {
                        *input = self.compute(copy, &[*input]);
                    }
                }
                for (output, input) in outputs.into_iter().zip(inputs) {
                    self.emit(Op::Arith(copy), &[output], &[input]);
                }
                Ok(())
            }
        }
    }

    /// Moves 128 bits to or from four words.
    fn move_quarters(&mut self, to: Written<'_, 'a>, from: Written<'_, 'a>) -> Result {
        if to.shape == Shape::Vector {
            let (halves, words) = (self.read_vector(from, U64, 2)?, self.write_vector(to, U32, 4)?);
            for (half, words) in halves.into_iter().zip(words.chunks(2)) {
                self.emit(Op::Unpack(U32), words, &[half]);
            }
        } else {
            let (words, halves) = (self.read_vector(from, U32, 4)?, self.write_vector(to, U64, 2)?);
            for (half, words) in halves.into_iter().zip(words.chunks(2)) {
                self.emit(Op::Pack(U32), &[half], words);
            }
        }
        Ok(())
    }

    /// The parts of a value, lowest first.
    pub(super) fn unpack(&mut self, whole: Operand, part: Type, count: usize) -> Inputs {
        if count == 1 {
            return Inputs::from_slice(&[whole]);
        }
        let parts: Outputs = (0..count).map(|_| self.temporary(part)).collect();
        self.push(Op::Unpack(part), &parts, &[whole], None);
        parts.into_iter().map(Register).collect()
    }

    /// The comparison's result, or one for each half of packed inputs, before any combining.
    fn compare(
        &mut self,
        compare: Arith,
        a: Written<'_, 'a>,
        b: Written<'_, 'a>,
    ) -> Result<Inputs> {
        let inputs = self.inputs(&[a, b], |_| compare.ty)?;
        if !compare.ty.is_packed() {
            return Ok([self.compute(compare, &inputs)].into_iter().collect());
        }
        let compare = Arith { ty: if compare.ty == F16x2 { F16 } else { BF16 }, ..compare };
        let (a, b) = (self.unpack(inputs[0], U16, 2), self.unpack(inputs[1], U16, 2));
        Ok((0..2).map(|half| self.compute(compare, &[a[half], b[half]])).collect())
    }

    fn combine(
        &mut self,
        condition: Condition,
        results: &mut Inputs,
        sources: &[Written<'_, 'a>],
    ) -> Result {
        if let Some(op) = condition.combine {
            let other = self.read(sources[2], Pred)?;
            for result in results {
                *result = self.apply(op, Pred, &[*result, other]);
            }
        }
        Ok(())
    }

    pub(super) fn set_predicate(
        &mut self,
        condition: Condition,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (destination, sources) = split(operands, 2 + usize::from(condition.combine.is_some()))?;
        let (first, second) = destination.pair()?;
        if condition.combine.is_none() && second.is_none() && !condition.compare.ty.is_packed() {
            return self.arith(condition.compare, operands);
        }
        let mut results = self.compare(condition.compare, sources[0], sources[1])?;
        if second.is_some() && results.len() == 1 {
            results.push(self.apply(Not, Pred, &[results[0]]));
        }
        self.combine(condition, &mut results, sources)?;
        for (term, result) in [first].into_iter().chain(second).zip(results) {
            let output = self.output(term, Pred)?;
            self.emit(Op::Arith(Arith::new(Move, Pred)), &[output], &[result]);
        }
        Ok(())
    }

    pub(super) fn set(
        &mut self,
        condition: Condition,
        ty: Type,
        truth: u64,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (destination, sources) = split(operands, 2 + usize::from(condition.combine.is_some()))?;
        let mut results = self.compare(condition.compare, sources[0], sources[1])?;
        self.combine(condition, &mut results, sources)?;
        let [low, high] = results[..] else {
            return self.finish(
                Arith::new(Select, ty),
                destination,
                &[Immediate(truth), Immediate(0), results[0]],
            );
        };
        let halves = [low, high]
            .map(|holds| self.apply(Select, U16, &[Immediate(truth), Immediate(0), holds]));
        let output = self.output(destination.term()?, ty)?;
        self.emit(Op::Pack(U16), &[output], &halves);
        Ok(())
    }

    pub(super) fn select_by_sign(
        &mut self,
        compare: Arith,
        ty: Type,
        [destination, a, b, c]: [Written<'_, 'a>; 4],
    ) -> Result {
        let (a, b, c) = (self.read(a, ty)?, self.read(b, ty)?, self.read(c, compare.ty)?);
        let holds = self.compute(compare, &[c, Immediate(0)]);
        self.finish(Arith::new(Select, ty), destination, &[a, b, holds])
    }

    pub(super) fn is_zero(&mut self, ty: Type, [destination, a]: [Written<'_, 'a>; 2]) -> Result {
        let a = self.read(a, ty)?;
        let holds = self.apply(Compare(Comparison::Eq), ty, &[a, Immediate(0)]);
        self.finish(Arith::new(Select, ty), destination, &[Immediate(1), Immediate(0), holds])
    }

    /// As in hardware, a subtraction adds the complement, so its flag is set when it does not borrow.
    pub(super) fn carrying(&mut self, carrying: Carrying, operands: &[Written<'_, 'a>]) -> Result {
        let Carrying { ty, product, subtract, carry_in, carry_out } = carrying;
        let (destination, sources) = split(operands, 2 + usize::from(product.is_some()))?;
        let inputs = self.inputs(sources, |_| ty)?;
        let (a, b) = match product {
            Some(product) => (self.compute(product, &inputs[..2]), inputs[2]),
            None => (inputs[0], inputs[1]),
        };
        let flag = self.body.carry.unwrap_or_else(|| self.temporary(Pred));
        self.body.carry = Some(flag);
        let op = if subtract { Sub } else { Add };
        let step = |this: &mut Self, a, b| {
            let result = this.apply(op, ty, &[a, b]);
            let order = if subtract { [a, b] } else { [result, a] };
            (result, carry_out.then(|| this.apply(Compare(Comparison::Lt), ty, &order)))
        };
        let (mut result, mut wrapped) = step(self, a, b);
        if carry_in {
            let [set, clear] = [!subtract, subtract].map(|one| Immediate(one.into()));
            let carry = self.apply(Select, ty, &[set, clear, Register(flag)]);
            let (total, wrapped_again) = step(self, result, carry);
            result = total;
            wrapped = wrapped
                .zip(wrapped_again)
                .map(|(first, second)| self.apply(Or, Pred, &[first, second]));
        }
        if let Some(wrapped) = wrapped {
            self.emit(
                Op::Arith(Arith::new(if subtract { Not } else { Move }, Pred)),
                &[flag],
                &[wrapped],
            );
        }
        self.finish(Arith::new(Move, ty), destination, &[result])
    }

    pub(super) fn permute_by_table(
        &mut self,
        table: u64,
        [destination, a, b, c]: [Written<'_, 'a>; 4],
    ) -> Result {
        let inputs = self.inputs(&[a, b, c], |_| U32)?;
        let row = self.apply(And, U32, &[inputs[2], Immediate(3)]);
        let shift = self.apply(ShiftLeft, U32, &[row, Immediate(4)]);
        let selector = self.apply(ShiftRight, U64, &[Immediate(table), shift]);
        self.finish(Arith::new(Permute, U32), destination, &[inputs[0], inputs[1], selector])
    }

    /// `b` fills the lowest field and `a` the next; the low bits of `c` fill the rest.
    pub(super) fn pack_clamped(
        &mut self,
        bits: u32,
        signed: bool,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (destination, sources) = split(operands, if bits == 16 { 2 } else { 3 })?;
        let inputs = self.inputs(sources, |_| S32)?;
        let mut packed = inputs.get(2).copied().unwrap_or(Immediate(0));
        for &value in &inputs[..2] {
            let clamped = self.clamp(value, S32, bits, signed);
            let field = self.apply(And, U32, &[clamped, Immediate((1 << bits) - 1)]);
            let shifted = self.apply(ShiftLeft, U32, &[packed, Immediate(bits.into())]);
            packed = self.apply(Or, U32, &[shifted, field]);
        }
        self.finish(Arith::new(Move, U32), destination, &[packed])
    }

    /// Limits a value of the signed type `ty` to the range of a narrower integer.
    pub(super) fn clamp(&mut self, value: Operand, ty: Type, bits: u32, signed: bool) -> Operand {
        let highest = (1u64 << (bits - u32::from(signed))) - 1;
        let raised =
            self.apply(Max, ty, &[value, Immediate(if signed { !highest & ty.mask() } else { 0 })]);
        self.apply(Min, ty, &[raised, Immediate(highest)])
    }
}

fn part_type(whole: Type, parts: usize) -> Result<Type> {
    match (whole.bytes(), parts) {
        (bytes @ 2.., 2) | (bytes @ 4.., 4) => Ok(Type::unsigned(bytes / parts as u32)),
        _ => invalid(format_args!("its value cannot have {parts} parts")),
    }
}
