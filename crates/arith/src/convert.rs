//! The less common conversions.

use crate::exact::Exact;
use crate::float::{QUIET, to_whole};
use crate::format::Format;
use crate::{extend, integer};
use wavescope_ir::{Arith, ArithOp, Rounding, Type};

pub fn convert(arith: &Arith, from: Type, [a, b, ..]: [u64; 4]) -> u64 {
    if !arith.ty.is_packed() {
        return scalar(arith, from, a);
    }
    let (low, high) = if from.is_packed() { (a, a >> (4 * from.bytes())) } else { (b, a) };
    scalar(arith, from, low) | scalar(arith, from, high) << (4 * arith.ty.bytes())
}

pub fn relu_of_bytes(ty: Type, bits: u64) -> u64 {
    let format = if ty == Type::E4M3x2 { Format::E4M3 } else { Format::E5M2 };
    format.relu(bits & 0xff) | format.relu(bits >> 8 & 0xff) << 8
}

/// Only `F32` values are ever flushed.
fn scalar(arith: &Arith, from: Type, bits: u64) -> u64 {
    let flushed = |format: Format, bits| format.flushed(bits, arith.flush && format == Format::F32);
    let (target, result) = match (Format::of(from), Format::of(arith.ty)) {
        (None, None) if arith.saturate => {
            return integer::saturate(extend(bits, from), arith.ty) as u64;
        }
        (None, None) => return extend(bits, from) as u64,
        (Some(source), None) => {
            return to_integer(arith, source, source.value(flushed(source, bits)));
        }
        (None, Some(target)) => {
            (target, target.round(Exact::from_integer(extend(bits, from)), arith.rounding))
        }
        (Some(_), Some(_)) if arith.ty == Type::TF32 => return to_tensor_float(arith, bits),
        (Some(_), Some(target)) if arith.ty == from && from.bytes() > 2 && !arith.flush => {
            (target, bits & from.mask())
        }
        (Some(source), Some(Format::F16)) => {
            (Format::F16, between_floats(arith, source, Format::F16, bits))
        }
        (Some(Format::F32), Some(target))
            if arith.flush && f32::from_bits(bits as u32).is_nan() =>
        {
            (target, between_floats(arith, Format::F32, target, Format::F32.nan()))
        }
        (Some(source), Some(target)) => {
            (target, between_floats(arith, source, target, flushed(source, bits)))
        }
    };
    let result = flushed(target, result);
    if arith.saturate { target.saturated(result) } else { result }
}

fn to_integer(arith: &Arith, source: Format, value: f64) -> u64 {
    match value.is_nan() {
        true if source == Format::F64 || arith.ty.bytes() == 8 => 1 << (8 * arith.ty.bytes() - 1),
        _ => integer::saturate(to_whole(value, arith.rounding) as i128, arith.ty) as u64,
    }
}

fn to_tensor_float(arith: &Arith, bits: u64) -> u64 {
    const DROPPED: u32 = Format::F32.fraction_bits - Format::TF32.fraction_bits;
    if arith.rounding == Rounding::NearestAway && f32::from_bits(bits as u32).is_nan() {
        // This rounding is done with integers, which take a not-a-number for a large value.
        let finite = matches!(arith.op, ArithOp::ConvertFinite { .. });
        return ((bits >> DROPPED) - u64::from(finite)) << DROPPED;
    }
    between_floats(arith, Format::F32, Format::TF32, bits) << DROPPED
}

fn between_floats(arith: &Arith, source: Format, target: Format, bits: u64) -> u64 {
    let value = source.value(bits);
    if value.is_nan() && [source, target].contains(&Format::F64) {
        // The unit for doubles keeps the sign and payload.
        let payload = (bits << (52 - source.fraction_bits) | QUIET) & (2 * QUIET - 1);
        return target.encode(f64::INFINITY.copysign(value), arith.rounding)
            | payload >> (52 - target.fraction_bits);
    }
    let result = match arith.flush && target == Format::F32 && value.is_finite() {
        true => target.round_or_flush(Exact::from_float(value), arith.rounding, true),
        false => target.encode(value, arith.rounding),
    };
    match arith.op {
        ArithOp::ConvertFinite { .. } if !value.is_nan() => {
            result & target.sign() | target.magnitude(result).min(target.largest())
        }
        _ => result,
    }
}
