//! How many low bits are zero in a register's every value, which makes alignment checks needless.

use wavescope_ir::{ArithOp, Function, Instruction, Op, Operand, RegisterId, VariableId};

pub struct Alignment<'a> {
    zeros: Vec<u32>,
    of_variable: &'a dyn Fn(VariableId) -> u32,
}

impl<'a> Alignment<'a> {
    /// `of_loaded` tells about the values that loads put into a register.
    pub fn new(
        function: &Function,
        of_variable: &'a dyn Fn(VariableId) -> u32,
        of_loaded: impl Fn(RegisterId) -> u32,
    ) -> Self {
        let mut this = Alignment { zeros: vec![u64::BITS; function.registers.len()], of_variable };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for instruction in &function.body {
                for &output in &instruction.outputs {
                    let zeros = match instruction.op {
                        Op::Load(_) => of_loaded(output),
                        _ => this.of_result(instruction),
                    };
                    let known = &mut this.zeros[output.index()];
                    changed |= zeros < *known;
                    *known = zeros.min(*known);
                }
            }
        }
        this
    }

    pub fn of(&self, operand: Operand) -> u32 {
        match operand {
            Operand::Register(id) => self.zeros[id.index()],
            Operand::Variable(id) => (self.of_variable)(id),
            Operand::Immediate(bits) => bits.trailing_zeros(),
            _ => 0,
        }
    }

    fn of_result(&self, instruction: &Instruction) -> u32 {
        use ArithOp::*;
        let input = |at: usize| self.of(instruction.inputs[at]);
        if let Op::ToGeneric(_) | Op::FromGeneric(_) = instruction.op {
            return input(0);
        }
        let Some(arith) = super::ranges::integer(instruction) else { return 0 };
        match (arith.op, &instruction.inputs[..]) {
            (Convert { from }, _) if !from.is_integer() => 0,
            (ShiftLeft, &[_, Operand::Immediate(by)]) => input(0) + by.min(64) as u32,
            (Move | Neg | Convert { .. } | ShiftLeft, _) => input(0),
            (Add | Sub | Or | Xor | Select, _) => input(0).min(input(1)),
            (And, _) => input(0).max(input(1)),
            (Mul | MulWide, _) => input(0) + input(1),
            (MulAdd | MulAddWide, _) => (input(0) + input(1)).min(input(2)),
            _ => 0,
        }
    }
}
