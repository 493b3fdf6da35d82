//! Which registers can hold pointers, and how each instruction passes a pointer on.

use wavescope_ir::{Arith, ArithOp, Function, Instruction, Op, Operand, RegisterId, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Integer,
    /// 64 bits from memory or a caller: only the value tells.
    Maybe,
    Pointer,
    /// Made of several pointers, as a difference is. Adding it can lead anywhere.
    Mixed,
}

/// Where an instruction's result gets its origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Derivation {
    None,
    /// It is a new pointer, if it is one at all.
    Own,
    From(Operand),
    Select(Operand, Operand),
    /// A sum of two values, either of which could be the pointer.
    Either(Operand, Operand),
}

pub(crate) struct Pointerness<'a> {
    function: &'a Function,
    classes: Vec<Class>,
}

impl<'a> Pointerness<'a> {
    pub fn new(function: &'a Function) -> Self {
        let classes = vec![Class::Integer; function.registers.len()];
        let mut this = Pointerness { function, classes };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for instruction in &function.body {
                for &output in &instruction.outputs {
                    let class = this.transfer(instruction, output).0;
                    changed |= class > this.classes[output.index()];
                    this.classes[output.index()] = class.max(this.classes[output.index()]);
                }
            }
        }
        this
    }

    pub fn derivation(&self, instruction: &Instruction, output: RegisterId) -> Derivation {
        self.transfer(instruction, output).1
    }

    fn class(&self, operand: Operand) -> Class {
        match operand {
            Operand::Register(register) => self.classes[register.index()],
            Operand::Variable(_) => Class::Pointer,
            _ => Class::Integer,
        }
    }

    fn pass(&self, operand: Operand) -> (Class, Derivation) {
        match self.class(operand) {
            Class::Integer => INTEGER,
            class => (class, Derivation::From(operand)),
        }
    }

    fn transfer(&self, instruction: &Instruction, output: RegisterId) -> (Class, Derivation) {
        let inputs = &instruction.inputs[..];
        let wide = self.function.registers[output.index()].ty.bytes() == 8;
        match &instruction.op {
            Op::Arith(arith) if arith.ty.is_integer() && arith.ty.bytes() >= 4 => {
                self.arithmetic(arith, inputs)
            }
            Op::Arith(_) | Op::Unpack(_) | Op::Product(_) => INTEGER,
            Op::Cluster(wavescope_ir::ClusterOp::Map) => self.pass(inputs[0]),
            Op::ToGeneric(_) | Op::FromGeneric(_) => match self.pass(inputs[0]) {
                (Class::Integer, _) => (Class::Pointer, Derivation::None),
                (class, derivation) => (class.max(Class::Pointer), derivation),
            },
            op if wide && op.access().is_none_or(|it| it.ty.is_integer() && it.ty.bytes() == 8) => {
                FRESH
            }
            _ => INTEGER,
        }
    }

    fn arithmetic(&self, arith: &Arith, inputs: &[Operand]) -> (Class, Derivation) {
        let widest = inputs.iter().map(|&input| self.class(input)).max();
        if widest.is_none_or(|class| class == Class::Integer) {
            return INTEGER;
        }
        let fresh = if arith.ty.bytes() == 8 { FRESH } else { INTEGER };
        match (arith.op, inputs) {
            (ArithOp::Move, &[a]) | (ArithOp::MulAdd | ArithOp::MulAddWide, &[_, _, a]) => {
                self.pass(a)
            }
            (ArithOp::Select, &[a, b, _]) => {
                (self.class(a).max(self.class(b)), Derivation::Select(a, b))
            }
            (ArithOp::Add | ArithOp::Or, &[a, b]) => match (self.class(a), self.class(b)) {
                (_, Class::Integer) | (Class::Pointer, Class::Maybe) => self.pass(a),
                (Class::Integer, _) | (Class::Maybe, Class::Pointer) => self.pass(b),
                (Class::Maybe, Class::Maybe) => (Class::Maybe, Derivation::Either(a, b)),
                _ => MIXED,
            },
            (ArithOp::Sub | ArithOp::Xor, &[a, b]) if self.class(b) == Class::Integer => {
                self.pass(a)
            }
            (ArithOp::Xor, &[a, b]) if self.class(a) == Class::Integer => self.pass(b),
            (ArithOp::Sub | ArithOp::Xor | ArithOp::Neg | ArithOp::Not, _) => MIXED,
            (ArithOp::And, &[a, Operand::Immediate(mask)]) => {
                let aligns = mask >> (8 * arith.ty.bytes() - 1) & 1 == 1;
                match mask >> 32 {
                    _ if aligns => self.pass(a),
                    0 => INTEGER,
                    _ => fresh,
                }
            }
            (ArithOp::And | ArithOp::Min | ArithOp::Max, _) => fresh,
            (ArithOp::Convert { from: Type::U32 | Type::S32 | Type::U64 | Type::S64 }, &[a])
                if self.class(a) == Class::Pointer =>
            {
                self.pass(a)
            }
            _ => INTEGER,
        }
    }
}

const INTEGER: (Class, Derivation) = (Class::Integer, Derivation::None);
const FRESH: (Class, Derivation) = (Class::Maybe, Derivation::Own);
const MIXED: (Class, Derivation) = (Class::Mixed, Derivation::None);
