//! Computes pure values where they are first needed.

use super::Emitter;
use crate::graph::{Kind, Place, Value, Width};
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::{
    Access, Arith, Comparison, Op, Operand, Ordering, Scope, Space, Type, VariableId,
};

/// The room for each argument or result of a lifted function.
pub const PASSED_BYTES: usize = 8;

pub fn parameter(ty: Type, offset: usize) -> Access {
    Access {
        space: Space::Param,
        ty,
        count: 1,
        offset: offset as i64,
        ordering: Ordering::Weak,
        scope: Scope::System,
    }
}

impl Emitter<'_, '_> {
    pub(super) fn operand(&mut self, value: Value) -> Operand {
        let mut pending = vec![value];
        while let Some(&next) = pending.last() {
            if self.operands.contains_key(&next) {
                pending.pop();
                continue;
            }
            let (inputs, before) = (self.graph.inputs(next), pending.len());
            pending.extend(inputs.iter().rev().filter(|it| !self.operands.contains_key(it)));
            if pending.len() == before {
                let inputs: Vec<_> = inputs.iter().map(|it| self.operands[it]).collect();
                let operand = self.compute(next, &inputs);
                self.operands.insert(next, operand);
            }
        }
        self.operands[&value]
    }

    pub(super) fn result_of(&mut self, op: Op, width: Width, inputs: &[Operand]) -> Operand {
        let output = self.register(width);
        self.push(op, &[output], inputs);
        Register(output)
    }

    fn apply(&mut self, op: ArithOp, ty: Type, inputs: &[Operand]) -> Operand {
        let arith = Arith::new(op, ty);
        self.result_of(Op::Arith(arith), Width::of(arith.output_type()), inputs)
    }

    pub(super) fn halves(&mut self, pair: Operand) -> [Operand; 2] {
        let halves = [0, 1].map(|_| self.register(Width::Word));
        self.push(Op::Unpack(Type::U32), &halves, &[pair]);
        halves.map(Register)
    }

    pub(super) fn read_parameter(
        &mut self,
        id: VariableId,
        width: Width,
        offset: usize,
    ) -> Operand {
        self.result_of(Op::Load(parameter(width.ty(), offset)), width, &[Operand::Variable(id)])
    }

    fn passed(&mut self, place: Place, width: Width) -> Operand {
        match self.signature.and_then(|it| it.arguments.iter().position(|&it| it == (place, width)))
        {
            Some(at) => self.read_parameter(self.function.parameters[0], width, PASSED_BYTES * at),
            None => {
                assert_eq!(width, Width::Pair, "a general signature has every word");
                let halves = [place, place + 1].map(|place| self.passed(place, Width::Word));
                self.result_of(Op::Pack(Type::U32), width, &halves)
            }
        }
    }

    fn compute(&mut self, value: Value, inputs: &[Operand]) -> Operand {
        let (width, less) = (self.graph.width(value), Compare(Comparison::Lt));
        match self.graph.kind(value) {
            Kind::Constant(bits) => Immediate(bits),
            Kind::Aperture(high) => Immediate(high.into()),
            Kind::Symbol(special @ Operand::Special(_)) if width == Width::Word => {
                self.apply(Move, width.ty(), &[special])
            }
            // A clock is read by the effect that takes it.
            Kind::Symbol(symbol) => symbol,
            Kind::Function(address) => {
                let function = Operand::Function(self.lifter.pointer_to(address));
                self.apply(Move, Type::U64, &[function])
            }
            Kind::Argument(id, offset) => self.read_parameter(id, width, offset as usize),
            Kind::Parameter(place) => self.passed(place, width),
            Kind::Arith(arith) => self.result_of(Op::Arith(arith), width, inputs),
            Kind::Pack => self.result_of(Op::Pack(Type::U32), width, inputs),
            Kind::Low => self.apply(Convert { from: Type::U64 }, Type::U32, inputs),
            Kind::High => self.halves(inputs[0])[1],
            Kind::OwnBit => {
                let ty = self.graph.width(self.graph.input(value, 0)).ty();
                let shifted = self.apply(ShiftRight, ty, inputs);
                let bit = self.apply(And, ty, &[shifted, Immediate(1)]);
                self.apply(Compare(Comparison::Ne), ty, &[bit, Immediate(0)])
            }
            Kind::Carry => {
                let sum = self.apply(Add, Type::U32, inputs);
                self.apply(less, Type::U32, &[sum, inputs[0]])
            }
            Kind::Borrow => self.apply(less, Type::U32, inputs),
            Kind::WithLane(lane) => {
                let is_it = self.apply(
                    Compare(Comparison::Eq),
                    Type::U32,
                    &[inputs[2], Immediate(lane.into())],
                );
                self.apply(Select, Type::U32, &[inputs[1], inputs[0], is_it])
            }
            Kind::Phi { .. } | Kind::Result(_) | Kind::Effect(_) => {
                unreachable!("it comes before its uses")
            }
        }
    }
}
