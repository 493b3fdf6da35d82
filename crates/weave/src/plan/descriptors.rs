//! The layouts of factors in shared memory, which compilers build into descriptors as constants.

use wavescope_analysis::Definitions;
use wavescope_ir::{ArithOp, Descriptor, Function, Op, Operand, Type};

const MAX_DEPTH: u32 = 24;
/// A value that is shifted this far is no part of an address.
const ADDRESS_BITS: u64 = 14;

/// A constant, to which an address may be added.
#[derive(Clone, Copy)]
struct Part {
    constant: u64,
    is_all: bool,
}

const ADDRESS: Part = Part { constant: 0, is_all: false };

fn part(
    function: &Function,
    definitions: &Definitions,
    operand: Operand,
    depth: u32,
) -> Option<Part> {
    let register = match operand {
        Operand::Immediate(constant) => return Some(Part { constant, is_all: true }),
        Operand::Register(register) if depth < MAX_DEPTH => register,
        _ => return Some(ADDRESS).filter(|_| depth < MAX_DEPTH),
    };
    let unknown = (function.registers[register.index()].ty.bytes() < 8).then_some(ADDRESS);
    let Some(instruction) = definitions.only(register).map(|at| &function.body[at]) else {
        return unknown;
    };
    let input = |at: usize| part(function, definitions, instruction.inputs[at], depth + 1);
    let both = |combine: fn(u64, u64) -> u64| {
        let (a, b) = (input(0)?, input(1)?);
        Some(Part { constant: combine(a.constant, b.constant), is_all: a.is_all && b.is_all })
    };
    let op = match instruction.op {
        Op::Pack(Type::U32) if instruction.inputs.len() == 2 && input(1)?.is_all => {
            return both(|low, high| low & 0xffff_ffff | high << 32);
        }
        Op::Arith(arith) if arith.ty.is_integer() => arith.op,
        _ => return unknown,
    };
    match (op, &instruction.inputs[..]) {
        (ArithOp::Move | ArithOp::Convert { .. }, _) => input(0),
        (ArithOp::Or, _) => both(|a, b| a | b),
        (ArithOp::Add, _) => both(u64::wrapping_add),
        (ArithOp::And, &[_, Operand::Immediate(mask)]) if mask >> 16 == 0 => Some(ADDRESS),
        (ArithOp::And, &[_, Operand::Immediate(_)]) => both(|a, b| a & b),
        (ArithOp::ShiftLeft, &[_, Operand::Immediate(ADDRESS_BITS..)]) => {
            both(|a, b| a.unbounded_shl(b as u32)).filter(|it| it.is_all)
        }
        (
            ArithOp::ShiftLeft | ArithOp::ShiftRight | ArithOp::BitFieldExtract | ArithOp::MulWide,
            _,
        ) => Some(ADDRESS),
        _ => unknown,
    }
}

/// The descriptor, with a start of zero. None unless all but its start is constant.
pub fn layout_of(
    function: &Function,
    definitions: &Definitions,
    descriptor: Operand,
) -> Option<Descriptor> {
    let constant = part(function, definitions, descriptor, 0)?.constant;
    // Offsets may be subtracted from the start, as well as added.
    Some(Descriptor(constant.wrapping_add(1 << 15) & !0xffff)).filter(|it| it.0 >> 32 != 0)
}
