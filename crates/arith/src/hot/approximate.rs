//! Elementary functions in single precision, as short series that are good to about one unit in
//! the last place.

use super::rounding::low_word;
use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

/// The coefficients run from the highest power down.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, *coefficient);
    }
    sum
}

#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    let x = x.clamp(-160.0, 160.0);
    let whole = x.round_ties_even();
    let series = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // Two factors reach both the subnormals and infinity.
    let exponent = low_word(whole.into()) as i32;
    let power = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    polynomial((x - whole) * LN_2, series)
        * power(exponent >> 1)
        * power(exponent - (exponent >> 1))
}

#[inline(always)]
pub fn log2(x: f32) -> f32 {
    let (scaled, scale) = if x < f32::MIN_POSITIVE { (x * 16_777_216.0, 24) } else { (x, 0) };
    let exponent = scaled.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let near_one = f32::from_bits(scaled.to_bits().wrapping_sub((exponent as u32) << 23));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let series = polynomial(ratio * ratio, [1.0 / 9.0, 1.0 / 7.0, 1.0 / 5.0, 1.0 / 3.0, 1.0]);
    let result = (ratio * series).mul_add(2.0 * LOG2_E, (exponent - scale) as f32);
    let special = if x == 0.0 {
        f32::NEG_INFINITY
    } else if x < 0.0 {
        f32::NAN
    } else {
        x
    };
    if (x > 0.0) & (x < f32::INFINITY) { result } else { special }
}

/// The angle in turns, from minus to plus one half.
#[inline(always)]
fn turns(x: f32) -> f32 {
    let turns = f64::from(x) * (1.0 / std::f64::consts::TAU);
    (turns - turns.round_ties_even()) as f32
}

/// For at most a quarter turn either way.
#[inline(always)]
fn sine_of_turns(turns: f32) -> f32 {
    let x = turns * TAU;
    let series =
        [-1.0 / 39_916_800.0, 1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    (x * polynomial(x * x, series)).clamp(-1.0, 1.0)
}

#[inline(always)]
pub fn sin(x: f32) -> f32 {
    let turns = turns(x);
    let folded = if turns.abs() > 0.25 { 0.5f32.copysign(turns) - turns } else { turns };
    if x == 0.0 { x } else { sine_of_turns(folded) }
}

#[inline(always)]
pub fn cos(x: f32) -> f32 {
    let turns = turns(x);
    if turns == 0.0 { 1.0 } else { sine_of_turns(0.25 - turns.abs()) }
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let near = x * polynomial(x * x, [-17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    let far = 1.0 - 2.0 / (exp2(x.abs() * (2.0 * LOG2_E)) + 1.0);
    if x.abs() < 0.25 { near } else { far.copysign(x) }
}
