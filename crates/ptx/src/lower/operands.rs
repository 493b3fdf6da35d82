//! Turns operands as written into the IR's, checking them against the types that they must have.

use super::{Failure, Lowering, Result, invalid};
use crate::operand::{Shape, Term, Value, Written};
use smallvec::SmallVec;
use wavescope_ir::{ArithOp, Comparison, Operand, RegisterId, Special, Type};

pub type Inputs = SmallVec<[Operand; 4]>;
pub type Outputs = SmallVec<[RegisterId; 4]>;

impl<'t, 'a> Written<'t, 'a> {
    #[inline]
    pub(super) fn term(self) -> Result<&'t Term<'a>> {
        match (self.shape, self.terms) {
            (Shape::Single | Shape::Vector, [term]) => Ok(term),
            _ => invalid("an operand must be a single value"),
        }
    }

    /// `a` or `a|b`.
    pub(super) fn pair(self) -> Result<(&'t Term<'a>, Option<&'t Term<'a>>)> {
        match (self.shape, self.terms) {
            (Shape::Pair, [first, second]) => Ok((first, Some(second))),
            _ => Ok((self.term()?, None)),
        }
    }

    pub(super) fn number(self) -> Result<u32> {
        match self.term()?.value {
            Value::Constant(constant) if let Some(bits) = constant.bits(Type::U32) => {
                Ok(bits as u32)
            }
            _ => invalid("an operand must be a number"),
        }
    }

    /// The terms of a vector of `count` values. A 128-bit register stands for its two halves.
    pub(super) fn elements(self, count: usize) -> Result<SmallVec<[Term<'a>; 2]>> {
        let terms: SmallVec<_> = match (self.shape, self.terms) {
            (Shape::Single, &[term @ Term { value: Value::Wide(low), .. }]) => [low.0, low.0 + 1]
                .map(|id| Term { value: Value::Register(RegisterId(id)), ..term })
                .into(),
            (Shape::Single | Shape::Vector, terms) => SmallVec::from_slice(terms),
            _ => SmallVec::new(),
        };
        if terms.len() == count {
            Ok(terms)
        } else {
            invalid(format_args!("an operand must have {count} elements"))
        }
    }
}

#[cold]
fn misplaced<T>(term: &Term<'_>, ty: Type) -> Result<T> {
    match term.value {
        Value::Unsupported => Err(Failure::Unsupported),
        Value::Undeclared => invalid(format_args!("`{}` is not declared", term.name)),
        Value::Constant(_) => {
            invalid(format_args!("a constant cannot stand for this operand of type {ty:?}"))
        }
        _ => invalid(format_args!("`{}` cannot stand for this operand of type {ty:?}", term.name)),
    }
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn type_of(&self, register: RegisterId) -> Type {
        self.body.registers[register.index()].ty
    }

    #[inline]
    fn holds(&self, register: RegisterId, ty: Type) -> bool {
        let declared = self.type_of(register);
        (declared == Type::Pred) == (ty == Type::Pred) && declared.bytes() >= ty.bytes()
    }

    #[inline]
    pub(super) fn output(&mut self, term: &Term<'a>, ty: Type) -> Result<RegisterId> {
        let is_plain = !term.negated && term.offset == 0 && term.selector.is_empty();
        match term.value {
            Value::Register(id) if is_plain && self.holds(id, ty) => Ok(id),
            Value::Sink => Ok(self.temporary(ty)),
            _ => misplaced(term, ty),
        }
    }

    #[inline]
    pub(super) fn input(&mut self, term: &Term<'a>, ty: Type) -> Result<Operand> {
        let is_address = ty.is_integer() && ty.bytes() >= 4;
        let value = match term.value {
            Value::Register(id) if self.holds(id, ty) && term.selector.is_empty() => {
                Operand::Register(id)
            }
            Value::Constant(constant) if let Some(bits) = constant.bits(ty) => {
                Operand::Immediate(bits)
            }
            Value::Variable(id) if is_address => Operand::Variable(id),
            Value::Function(id) if is_address => Operand::Function(id),
            Value::Special(special) if ty.is_integer() => self.apply(
                ArithOp::Move,
                Type::unsigned(ty.bytes().max(4)),
                &[Operand::Special(special)],
            ),
            Value::Special(special @ Special::HasClusters) if ty == Type::Pred => {
                let word = self.apply(ArithOp::Move, Type::U32, &[Operand::Special(special)]);
                self.apply(
                    ArithOp::Compare(Comparison::Ne),
                    Type::U32,
                    &[word, Operand::Immediate(0)],
                )
            }
            Value::HighHalf(special) if ty.is_integer() => {
                let whole = self.apply(ArithOp::Move, Type::U64, &[Operand::Special(special)]);
                self.apply(ArithOp::ShiftRight, Type::U64, &[whole, Operand::Immediate(32)])
            }
            _ => return misplaced(term, ty),
        };
        Ok(match (term.negated, term.offset) {
            (false, 0) => value,
            (true, 0) if ty == Type::Pred => self.apply(ArithOp::Not, ty, &[value]),
            (false, offset) if ty.is_integer() && ty.bytes() > 1 => self.apply(
                ArithOp::Add,
                ty,
                &[value, Operand::Immediate(offset as u64 & ty.mask())],
            ),
            _ => return misplaced(term, ty),
        })
    }

    pub(super) fn read(&mut self, operand: Written<'_, 'a>, ty: Type) -> Result<Operand> {
        self.input(operand.term()?, ty)
    }

    #[inline]
    pub(super) fn inputs(
        &mut self,
        operands: &[Written<'_, 'a>],
        ty: impl Fn(usize) -> Type,
    ) -> Result<Inputs> {
        let mut inputs = Inputs::new();
        for (index, &operand) in operands.iter().enumerate() {
            inputs.push(self.read(operand, ty(index))?);
        }
        Ok(inputs)
    }

    pub(super) fn read_vector(
        &mut self,
        operand: Written<'_, 'a>,
        ty: Type,
        count: usize,
    ) -> Result<Inputs> {
        operand.elements(count)?.iter().map(|term| self.input(term, ty)).collect()
    }

    pub(super) fn write_vector(
        &mut self,
        operand: Written<'_, 'a>,
        ty: Type,
        count: usize,
    ) -> Result<Outputs> {
        operand.elements(count)?.iter().map(|term| self.output(term, ty)).collect()
    }

    /// The type of an address in this term: registers may hold 32-bit ones.
    pub(super) fn address_type(&self, term: &Term<'a>) -> Type {
        match term.value {
            Value::Register(id) if self.type_of(id).bytes() == 4 => Type::U32,
            _ => Type::U64,
        }
    }
}
