//! Formulas for integers and bits.

use super::rounding::low_word;
use crate::Kernels;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Comparison::*;
use wavescope_ir::Type::*;
use wavescope_ir::{Arith, ArithOp};

/// Defines the function that has the formulas which exist for every width.
macro_rules! of_width {
    ($name:ident, $u:ty, $i:ty) => {
        fn $name<K: Kernels>(op: ArithOp, signed: bool, k: K) -> Option<K::Kernel> {
            Some(match (op, signed) {
                (Add, _) => formula!(k, |a: $u, b: $u| a.wrapping_add(b)),
                (Sub, _) => formula!(k, |a: $u, b: $u| a.wrapping_sub(b)),
                (Mul, _) => formula!(k, |a: $u, b: $u| a.wrapping_mul(b)),
                (MulAdd, _) => formula!(k, |a: $u, b: $u, c: $u| a.wrapping_mul(b).wrapping_add(c)),
                (Neg, _) => formula!(k, |a: $u| a.wrapping_neg()),
                (And, _) => formula!(k, |a: $u, b: $u| a & b),
                (Or, _) => formula!(k, |a: $u, b: $u| a | b),
                (Xor, _) => formula!(k, |a: $u, b: $u| a ^ b),
                (Not, _) => formula!(k, |a: $u| !a),
                (ShiftLeft, _) => formula!(k, |a: $u, b: u32| a.unbounded_shl(b)),
                (ShiftRight, false) => formula!(k, |a: $u, b: u32| a.unbounded_shr(b)),
                (ShiftRight, true) => formula!(k, |a: $i, b: u32| a.unbounded_shr(b)),
                (Min, false) => formula!(k, |a: $u, b: $u| a.min(b)),
                (Min, true) => formula!(k, |a: $i, b: $i| a.min(b)),
                (Max, false) => formula!(k, |a: $u, b: $u| a.max(b)),
                (Max, true) => formula!(k, |a: $i, b: $i| a.max(b)),
                (Compare(Eq), _) => formula!(k, |a: $u, b: $u| a == b),
                (Compare(Ne), _) => formula!(k, |a: $u, b: $u| a != b),
                (Compare(Lt), false) => formula!(k, |a: $u, b: $u| a < b),
                (Compare(Le), false) => formula!(k, |a: $u, b: $u| a <= b),
                (Compare(Gt), false) => formula!(k, |a: $u, b: $u| a > b),
                (Compare(Ge), false) => formula!(k, |a: $u, b: $u| a >= b),
                (Compare(Lt), true) => formula!(k, |a: $i, b: $i| a < b),
                (Compare(Le), true) => formula!(k, |a: $i, b: $i| a <= b),
                (Compare(Gt), true) => formula!(k, |a: $i, b: $i| a > b),
                (Compare(Ge), true) => formula!(k, |a: $i, b: $i| a >= b),
                _ => return None,
            })
        }
    };
}

of_width!(of_16_bits, u16, i16);
of_width!(of_32_bits, u32, i32);
of_width!(of_64_bits, u64, i64);

pub fn formula<K: Kernels>(arith: &Arith, k: K) -> Option<K::Kernel> {
    let signed = arith.ty.is_signed();
    Some(match (arith.op, arith.ty) {
        (MulWide, U16) => formula!(k, |a: u16, b: u16| u32::from(a) * u32::from(b)),
        (MulWide, S16) => formula!(k, |a: i16, b: i16| i32::from(a) * i32::from(b)),
        (MulWide, U32) => formula!(k, |a: u32, b: u32| u64::from(a) * u64::from(b)),
        (MulWide, S32) => formula!(k, |a: i32, b: i32| i64::from(a) * i64::from(b)),
        (MulAddWide, U32) => {
            formula!(k, |a: u32, b: u32, c: u64| c.wrapping_add(u64::from(a) * u64::from(b)))
        }
        (MulAddWide, S32) => {
            formula!(k, |a: i32, b: i32, c: i64| c.wrapping_add(i64::from(a) * i64::from(b)))
        }
        (MulHigh, U32) => {
            formula!(k, |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32)
        }
        (MulHigh, S32) => {
            formula!(k, |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32)
        }
        // These stay scalar, but are too common to look up for each lane.
        (MulHigh, U64) => {
            formula!(k, |a: u64, b: u64| ((u128::from(a) * u128::from(b)) >> 64) as u64)
        }
        (Div, U64) => formula!(k, |a: u64, b: u64| a.checked_div(b).unwrap_or(!0)),
        (Rem, U64) => formula!(k, |a: u64, b: u64| a.checked_rem(b).unwrap_or(!0)),
        (MulHigh, S64) => {
            formula!(k, |a: i64, b: i64| ((i128::from(a) * i128::from(b)) >> 64) as i64)
        }
        (Div, S64) => formula!(k, |a: i64, b: i64| if b == 0 { -1 } else { a.wrapping_div(b) }),
        (Rem, S64) => formula!(k, |a: i64, b: i64| if b == 0 { -1 } else { a.wrapping_rem(b) }),
        (Div, U32) => formula!(k, |a: u32, b: u32| divide(a, b).0),
        (Div, S32) => formula!(k, |a: i32, b: i32| divide(a, b).0),
        (Rem, U32) => formula!(k, |a: u32, b: u32| divide(a, b).1),
        (Rem, S32) => formula!(k, |a: i32, b: i32| divide(a, b).1),
        (BitFieldInsert, U32) => formula!(k, |a: u32, b: u32, c: u32, d: u32| {
            let mask = (!u32::MAX.unbounded_shl(d & 0xff)).unbounded_shl(c & 0xff);
            a.unbounded_shl(c & 0xff) & mask | b & !mask
        }),
        // At 64 bits the hardware looks at more than the low byte of a place or length.
        (BitFieldInsert, U64) => formula!(k, |a: u64, b: u64, c: u32, d: u32| {
            let mask = (!u64::MAX.unbounded_shl(d)).unbounded_shl(c);
            a.unbounded_shl(c) & mask | b & !mask
        }),
        (BitFieldExtract, U64) => {
            formula!(k, |a: u64, b: u32, c: u32| a.unbounded_shr(b) & !u64::MAX.unbounded_shl(c))
        }
        (TruthTable, _) => formula!(k, |a: u32, b: u32, c: u32, table: u32| {
            let row = |row: u32| (table >> row & 1).wrapping_neg();
            let pick = |by: u32, yes: u32, no: u32| by & yes | !by & no;
            let half =
                |at: u32| pick(b, pick(c, row(at + 3), row(at + 2)), pick(c, row(at + 1), row(at)));
            pick(a, half(4), half(0))
        }),
        (FindLeading { from_top: false }, U32) => {
            formula!(k, |a: u32| 31u32.wrapping_sub(a.leading_zeros()))
        }
        (FindLeading { from_top: true }, U32) => {
            formula!(k, |a: u32| if a == 0 { !0 } else { a.leading_zeros() })
        }
        (FindLeading { from_top: true }, U64) => {
            formula!(k, |a: u64| if a == 0 { !0 } else { a.leading_zeros() })
        }
        (ReverseBits, U64) => formula!(k, |a: u64| a.reverse_bits()),
        (CountOnes, U64) => formula!(k, |a: u64| a.count_ones()),
        (LeadingZeros, U64) => formula!(k, |a: u64| a.leading_zeros()),
        (Mul24 { high: false }, U32) => {
            formula!(k, |a: u32, b: u32| (a & 0xff_ffff).wrapping_mul(b & 0xff_ffff))
        }
        (Mul24 { high: false }, S32) => {
            formula!(k, |a: i32, b: i32| (a << 8 >> 8).wrapping_mul(b << 8 >> 8))
        }
        (Abs, S64) => formula!(k, |a: i64| a.wrapping_abs()),
        (Abs, S32) => formula!(k, |a: i32| a.wrapping_abs()),
        (Distance, S32) => formula!(k, |a: i32, b: i32| a.abs_diff(b)),
        (CountOnes, U32) => formula!(k, |a: u32| a.count_ones()),
        (LeadingZeros, U32) => formula!(k, |a: u32| a.leading_zeros()),
        (ReverseBits, U32) => formula!(k, |a: u32| a.reverse_bits()),
        (BitFieldExtract, U32) => {
            formula!(k, |a: u32, b: u32, c: u32| a.unbounded_shr(b & 0xff)
                & !u32::MAX.unbounded_shl(c & 0xff))
        }
        (BitFieldExtract, S32) => formula!(k, |a: i32, b: u32, c: u32| {
            let spare = 32u32.saturating_sub(c & 0xff);
            a.unbounded_shr(b & 0xff).unbounded_shl(spare).unbounded_shr(spare)
        }),
        (Permute, _) => formula!(k, |a: u32, b: u32, c: u32| {
            pick_byte(a, b, c)
                | pick_byte(a, b, c >> 4) << 8
                | pick_byte(a, b, c >> 8) << 16
                | pick_byte(a, b, c >> 12) << 24
        }),
        (FunnelLeft { clamp: true }, _) => {
            formula!(k, |a: u32, b: u32, c: u32| funnel(a, b, 32 - c.min(32)))
        }
        (FunnelLeft { clamp: false }, _) => {
            formula!(k, |a: u32, b: u32, c: u32| funnel(a, b, 32 - c % 32))
        }
        (FunnelRight { clamp: true }, _) => {
            formula!(k, |a: u32, b: u32, c: u32| funnel(a, b, c.min(32)))
        }
        (FunnelRight { clamp: false }, _) => {
            formula!(k, |a: u32, b: u32, c: u32| funnel(a, b, c % 32))
        }
        (DotBytes { signed_b: false }, U32) => {
            formula!(k, |a: u32, b: u32, c: i32| dot(a, b, c, [false, false]))
        }
        (DotBytes { signed_b: true }, U32) => {
            formula!(k, |a: u32, b: u32, c: i32| dot(a, b, c, [false, true]))
        }
        (DotBytes { signed_b: false }, S32) => {
            formula!(k, |a: u32, b: u32, c: i32| dot(a, b, c, [true, false]))
        }
        (DotBytes { signed_b: true }, S32) => {
            formula!(k, |a: u32, b: u32, c: i32| dot(a, b, c, [true, true]))
        }
        (op, U16 | S16) => return of_16_bits(op, signed, k),
        (op, U32 | S32) => return of_32_bits(op, signed, k),
        (op, U64 | S64) => return of_64_bits(op, signed, k),
        _ => return None,
    })
}

/// The quotient and remainder of 32-bit integers, for which a double's quotient is close enough.
#[inline(always)]
fn divide(a: impl Into<f64>, b: impl Into<f64>) -> (u32, u32) {
    let (a, b) = (a.into(), b.into());
    let quotient = (a / b).trunc();
    if b == 0.0 { (!0, !0) } else { (low_word(quotient), low_word(a - quotient * b)) }
}

/// Bit 3 of the selector asks for the byte's sign in all eight bits.
#[inline(always)]
fn pick_byte(low: u32, high: u32, selector: u32) -> u32 {
    let byte = (if selector & 4 == 0 { low } else { high }) >> (8 * (selector & 3)) & 0xff;
    if selector & 8 == 0 { byte } else { (byte >> 7) * 0xff }
}

#[inline(always)]
fn funnel(low: u32, high: u32, right: u32) -> u32 {
    low.unbounded_shr(right) | high.unbounded_shl(32 - right)
}

#[inline(always)]
fn dot(a: u32, b: u32, mut sum: i32, signed: [bool; 2]) -> i32 {
    let byte =
        |bits: u32, signed| if signed { i32::from(bits as i8) } else { i32::from(bits as u8) };
    for shift in [0, 8, 16, 24] {
        sum = sum.wrapping_add(byte(a >> shift, signed[0]) * byte(b >> shift, signed[1]));
    }
    sum
}
