//! Rounding in other directions than the host's, and the GPU's rules for special values.

/// The only not-a-number that the GPU makes in single precision.
#[inline(always)]
pub fn canonical(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(0x7fff_ffff) } else { value }
}

#[inline(always)]
pub fn flush<const FLUSH: bool>(value: f32) -> f32 {
    if FLUSH && value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

/// The low 32 bits of a whole number below 2^51. Unlike a cast, it needs no range checks.
#[inline(always)]
pub fn low_word(whole: f64) -> u32 {
    (whole + (3u64 << 51) as f64).to_bits() as u32
}

/// `a * b + c`, with the lowest bit set if it is inexact. Rounding that again gives the same as
/// rounding once.
#[inline(always)]
pub fn fused_to_odd(a: f32, b: f32, c: f32) -> f64 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let from_c = sum - product;
    let error = (product - (sum - from_c)) + (c - from_c);
    let inexact = error.abs() > 0.0;
    let too_far = inexact & ((error < 0.0) != (sum < 0.0));
    f64::from_bits(sum.to_bits().wrapping_sub(too_far.into()) | u64::from(inexact))
}

/// The bits of the value rounded towards zero, and whether that changed it.
#[inline(always)]
fn truncate(value: f64) -> (u32, bool) {
    let nearest = value as f32;
    let too_far = f64::from(nearest).abs() > value.abs();
    (nearest.to_bits().wrapping_sub(too_far.into()), (f64::from(nearest) - value).abs() > 0.0)
}

#[inline(always)]
pub fn narrow_to_zero(value: f64) -> f32 {
    f32::from_bits(truncate(value).0)
}

#[inline(always)]
pub fn narrow_down(value: f64) -> f32 {
    let (bits, inexact) = truncate(value);
    f32::from_bits(bits.wrapping_add((inexact & (value < 0.0)).into()))
}

#[inline(always)]
pub fn narrow_to_odd(value: f64) -> f32 {
    let (bits, inexact) = truncate(value);
    f32::from_bits(bits | u32::from(inexact))
}
