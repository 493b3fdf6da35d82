//! Floating-point formats: reading their bits, and rounding into them.

use crate::exact::{Exact, shift_sticky};
use wavescope_ir::{Rounding, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    pub fraction_bits: u32,
}

impl Format {
    /// It has no infinity, and one pattern of each sign for not-a-number.
    pub const E4M3: Format = Format { exponent_bits: 4, fraction_bits: 3 };
    pub const E5M2: Format = Format { exponent_bits: 5, fraction_bits: 2 };
    pub const F16: Format = Format { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Format = Format { exponent_bits: 8, fraction_bits: 7 };
    /// Kept in the high bits of 32.
    pub const TF32: Format = Format { exponent_bits: 8, fraction_bits: 10 };
    pub const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    /// The format of the type's value, or of each of its two.
    pub fn of(ty: Type) -> Option<Format> {
        Some(match ty {
            Type::E4M3x2 => Format::E4M3,
            Type::E5M2x2 => Format::E5M2,
            Type::F16 | Type::F16x2 => Format::F16,
            Type::BF16 | Type::BF16x2 => Format::BF16,
            Type::F32 | Type::TF32 => Format::F32,
            Type::F64 => Format::F64,
            _ => return None,
        })
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The one that the GPU makes.
    pub fn nan(self) -> u64 {
        if self == Format::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    pub fn largest(self) -> u64 {
        if self == Format::E4M3 { 0x7e } else { self.sign() - (1 << self.fraction_bits) - 1 }
    }

    pub fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    pub fn is_subnormal(self, bits: u64) -> bool {
        (1..1 << self.fraction_bits).contains(&self.magnitude(bits))
    }

    pub fn flushed(self, bits: u64, flush: bool) -> u64 {
        if flush && self.is_subnormal(bits) { bits & self.sign() } else { bits }
    }

    /// Limits a result to the range from zero to one. Not-a-number becomes zero.
    pub fn saturated(self, bits: u64) -> u64 {
        if self.value(bits) > 0.0 {
            bits.min((self.bias() as u64) << self.fraction_bits)
        } else {
            0
        }
    }

    pub fn relu(self, bits: u64) -> u64 {
        match self.value(bits) {
            value if value.is_nan() => self.nan(),
            value if value > 0.0 => bits,
            _ => 0,
        }
    }

    pub fn value(self, bits: u64) -> f64 {
        let magnitude = self.magnitude(bits);
        let value = if self == Format::F64 {
            f64::from_bits(magnitude)
        } else if magnitude <= self.largest() {
            let biased = (magnitude >> self.fraction_bits).max(1);
            let significand = magnitude - ((biased - 1) << self.fraction_bits);
            let scale = (biased + 1023 - self.bias() as u64 - u64::from(self.fraction_bits)) << 52;
            significand as f64 * f64::from_bits(scale)
        } else if magnitude == self.largest() + 1 && self != Format::E4M3 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if bits & self.sign() != 0 { -value } else { value }
    }

    pub fn encode(self, value: f64, rounding: Rounding) -> u64 {
        if value.is_nan() {
            self.nan()
        } else if value.is_infinite() {
            (self.largest() + 1) | if value < 0.0 { self.sign() } else { 0 }
        } else {
            self.round(Exact::from_float(value), rounding)
        }
    }

    /// A result is flushed if it would be subnormal even with a normal number's precision.
    pub fn round_or_flush(self, number: Exact, rounding: Rounding, flush: bool) -> u64 {
        let doubled = || self.round(Exact { exponent: number.exponent + 1, ..number }, rounding);
        let bits = self.round(number, rounding);
        if flush && self.magnitude(doubled()) < 2 << self.fraction_bits {
            bits & self.sign()
        } else {
            bits
        }
    }

    pub fn round(self, number: Exact, rounding: Rounding) -> u64 {
        let Exact { negative, magnitude, exponent } = number.normalised(127);
        let biased = exponent + 127 + self.bias();
        let dropped = 127 - self.fraction_bits + (1 - biased).max(0) as u32;
        // The significand, then the bit worth half a unit, then whether anything lies below that.
        let guarded = shift_sticky(magnitude, dropped - 2) as u64;
        let (significand, rest) = (guarded >> 2, guarded & 3);
        let (raise, may_overflow) = match rounding {
            Rounding::NearestEven | Rounding::Approximate => (rest + (significand & 1) > 2, true),
            Rounding::NearestAway => (rest >= 2, true),
            Rounding::Zero => (false, false),
            Rounding::Down => (rest != 0 && negative, negative),
            Rounding::Up => (rest != 0 && !negative, !negative),
        };
        let below = (biased.clamp(1, 1 << self.exponent_bits) as u64 - 1) << self.fraction_bits;
        let bits =
            (below + significand + u64::from(raise)).min(self.largest() + u64::from(may_overflow));
        bits | if negative { self.sign() } else { 0 }
    }
}
