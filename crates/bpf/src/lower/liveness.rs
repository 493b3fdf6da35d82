//! Which registers may still be read. Only those need marking as undefined, or passing to a callee.

use super::calls::{Callee, callee};
use crate::helpers;
use wavescope_bpf_object::Object;
use wavescope_bpf_object::instruction::{AluOp, AtomicOp, Instruction, Operation, Register};

/// A bit for each register.
pub(super) type Registers = u16;

pub(super) const ARGUMENTS: Registers = 0b11_1110;

pub(super) struct Live {
    pub at_entry: Registers,
    /// One of each for every instruction.
    pub after: Vec<Registers>,
    pub read: Vec<Registers>,
}

fn bits(registers: impl IntoIterator<Item = Option<Register>>) -> Registers {
    registers.into_iter().flatten().fold(0, |all, it| all | 1 << it.0)
}

/// What it reads besides a call's arguments.
fn operands(operation: Operation) -> Registers {
    use Operation::*;
    match operation {
        Alu { op: AluOp::Move | AluOp::Extend(_), source, .. } => bits([source.register()]),
        Alu { op: AluOp::Neg, target, .. } | Order { target, .. } => bits([Some(target)]),
        Alu { target, source, .. } => bits([Some(target), source.register()]),
        Load { place, .. } => bits([Some(place.base)]),
        Store { place, value } => bits([Some(place.base), value.register()]),
        Atomic { op, place, value, .. } => {
            bits([Some(place.base), Some(value)]) | Registers::from(op == AtomicOp::CompareExchange)
        }
        PacketLoad { index, .. } => bits([index]),
        Branch { left, right, .. } => bits([Some(left), right.register()]),
        Exit => 1,
        Constant { .. }
        | Jump(_)
        | MayJump(_)
        | Helper(_)
        | Call(_)
        | CallRegister(_)
        | Invalid => 0,
    }
}

pub(super) fn analyse(object: &Object, code: &[Vec<Instruction>]) -> Vec<Live> {
    let empty =
        |it: &Vec<_>| Live { at_entry: 0, after: vec![0; it.len()], read: vec![0; it.len()] };
    let mut all: Vec<Live> = code.iter().map(empty).collect();
    let mut before: Vec<Vec<Registers>> = code.iter().map(|it| vec![0; it.len() + 1]).collect();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (function, code) in code.iter().enumerate().rev() {
            let before = &mut before[function];
            for (index, instruction) in code.iter().enumerate().rev() {
                let operation = instruction.operation;
                let read = operands(operation)
                    | match callee(object, code, index) {
                        Some(Callee::Own(callee)) => all[callee].at_entry & ARGUMENTS,
                        Some(Callee::Named(name)) => (2 << helpers::arguments(&name)) - 2,
                        _ => 0,
                    };
                let target = instruction
                    .jump_target()
                    .and_then(|it| code.binary_search_by_key(&it, |it| it.address).ok());
                let next = (!matches!(operation, Operation::Exit | Operation::Jump(_)))
                    .then_some(index + 1);
                let after = target.into_iter().chain(next).fold(0, |all, it| all | before[it]);
                let lost =
                    bits([operation.written()]) | if operation.is_call() { ARGUMENTS } else { 0 };
                let live = after & !lost | read;
                changed |= std::mem::replace(&mut before[index], live) != live;
                (all[function].after[index], all[function].read[index]) = (after, read);
            }
            all[function].at_entry = before[0];
        }
    }
    all
}
