//! The operands of matrix products, and what the other matrix instructions share.

use super::operands::Inputs;
use super::{Lowering, Result, invalid, wrong_count};
use crate::operand::{Shape, Written};
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::*;
use wavescope_ir::{
    Arith, Fragment, Op, Operand, Product, Role, ShuffleMode, Special, Type, WaveOp,
};

pub const ALL_LANES: Operand = Immediate(0xffff_ffff);

/// A lane's place in a tile.
#[derive(Clone, Copy)]
pub struct Place {
    pub lane: Operand,
    pub line: Operand,
    pub quarter: Operand,
}

pub fn number(value: usize) -> Operand {
    Immediate(value as u64)
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn place(&mut self) -> Place {
        let lane = self.apply(Move, U32, &[Operand::Special(Special::LaneId)]);
        Place {
            lane,
            line: self.apply(ShiftRight, U32, &[lane, number(2)]),
            quarter: self.apply(And, U32, &[lane, number(3)]),
        }
    }

    /// `value * factor + addend`
    pub(super) fn linear(&mut self, value: Operand, factor: usize, addend: usize) -> Operand {
        self.apply(MulAdd, U32, &[value, number(factor), number(addend)])
    }

    pub(super) fn shuffle(&mut self, word: Operand, lane: Operand) -> Operand {
        let result = self.temporary(U32);
        self.emit(
            Op::Wave(WaveOp::Shuffle(ShuffleMode::Index)),
            &[result],
            &[ALL_LANES, word, lane, number(31)],
        );
        Register(result)
    }

    pub(super) fn pack(&mut self, part: Type, parts: &[Operand]) -> Operand {
        if let [whole] = parts {
            return *whole;
        }
        let whole = self.temporary(Type::unsigned(part.bytes() * parts.len() as u32));
        self.push(Op::Pack(part), &[whole], parts, None);
        Register(whole)
    }

    fn fragment(&mut self, operand: Written<'_, 'a>, fragment: Fragment) -> Result<Inputs> {
        let ty = if fragment.is_shared() { U64 } else { fragment.register_type() };
        self.read_vector(operand, ty, fragment.operands())
    }

    pub(super) fn multiply(
        &mut self,
        mut product: Product,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let first = if product.is_asynchronous() { 3 } else { 4 };
        let Some((main, options)) =
            operands.split_at_checked(first + 2 * product.sparsity.iter().len())
        else {
            return wrong_count(operands);
        };
        let keeps_addend = match (product.is_asynchronous(), options) {
            (false, []) => Immediate(1),
            (true, [keeps, rest @ ..]) => {
                apply_options(&mut product, main[1].shape == Shape::Single, rest)?;
                self.read(*keeps, Pred)?
            }
            _ => return wrong_count(operands),
        };
        let mut inputs = self.fragment(main[1], product.factors[0])?;
        inputs.extend(self.fragment(main[2], product.factors[1])?);
        if let Some(lanes) = &mut product.sparsity {
            inputs.push(self.read(main[first], U32)?);
            *lanes = main[first + 1].number()? as u8 % 4;
        }
        inputs.extend(
            self.fragment(main[if product.is_asynchronous() { 0 } else { 3 }], product.addend)?,
        );
        inputs.push(keeps_addend);
        let outputs =
            self.write_vector(main[0], product.result.register_type(), product.result.registers)?;
        self.emit(Op::Product(Box::new(product)), &outputs, &inputs);
        Ok(())
    }

    pub(super) fn assign(
        &mut self,
        destination: Written<'_, 'a>,
        ty: Type,
        values: &[Operand],
    ) -> Result {
        for (output, &value) in
            self.write_vector(destination, ty, values.len())?.into_iter().zip(values)
        {
            self.emit(Op::Arith(Arith::new(Move, ty)), &[output], &[value]);
        }
        Ok(())
    }
}

/// `options` are the signs of the factors, then whether each one in shared memory is transposed.
fn apply_options(
    product: &mut Product,
    first_is_shared: bool,
    options: &[Written<'_, '_>],
) -> Result {
    let numbers = options.iter().map(|it| it.number()).collect::<Result<Vec<_>>>()?;
    let (signs, transposed) = numbers.split_at(numbers.len().min(2));
    product.negate = signs.iter().filter(|&&sign| sign != 1).count() == 1;
    let shared = &mut product.factors[usize::from(!first_is_shared)..];
    if !transposed.is_empty()
        && (transposed.len() != shared.len() || shared[0].element.bits() != 16)
    {
        return invalid("it has the wrong number of operands for its types");
    }
    for (index, factor) in shared.iter_mut().enumerate() {
        let role = Role::Shared { transposed: transposed.get(index) == Some(&1) };
        *factor = Fragment::new(role, factor.element, factor.lines, factor.length);
    }
    Ok(())
}
