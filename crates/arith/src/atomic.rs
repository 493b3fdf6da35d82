//! What atomic operations leave in memory.

use crate::evaluate;
use wavescope_ir::phase_word::{COUNT_MASK, EXPECTED, EXPECTED_MASK, PARITY, TRANSFERS};
use wavescope_ir::{Arith, ArithOp, AtomicOp, Space, Type};

/// What an atomic operation leaves in memory. Only a compare-exchange uses the second operand.
///
/// `space` is where the address really lies: global memory flushes subnormal `F32` sums.
#[inline(always)]
pub fn atomic(op: AtomicOp, ty: Type, space: Space, old: u64, operands: [u64; 2]) -> u64 {
    let (old, operand) = (old & ty.mask(), operands[0] & ty.mask());
    let flush = ty == Type::F32 && space != Space::Shared && op != AtomicOp::AddWithSubnormals;
    let arith = |op| evaluate(&Arith { flush, ..Arith::new(op, ty) }, [old, operand, 0, 0]);
    let new = match op {
        AtomicOp::Add if ty.is_integer() => old.wrapping_add(operand),
        // The memory system passes a not-a-number on untouched. Shared memory adds in a loop.
        AtomicOp::Add if ty == Type::F64 && space == Space::Shared => {
            evaluate(&Arith::new(ArithOp::Add, ty), [operand, old, 0, 0])
        }
        AtomicOp::Add if ty == Type::F64 && f64::from_bits(operand).is_nan() => operand,
        AtomicOp::Add if ty == Type::F64 && f64::from_bits(old).is_nan() => old,
        AtomicOp::Add
            if ty == Type::F32
                && let Some(sum) = ordinary_sum(old, operand) =>
        {
            sum
        }
        AtomicOp::Add | AtomicOp::AddWithSubnormals => arith(ArithOp::Add),
        AtomicOp::Min => arith(ArithOp::Min),
        AtomicOp::Max => arith(ArithOp::Max),
        AtomicOp::And => old & operand,
        AtomicOp::Or => old | operand,
        AtomicOp::Xor => old ^ operand,
        AtomicOp::Increment if old >= operand => 0,
        AtomicOp::Increment => old + 1,
        AtomicOp::Decrement if old == 0 || old > operand => operand,
        AtomicOp::Decrement => old - 1,
        AtomicOp::Exchange => operand,
        AtomicOp::CompareExchange if old == operand => operands[1],
        AtomicOp::CompareExchange => old,
        AtomicOp::Arrive => match old.wrapping_add(operand) {
            word if word & COUNT_MASK != 0 || word >> TRANSFERS != 0 => word,
            word => word ^ (1 << PARITY) | word >> EXPECTED & EXPECTED_MASK,
        },
    };
    new & ty.mask()
}

/// The sum of two singles, if no rule for subnormals or not-a-numbers applies.
#[inline(always)]
fn ordinary_sum(a: u64, b: u64) -> Option<u64> {
    let (a, b) = (f32::from_bits(a as u32), f32::from_bits(b as u32));
    [a, b, a + b].iter().all(|it| it.is_normal() || *it == 0.0).then(|| (a + b).to_bits().into())
}
