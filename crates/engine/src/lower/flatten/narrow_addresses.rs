//! Local and parameter addresses that a kernel keeps in 32 bits, as Triton 3.9 does.
//!
//! Addresses of these spaces normally equal their generic ones, which need 64 bits. In a kernel
//! that may truncate one, they become offsets from [`STACK_WINDOW`], as they are on hardware.

use super::Flattener;
use crate::address::STACK_WINDOW;
use crate::site::SiteId;
use wavescope_ir::Operand::Immediate;
use wavescope_ir::{ArithOp, Function, FunctionId, Instruction, Module, Op, Operand, Space, Type};

fn is_in_window(space: Space) -> bool {
    matches!(space, Space::Local | Space::Param)
}

/// If the first input of `instruction` is an address in a register, returns its space.
pub(super) fn get_address_register_space(instruction: &Instruction) -> Option<Space> {
    let space = match instruction.op {
        Op::ToGeneric(space) => space,
        ref op => op.access()?.space,
    };
    instruction.inputs[0].register().map(|_| space)
}

/// Whether `function` uses a local or parameter address of 32 bits, or stores one of any size.
fn may_truncate_addresses(module: &Module, function: &Function) -> bool {
    let is_narrow = |register: wavescope_ir::RegisterId| {
        let ty = function.registers[register.index()].ty;
        ty != Type::Pred && ty.bytes() < 8
    };
    let mut holds_address = vec![false; function.registers.len()];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for Instruction { op, inputs, outputs, .. } in &function.body {
            let is_address = |input: &Operand| match *input {
                Operand::Variable(id) => is_in_window(module.variable(id).space),
                Operand::Register(register) => holds_address[register.index()],
                _ => false,
            };
            let yields_address = match op {
                Op::Arith(arith) if matches!(arith.op, ArithOp::Compare(_)) => false,
                Op::Arith(_) | Op::Unpack(_) => inputs.iter().any(is_address),
                Op::FromGeneric(space) => is_in_window(*space),
                Op::Store(_) if inputs[1..].iter().any(is_address) => return true,
                _ => false,
            };
            let has_narrow_base = op.access().is_some_and(|access| is_in_window(access.space))
                && inputs[0].register().is_some_and(is_narrow);
            if has_narrow_base || yields_address && outputs.iter().copied().any(is_narrow) {
                return true;
            }
            for output in outputs.iter().filter(|_| yields_address) {
                has_changed |= !std::mem::replace(&mut holds_address[output.index()], true);
            }
        }
    }
    false
}

pub(super) fn needs_narrow_addresses(module: &Module, kernel: FunctionId) -> bool {
    let mut functions = module.reach(kernel).into_iter().map(|id| module.function(id));
    module.lockstep.is_none()
        && !module.scalar
        && functions.any(|function| may_truncate_addresses(module, function))
}

impl Flattener<'_> {
    /// Converts the operands of `flat` between offsets in the window and the generic addresses that
    /// variables and accesses have. With `has_generic_base`, a variable stands for a generic address.
    pub(super) fn convert_narrow_addresses(
        &mut self,
        flat: &mut Instruction,
        has_generic_base: bool,
    ) {
        let site = SiteId::from(&*flat);
        let convert_to_offset = |this: &mut Self, address| {
            this.apply(ArithOp::Sub, Type::U64, &[address, Immediate(STACK_WINDOW)], site)
        };
        if get_address_register_space(flat).is_some_and(is_in_window) {
            flat.inputs[0] = self.wide_address(flat.inputs[0], STACK_WINDOW as i64, site);
        } else if matches!(flat.op, Op::FromGeneric(space) if is_in_window(space)) {
            flat.inputs[0] = convert_to_offset(self, flat.inputs[0]);
        } else if matches!(flat.op, Op::Arith(_) | Op::Unpack(_)) && !has_generic_base {
            for input in &mut flat.inputs {
                if let Operand::Variable(id) = *input
                    && self.flat.placements[id.index()].home.admits(Space::Local)
                {
                    *input = convert_to_offset(self, *input);
                }
            }
        }
    }
}
