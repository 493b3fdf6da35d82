//! Formulas for the two 16-bit formats, which compute in single precision.

use super::rounding::{fused_to_odd, narrow_to_odd};
use crate::Kernels;
use wavescope_ir::ArithOp::*;
use wavescope_ir::{Arith, ArithOp, Rounding, Type};

const NAN: u32 = 0x7fff;

/// A 16-bit format, held in the low half of a word.
pub trait Half {
    fn widen(bits: u32) -> f32;
    /// Rounds to nearest.
    fn narrow(value: f32) -> u32;
}

pub struct F16;
pub struct BF16;

impl Half for F16 {
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        let magnitude = bits & 0x7fff;
        let rebias = if magnitude >= 0x7c00 { 255 - 31 } else { 127 - 15 };
        let normal = f32::from_bits((magnitude << 13) + (rebias << 23));
        let value = if magnitude < 0x400 { magnitude as i32 as f32 / 16_777_216.0 } else { normal };
        f32::from_bits(value.to_bits() | (bits & 0x8000) << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> u32 {
        let magnitude = value.abs();
        let normal = drop_bits(magnitude.to_bits().wrapping_sub((127 - 15) << 23), 13).min(0x7c00);
        // A unit in the last place of one half is the smallest subnormal.
        let subnormal = (magnitude + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
        let bits = if magnitude < 1.0 / 16384.0 { subnormal } else { normal };
        if value.is_nan() { NAN } else { bits | value.to_bits() >> 16 & 0x8000 }
    }
}

impl Half for BF16 {
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        f32::from_bits(bits << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> u32 {
        if value.is_nan() { NAN } else { drop_bits(value.to_bits(), 16) }
    }
}

/// Shifts right, rounding to nearest even.
#[inline(always)]
fn drop_bits(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}

pub fn formula<K: Kernels>(arith: &Arith, k: K) -> Option<K::Kernel> {
    let packed = arith.ty.is_packed();
    match (arith.ty, arith.rounding) {
        (Type::F16 | Type::F16x2, Rounding::NearestEven) => {
            of_format::<K, F16>(arith.op, packed, k)
        }
        (_, Rounding::NearestEven) => of_format::<K, BF16>(arith.op, packed, k),
        _ => None,
    }
}

fn of_format<K: Kernels, H: Half>(op: ArithOp, packed: bool, k: K) -> Option<K::Kernel> {
    macro_rules! half {
        (@at $shift:literal, |$($input:ident),*| $body:expr) => {{
            $(let $input = H::widen(u32::from($input) >> $shift);)*
            H::narrow($body) << $shift
        }};
        (|$($input:ident),*| $body:expr) => {
            if packed {
                formula!(k, |$($input: u32),*| half!(@at 0, |$($input),*| $body) | half!(@at 16, |$($input),*| $body))
            } else {
                formula!(k, |$($input: u16),*| half!(@at 0, |$($input),*| $body) as u16)
            }
        };
    }
    Some(match op {
        Add => half!(|a, b| a + b),
        Sub => half!(|a, b| a - b),
        Mul => half!(|a, b| a * b),
        MulAdd => half!(|a, b, c| narrow_to_odd(fused_to_odd(a, b, c))),
        _ => return None,
    })
}
