//! What each arithmetic operation of the IR computes, for one lane.
//!
//! Results match an NVIDIA H100 bit for bit, not-a-numbers and division by zero included.
//! Approximate operations are at least as exact as the hardware's.

mod atomic;
mod convert;
mod exact;
mod float;
mod format;
mod hot;
mod integer;
mod lane;
mod matrix;
#[cfg(test)]
mod tests;

pub use atomic::atomic;
pub use hot::vectorise;
pub use lane::{Kernels, Lane};
pub use matrix::{Lanes, multiply, undefined_in_product};

use format::Format;
use wavescope_ir::{Arith, ArithOp, Type};

/// Runs a formula on one lane.
struct Apply([u64; 4]);

impl Kernels for Apply {
    type Kernel = u64;

    fn unary<A: Lane, R: Lane, F: Fn(A) -> R + Copy>(self, formula: F) -> u64 {
        formula(A::from_lane(self.0[0])).to_lane()
    }

    fn binary<A: Lane, B: Lane, R: Lane, F: Fn(A, B) -> R + Copy>(self, formula: F) -> u64 {
        formula(A::from_lane(self.0[0]), B::from_lane(self.0[1])).to_lane()
    }

    fn ternary<A: Lane, B: Lane, C: Lane, R: Lane, F: Fn(A, B, C) -> R + Copy>(
        self,
        formula: F,
    ) -> u64 {
        let [a, b, c, _] = self.0;
        formula(A::from_lane(a), B::from_lane(b), C::from_lane(c)).to_lane()
    }

    fn quaternary<A: Lane, B: Lane, C: Lane, D: Lane, R: Lane, F: Fn(A, B, C, D) -> R + Copy>(
        self,
        formula: F,
    ) -> u64 {
        let [a, b, c, d] = self.0;
        formula(A::from_lane(a), B::from_lane(b), C::from_lane(c), D::from_lane(d)).to_lane()
    }
}

/// One lane's result, extended to 64 bits as its type would be.
///
/// # Panics
/// If the operation does not exist for its type, which no front end lets through.
pub fn evaluate(arith: &Arith, inputs: [u64; 4]) -> u64 {
    let bits = vectorise(arith, Apply(inputs)).unwrap_or_else(|| uncommon(arith, inputs));
    extend(bits, arith.output_type()) as u64
}

fn uncommon(arith: &Arith, inputs: [u64; 4]) -> u64 {
    match (arith.op, half_of(arith.ty)) {
        (ArithOp::Move, _) => inputs[0],
        (ArithOp::Select, _) => inputs[usize::from(inputs[2] & 1 == 0)],
        (ArithOp::Convert { from } | ArithOp::ConvertFinite { from }, _) => {
            convert::convert(arith, from, inputs)
        }
        (ArithOp::Relu, None) if arith.ty.is_packed() => {
            convert::relu_of_bytes(arith.ty, inputs[0])
        }
        (_, Some(ty)) => by_halves(inputs, |inputs| evaluate(&Arith { ty, ..*arith }, inputs)),
        _ => match Format::of(arith.ty) {
            Some(format) => float::evaluate(arith, format, inputs),
            None => integer::evaluate(arith, inputs),
        },
    }
}

/// The type of each half of a packed 32-bit type.
fn half_of(ty: Type) -> Option<Type> {
    match ty {
        Type::U16x2 => Some(Type::U16),
        Type::S16x2 => Some(Type::S16),
        Type::F16x2 => Some(Type::F16),
        Type::BF16x2 => Some(Type::BF16),
        _ => None,
    }
}

fn by_halves<const N: usize>(inputs: [u64; N], formula: impl Fn([u64; N]) -> u64) -> u64 {
    let half =
        |shift: u32| (formula(inputs.map(|input| input >> shift & 0xffff)) & 0xffff) << shift;
    half(0) | half(16)
}

/// The number that the low bits are in this type. Floats count as unsigned.
fn extend(bits: u64, ty: Type) -> i128 {
    let bits = ty.extend(bits);
    if ty.is_signed() { (bits as i64).into() } else { bits.into() }
}
