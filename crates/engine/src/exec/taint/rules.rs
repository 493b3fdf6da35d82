//! Which bits of a result are undefined, given those of the inputs.

use super::{Cause, Derived};
use crate::code::{Action, Step};
use crate::exec::Wave;
use crate::exec::interpret::pack;
use crate::lanes::evaluate;
use wavescope_ir::{Arith, ArithOp, Comparison};

const ALL: (u64, Derived) = (u64::MAX, Derived::Computed);

/// Some input has undefined bits in this lane.
pub(super) fn propagate(step: &Step, wave: &Wave, lane: usize) -> (u64, Cause) {
    let (mut bits, mut causes) = ([0; 4], [Cause::default(); 4]);
    for (index, &slot) in step.inputs.iter().enumerate().take(4) {
        (bits[index], causes[index]) = wave.taint_of(slot, lane);
        if let Action::Arith(arith) = &step.action {
            bits[index] &= arith.input_type(index).mask();
        }
    }
    let values = wave.inputs(step, lane);
    let (result, derived) = match &step.action {
        _ if bits == [0; 4] => return Default::default(),
        Action::Arith(arith) if arith.op == ArithOp::Select && bits[2] == 0 => {
            let chosen = usize::from(values[2] & 1 == 0);
            return (bits[chosen], causes[chosen]);
        }
        Action::Arith(arith) => arithmetic(arith, values, bits),
        Action::Pack(ty) => (pack(&bits[..step.inputs.len()], *ty), Derived::Copied),
        Action::Unpack(_) => (bits[0], Derived::Copied),
        _ => ALL,
    };
    let undefined = (0..4).filter(|&index| bits[index] != 0).map(|index| causes[index]);
    let cause =
        undefined.reduce(|a, b| if b.derived > a.derived { b } else { a }).unwrap_or_default();
    let flipped = [0, 1, 2, 3].map(|index| values[index] ^ causes[index].flips & bits[index]);
    let flips = match &step.action {
        Action::Arith(arith) => {
            let flips =
                (evaluate(arith, values) ^ evaluate(arith, flipped)) & arith.output_type().mask();
            let both_vary = (0..2).all(|index| flipped[index] != values[index]);
            if arith.op == ArithOp::Sub && arith.ty.is_integer() && both_vary && flips == 0 {
                return Default::default();
            }
            flips
        }
        Action::Pack(ty) => pack(&values, *ty) ^ pack(&flipped, *ty),
        _ => cause.flips,
    };
    (result, Cause { derived: derived.max(cause.derived), flips, ..cause })
}

fn arithmetic(arith: &Arith, [a, b, c, d]: [u64; 4], [ta, tb, tc, td]: [u64; 4]) -> (u64, Derived) {
    // The operation moves undefined bits just as it moves values.
    let moved = |inputs, whole_bytes: bool| {
        (evaluate(arith, inputs), if whole_bytes { Derived::Copied } else { Derived::Computed })
    };
    let by_bytes = |mask: u64| mask.to_le_bytes().iter().all(|byte| matches!(byte, 0 | 0xff));
    let masked = |bits: u64, unchanged: bool| {
        (
            bits,
            if unchanged || by_bytes(bits) && bits != ta | tb {
                Derived::Copied
            } else {
                Derived::Masked
            },
        )
    };
    let integer = arith.ty.is_integer() && !arith.saturate;
    let is_zero = |value: u64, bits| bits == 0 && value & arith.ty.mask() == 0;
    match arith.op {
        ArithOp::Move => (ta, Derived::Copied),
        ArithOp::Convert { from } if integer && from.is_integer() => moved([ta, 0, 0, 0], true),
        ArithOp::And => masked(ta & tb | ta & b | tb & a, false),
        ArithOp::Or => {
            let bits = ta & tb | ta & !b | tb & !a;
            masked(bits, bits == ta | tb && ta & tb == 0)
        }
        ArithOp::Xor | ArithOp::Not => (ta | tb, Derived::Computed),
        ArithOp::ShiftLeft | ArithOp::ShiftRight if tb == 0 => moved([ta, b, 0, 0], b % 8 == 0),
        ArithOp::Permute if tc == 0 => moved([ta, tb, c, 0], true),
        ArithOp::BitFieldExtract if tb | tc == 0 => moved([ta, b, c, 0], (b | c) % 8 == 0),
        ArithOp::BitFieldInsert if tc | td == 0 => {
            masked(evaluate(arith, [ta, tb, c, d]), (c | d) % 8 == 0)
        }
        ArithOp::Select if ta | tb == 0 => ((a ^ b) & arith.ty.mask(), Derived::Computed),
        ArithOp::Compare(Comparison::Eq | Comparison::Ne)
            if integer && (a ^ b) & !(ta | tb) & arith.ty.mask() != 0 =>
        {
            (0, Derived::Computed)
        }
        ArithOp::Compare(_) if integer => {
            // The answer is known if it is the same at both ends of each input's range.
            let sign = if arith.ty.is_signed() { arith.ty.mask() / 2 + 1 } else { 0 };
            let ends = |value: u64, bits: u64| {
                [value & !bits | bits & sign, (value | bits) & !(bits & sign)]
            };
            let ([a_low, a_high], [b_low, b_high]) = (ends(a, ta), ends(b, tb));
            let ordered = !matches!(arith.op, ArithOp::Compare(Comparison::Eq | Comparison::Ne));
            let decided = ordered
                && evaluate(arith, [a_low, b_high, 0, 0]) == evaluate(arith, [a_high, b_low, 0, 0]);
            ((!decided).into(), Derived::Computed)
        }
        ArithOp::Mul | ArithOp::MulWide | ArithOp::MulAdd | ArithOp::MulAddWide
            if integer && (is_zero(a, ta) || is_zero(b, tb)) =>
        {
            (tc, Derived::Copied)
        }
        // A carry reaches only higher bits.
        ArithOp::Add | ArithOp::Sub | ArithOp::Neg | ArithOp::Mul | ArithOp::MulAdd if integer => {
            let any = ta | tb | tc;
            (any | any.wrapping_neg(), Derived::Computed)
        }
        // Each half of a pair has its own result.
        _ if arith.ty.is_packed()
            && arith.ty.bytes() == 4
            && arith.input_type(0) == arith.output_type() =>
        {
            let halves =
                [0xffff, 0xffff_0000].into_iter().filter(|half| (ta | tb | tc | td) & half != 0);
            (halves.sum(), Derived::Computed)
        }
        _ => ALL,
    }
}
