//! The less common floating-point operations, in any format and with any rounding.

use crate::exact::Exact;
use crate::format::Format;
use crate::integer::holds;
use wavescope_ir::ArithOp::*;
use wavescope_ir::{Arith, FloatClass, Rounding, Type};

/// The bit that makes an `F64` not-a-number quiet.
pub const QUIET: u64 = 1 << 51;

pub fn to_whole(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::NearestEven | Rounding::Approximate => value.round_ties_even(),
        Rounding::NearestAway => value.round(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

pub fn evaluate(arith: &Arith, format: Format, inputs: [u64; 4]) -> u64 {
    let bits = inputs.map(|input| format.flushed(input & arith.ty.mask(), arith.flush));
    let [a, b, c] = [0, 1, 2].map(|index| format.value(bits[index]));
    let result = match arith.op {
        Compare(comparison) => return holds(comparison, a.partial_cmp(&b)).into(),
        Test(class) => return is_in(class, a, format.is_subnormal(bits[0])).into(),
        CopySign => return bits[0] & format.sign() | format.magnitude(bits[1]),
        Relu if arith.ty == Type::TF32 => return Format::TF32.relu(bits[0] >> 13) << 13,
        Relu => return format.relu(bits[0]),
        Min => extreme(format, a, b, false),
        Max => extreme(format, a, b, true),
        Extreme { keep_nan: true, .. } if a.is_nan() || b.is_nan() => format.nan(),
        Extreme { largest, xor_sign: false, .. } => extreme(format, a, b, largest),
        Extreme { largest, .. } => match extreme(format, a.abs(), b.abs(), largest) {
            nan if nan == format.nan() => nan,
            magnitude => magnitude | (bits[0] ^ bits[1]) & format.sign(),
        },
        Reciprocal | ReciprocalSquareRoot if format == Format::F64 && arith.flush => {
            return coarse_reciprocal(arith, bits[0]);
        }
        _ => rounded(arith, format, [a, b, c]),
    };
    let result = format.flushed(result, arith.flush);
    if arith.saturate {
        return format.saturated(result);
    }
    if format != Format::F64 || !f64::from_bits(result).is_nan() {
        return result;
    }
    let priority: &[usize] = match (arith.op, arith.arity()) {
        (_, 1) => &[0],
        (Div, _) => &[0, 1],
        (_, 2) => &[1, 0],
        _ => &[1, 2, 0],
    };
    let nan =
        priority.iter().map(|&index| bits[index]).find(|&input| f64::from_bits(input).is_nan());
    nan.map_or(result, |nan| nan | QUIET)
}

fn is_in(class: FloatClass, value: f64, subnormal: bool) -> bool {
    match class {
        FloatClass::Finite => value.is_finite(),
        FloatClass::Infinite => value.is_infinite(),
        FloatClass::Number => !value.is_nan(),
        FloatClass::NotANumber => value.is_nan(),
        FloatClass::Normal => value.is_finite() && !subnormal,
        FloatClass::Subnormal => subnormal,
    }
}

fn extreme(format: Format, a: f64, b: f64, largest: bool) -> u64 {
    let first = b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_gt() == largest;
    format.encode(if first { a } else { b }, Rounding::NearestEven)
}

/// The hardware's first guess at an `F64` result, which reads and writes only the high 32 bits.
fn coarse_reciprocal(arith: &Arith, bits: u64) -> u64 {
    let value = f64::from_bits(bits >> 32 << 32);
    let result = 1.0 / if arith.op == Reciprocal { value } else { value.sqrt() };
    let bits = if result.is_nan() { u64::MAX >> 1 } else { result.to_bits() };
    Format::F64.flushed(bits, true) >> 32 << 32
}

fn rounded(arith: &Arith, format: Format, [a, b, c]: [f64; 3]) -> u64 {
    let (rounding, exact) = (arith.rounding, Exact::from_float);
    let round = |number: Exact| format.round_or_flush(number, rounding, arith.flush);
    // Each is a product and a sum, or a quotient. Infinite or undefined results need no rounding.
    let fused = |a: f64, b: f64, c: f64| match (a.is_finite() && b.is_finite(), c.is_finite()) {
        (true, true) => round(exact(a).times(exact(b)).plus(exact(c), rounding == Rounding::Down)),
        (true, false) => format.encode(c, rounding),
        (false, _) => format.encode(a * b + c, rounding),
    };
    let quotient = |a: f64, b: f64| match a.is_finite() && b.is_finite() && b != 0.0 {
        true => round(exact(a).over(exact(b))),
        false => format.encode(a / b, rounding),
    };
    let value = match arith.op {
        Add => return fused(a, 1.0, b),
        Sub => return fused(a, 1.0, -b),
        Mul => return fused(a, b, 0f64.copysign(a * b)),
        MulAdd => return fused(a, b, c),
        Div => return quotient(a, b),
        Reciprocal => return quotient(1.0, a),
        SquareRoot if a.is_finite() && a > 0.0 => {
            return format.round(exact(a).square_root(), rounding);
        }
        SquareRoot => a.sqrt(),
        Neg => -a,
        Abs => a.abs(),
        Round => to_whole(a, rounding),
        ReciprocalSquareRoot => 1.0 / a.sqrt(),
        Exp2 => a.exp2(),
        Log2 => a.log2(),
        Sin => a.sin(),
        Cos => a.cos(),
        Tanh => a.tanh(),
        op => unreachable!("{op:?} does not exist for {:?}", arith.ty),
    };
    format.encode(value, rounding)
}
