//! Formulas for single and double precision.

use super::approximate;
use super::rounding::{canonical, flush, fused_to_odd, narrow_down, narrow_to_zero};
use crate::Kernels;
use crate::float::QUIET;
use wavescope_ir::Arith;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Comparison::*;
use wavescope_ir::Rounding::*;

/// The formula of a comparison, whose inputs go through `$prepare` first.
macro_rules! comparison {
    ($k:ident, $comparison:expr, $t:ty, $prepare:expr) => {{
        #[allow(clippy::neg_cmp_op_on_partial_ord)]
        match $comparison {
            Eq => formula!($k, |a: $t, b: $t| $prepare(a) == $prepare(b)),
            Lt => formula!($k, |a: $t, b: $t| $prepare(a) < $prepare(b)),
            Le => formula!($k, |a: $t, b: $t| $prepare(a) <= $prepare(b)),
            Gt => formula!($k, |a: $t, b: $t| $prepare(a) > $prepare(b)),
            Ge => formula!($k, |a: $t, b: $t| $prepare(a) >= $prepare(b)),
            NeUnordered => formula!($k, |a: $t, b: $t| $prepare(a) != $prepare(b)),
            LtUnordered => formula!($k, |a: $t, b: $t| !($prepare(a) >= $prepare(b))),
            LeUnordered => formula!($k, |a: $t, b: $t| !($prepare(a) > $prepare(b))),
            GtUnordered => formula!($k, |a: $t, b: $t| !($prepare(a) <= $prepare(b))),
            GeUnordered => formula!($k, |a: $t, b: $t| !($prepare(a) < $prepare(b))),
            Unordered => formula!($k, |a: $t, b: $t| a.is_nan() | b.is_nan()),
            _ => return None,
        }
    }};
}

/// A number wins over not-a-number, and zeros are ordered by their sign.
macro_rules! extreme {
    ($a:ident $wins:tt $b:ident, $sign_wins:expr) => {
        if ($a $wins $b) | $b.is_nan() | ($a == $b) & $sign_wins { $a } else { $b }
    };
}

/// LLVM takes a choice between a plain square root and a not-a-number for the root alone, whatever
/// the bits of that not-a-number.
macro_rules! square_root {
    ($a:ident, $t:ty) => {
        if $a < 0.0 { <$t>::NAN } else { $a.abs().sqrt().copysign($a) }
    };
}

/// Flushes a result that is normal only because subnormals round coarsely. Its double tells.
#[inline(always)]
fn unless_tiny<const FLUSH: bool>(result: f32, doubled: f32) -> f32 {
    if FLUSH && doubled.abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { result }
}

pub fn single<K: Kernels, const FLUSH: bool>(arith: &Arith, k: K) -> Option<K::Kernel> {
    macro_rules! float {
        (|$($input:ident),*| $body:expr) => {
            formula!(k, |$($input: f32),*| {
                $(let $input = flush::<FLUSH>($input);)*
                canonical(flush::<FLUSH>($body))
            })
        };
    }
    Some(match (arith.op, arith.rounding) {
        (Add, NearestEven) => float!(|a, b| a + b),
        (Sub, NearestEven) => float!(|a, b| a - b),
        (Mul, NearestEven) => float!(|a, b| unless_tiny::<FLUSH>(a * b, 2.0 * a * b)),
        (MulAdd, NearestEven) => {
            float!(|a, b, c| unless_tiny::<FLUSH>(a.mul_add(b, c), (2.0 * a).mul_add(b, 2.0 * c)))
        }
        (Add, Zero) => float!(|a, b| narrow_to_zero(fused_to_odd(a, 1.0, b))),
        // Negating twice gives terms that cancel the sign which rounding down asks for.
        (MulAdd, Down) => float!(|a, b, c| narrow_down(-fused_to_odd(-a, b, -c))),
        (Div, NearestEven) => float!(|a, b| unless_tiny::<FLUSH>(a / b, 2.0 * a / b)),
        (Div, Approximate) => {
            float!(|a, b| a / if b.abs() > 1.0 / f32::MIN_POSITIVE { b * f32::INFINITY } else { b })
        }
        (Reciprocal, NearestEven | Approximate) => float!(|a| 1.0 / a),
        (SquareRoot, NearestEven | Approximate) => float!(|a| square_root!(a, f32)),
        (ReciprocalSquareRoot, _) => float!(|a| 1.0 / a.sqrt()),
        (Exp2, _) => float!(|a| approximate::exp2(a)),
        (Log2, _) => float!(|a| approximate::log2(a)),
        (Sin, _) => float!(|a| approximate::sin(a)),
        (Cos, _) => float!(|a| approximate::cos(a)),
        (Tanh, _) if const { !FLUSH } => float!(|a| approximate::tanh(a)),
        (Neg, _) => float!(|a| -a),
        (Abs, _) => float!(|a| a.abs()),
        (Min, _) => float!(|a, b| extreme!(a < b, a.is_sign_negative())),
        (Max, _) => float!(|a, b| extreme!(a > b, a.is_sign_positive())),
        (Round, NearestEven) => float!(|a| a.round_ties_even()),
        (Round, Zero) => float!(|a| a.trunc()),
        (Round, Down) => float!(|a| a.floor()),
        (Round, Up) => float!(|a| a.ceil()),
        (CopySign, _) if const { !FLUSH } => formula!(k, |a: f32, b: f32| b.copysign(a)),
        (Compare(comparison), _) => comparison!(k, comparison, f32, flush::<FLUSH>),
        _ => return None,
    })
}

/// Makes a not-a-number result the same on every host: the last such input, else the GPU's own.
#[inline(always)]
fn propagate<const N: usize>(result: f64, inputs: [f64; N]) -> f64 {
    let mut nan = 0xfff8 << 48;
    for input in inputs {
        nan = if input.is_nan() { input.to_bits() | QUIET } else { nan };
    }
    if result.is_nan() { f64::from_bits(nan) } else { result }
}

pub fn double<K: Kernels>(arith: &Arith, k: K) -> Option<K::Kernel> {
    macro_rules! float {
        (|$($input:ident),*| $body:expr) => {
            formula!(k, |$($input: f64),*| propagate($body, [$($input),*]))
        };
    }
    Some(match (arith.op, arith.rounding) {
        (Add, NearestEven) => float!(|a, b| a + b),
        (Sub, NearestEven) => float!(|a, b| a - b),
        (Mul, NearestEven) => float!(|a, b| a * b),
        (MulAdd, NearestEven) => {
            formula!(k, |a: f64, b: f64, c: f64| propagate(a.mul_add(b, c), [a, c, b]))
        }
        (Div, NearestEven) => formula!(k, |a: f64, b: f64| propagate(a / b, [b, a])),
        (Reciprocal, NearestEven) => float!(|a| 1.0 / a),
        (SquareRoot, NearestEven) => float!(|a| square_root!(a, f64)),
        (ReciprocalSquareRoot, _) => float!(|a| 1.0 / a.sqrt()),
        (Neg, _) => float!(|a| -a),
        (Abs, _) => float!(|a| a.abs()),
        (Min, _) => float!(|a, b| extreme!(a < b, a.is_sign_negative())),
        (Max, _) => float!(|a, b| extreme!(a > b, a.is_sign_positive())),
        (Round, NearestEven) => float!(|a| a.round_ties_even()),
        (Round, Zero) => float!(|a| a.trunc()),
        (Round, Down) => float!(|a| a.floor()),
        (CopySign, _) => formula!(k, |a: f64, b: f64| b.copysign(a)),
        (Compare(comparison), _) => comparison!(k, comparison, f64, std::convert::identity),
        _ => return None,
    })
}
