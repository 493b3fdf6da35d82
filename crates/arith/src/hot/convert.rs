//! Formulas for conversions.

use super::half::{self, Half};
use super::rounding::{canonical, flush, low_word};
use crate::Kernels;
use wavescope_ir::Rounding::*;
use wavescope_ir::Type::*;
use wavescope_ir::{Arith, Type};

pub fn formula<K: Kernels>(arith: &Arith, from: Type, k: K) -> Option<K::Kernel> {
    // Subnormals become zero anyway when they are rounded to a whole number in these two ways.
    let flushes =
        arith.flush && !(arith.ty.is_integer() && matches!(arith.rounding, Zero | NearestEven));
    match (arith.ty, from, arith.saturate, flushes) {
        (F32, F32, true, false) => Some(formula!(k, |a: f32| saturate(a))),
        (F32, F32, true, true) => Some(formula!(k, |a: f32| saturate(flush::<true>(a)))),
        (to, _, false, _) if to.is_integer() && from.is_integer() => between_integers(to, from, k),
        (_, _, false, false) => with_floats(arith, from, k),
        _ => None,
    }
}

#[inline(always)]
fn saturate(value: f32) -> f32 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

fn between_integers<K: Kernels>(to: Type, from: Type, k: K) -> Option<K::Kernel> {
    if from.bytes() == 8 && to.bytes() < 8 {
        return Some(match to {
            U8 => formula!(k, |a: u64| a as u8),
            U16 => formula!(k, |a: u64| a as u16),
            U32 => formula!(k, |a: u64| a as u32),
            S32 => formula!(k, |a: u64| a as i32),
            _ => return None,
        });
    }
    // Narrowing within a word just reads fewer bits.
    Some(match (to, if to.bytes() <= from.bytes() { to } else { from }) {
        (U8, U8) => formula!(k, |a: u8| a),
        (S8, S8) => formula!(k, |a: i8| a),
        (U16, U16) => formula!(k, |a: u16| a),
        (S16, S16) => formula!(k, |a: i16| a),
        (U32, U32) => formula!(k, |a: u32| a),
        (S32, S32) => formula!(k, |a: i32| a),
        (U64 | S64, U64 | S64) => formula!(k, |a: u64| a),
        (U16 | S16, U8) => formula!(k, |a: u8| u16::from(a)),
        (S16, S8) => formula!(k, |a: i8| i16::from(a)),
        (U32 | S32, U8) => formula!(k, |a: u8| u32::from(a)),
        (U64 | S64, S8) => formula!(k, |a: i8| i64::from(a)),
        (U32, S8) => formula!(k, |a: i8| a as u32),
        (S32, S8) => formula!(k, |a: i8| i32::from(a)),
        (U32 | S32, U16) => formula!(k, |a: u16| u32::from(a)),
        (U32, S16) => formula!(k, |a: i16| a as u32),
        (S32, S16) => formula!(k, |a: i16| i32::from(a)),
        (U64 | S64, U8) => formula!(k, |a: u8| u64::from(a)),
        (U64 | S64, U16) => formula!(k, |a: u16| u64::from(a)),
        (U64 | S64, S16) => formula!(k, |a: i16| i64::from(a)),
        (U64 | S64, U32) => formula!(k, |a: u32| u64::from(a)),
        (U64 | S64, S32) => formula!(k, |a: i32| i64::from(a)),
        _ => return None,
    })
}

fn with_floats<K: Kernels>(arith: &Arith, from: Type, k: K) -> Option<K::Kernel> {
    Some(match (arith.ty, from, arith.rounding) {
        (F32, U8, _) => formula!(k, |a: u8| f32::from(a)),
        (F32, S16, _) => formula!(k, |a: i16| f32::from(a)),
        (F64, U64, NearestEven) => formula!(k, |a: u64| a as f64),
        (F32, U16, _) => formula!(k, |a: u16| f32::from(a)),
        (F32, U32, NearestEven) => formula!(k, |a: u32| a as f32),
        (F32, S32, NearestEven) => formula!(k, |a: i32| a as f32),
        (F32, U64, NearestEven) => formula!(k, |a: u64| a as f32),
        (F32, S64, NearestEven) => formula!(k, |a: i64| a as f32),
        (F64, U32, _) => formula!(k, |a: u32| f64::from(a)),
        (F64, S32, _) => formula!(k, |a: i32| f64::from(a)),
        (F64, S64, NearestEven) => formula!(k, |a: i64| a as f64),
        (F64, F32, _) => formula!(k, |a: f32| f64::from(a)),
        (F32, F64, NearestEven) => formula!(k, |a: f64| a as f32),
        (U32, F32, Zero) => formula!(k, |a: f32| to_word(a.trunc().into(), 0, u32::MAX, 0)),
        (S32, F32, Zero) => formula!(k, |a: f32| to_signed(a.trunc().into(), 0)),
        (S32, F32, NearestEven) => formula!(k, |a: f32| to_signed(a.round_ties_even().into(), 0)),
        (S32, F32, Down) => formula!(k, |a: f32| to_signed(a.floor().into(), 0)),
        (S64, F64, Zero) => formula!(k, |a: f64| if a.is_nan() { i64::MIN } else { a as i64 }),
        (U32, F64, Zero) => formula!(k, |a: f64| to_word(a.trunc(), 0, u32::MAX, 1 << 31)),
        (S32, F64, Zero) => formula!(k, |a: f64| to_signed(a.trunc(), 1 << 31)),
        (S32, F64, NearestEven) => formula!(k, |a: f64| to_signed(a.round_ties_even(), 1 << 31)),
        (F32, F16, _) => formula!(k, |a: u16| canonical(half::F16::widen(a.into()))),
        (F32, BF16, _) => formula!(k, |a: u16| half::BF16::widen(a.into())),
        (F16, F32, NearestEven) => formula!(k, |a: f32| half::F16::narrow(a) as u16),
        (BF16, F32, NearestEven) => formula!(k, |a: f32| half::BF16::narrow(a) as u16),
        (F16x2, F32, NearestEven) => {
            formula!(k, |a: f32, b: f32| half::F16::narrow(a) << 16 | half::F16::narrow(b))
        }
        (BF16x2, F32, NearestEven) => {
            formula!(k, |a: f32, b: f32| half::BF16::narrow(a) << 16 | half::BF16::narrow(b))
        }
        _ => return None,
    })
}

#[inline(always)]
fn to_word<T: Into<f64>>(whole: f64, lowest: T, highest: T, for_nan: u32) -> u32 {
    let word = low_word(whole.clamp(lowest.into(), highest.into()));
    if whole.is_nan() { for_nan } else { word }
}

#[inline(always)]
fn to_signed(whole: f64, for_nan: u32) -> i32 {
    to_word(whole, i32::MIN, i32::MAX, for_nan) as i32
}
