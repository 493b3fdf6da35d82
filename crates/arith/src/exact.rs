//! Arithmetic on finite numbers that keeps enough bits to round correctly in any direction.

/// `magnitude * 2^exponent`. A result that needs more bits has its lowest bit set, far below
/// those that any format keeps.
#[derive(Clone, Copy, Debug)]
pub struct Exact {
    pub negative: bool,
    pub magnitude: u128,
    pub exponent: i32,
}

/// Shifts right, setting the lowest bit if any that is lost was set.
pub fn shift_sticky(value: u128, amount: u32) -> u128 {
    let kept = value.unbounded_shr(amount);
    kept | u128::from(kept.unbounded_shl(amount) != value)
}

impl Exact {
    pub fn from_integer(value: i128) -> Exact {
        Exact { negative: value < 0, magnitude: value.unsigned_abs(), exponent: 0 }
    }

    pub fn from_float(value: f64) -> Exact {
        let biased = (value.to_bits() >> 52 & 0x7ff) as i32;
        let magnitude = value.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
        Exact {
            negative: value.is_sign_negative(),
            magnitude: magnitude.into(),
            exponent: biased.max(1) - 1075,
        }
    }

    /// The same number, with its highest bit at `top`. Zero gets an exponent below all others.
    pub fn normalised(self, top: u32) -> Exact {
        let Some(highest) = self.magnitude.checked_ilog2() else {
            return Exact { exponent: -10_000, ..self };
        };
        let shift = top - highest;
        Exact { magnitude: self.magnitude << shift, exponent: self.exponent - shift as i32, ..self }
    }

    pub fn times(self, other: Exact) -> Exact {
        Exact {
            negative: self.negative != other.negative,
            magnitude: self.magnitude * other.magnitude,
            exponent: self.exponent + other.exponent,
        }
    }

    /// Numbers that cancel give a negative zero only when `rounding_down`.
    pub fn plus(self, other: Exact, rounding_down: bool) -> Exact {
        let (a, b) = (self.normalised(125), other.normalised(125));
        let (large, small) =
            if (a.exponent, a.magnitude) >= (b.exponent, b.magnitude) { (a, b) } else { (b, a) };
        let aligned = shift_sticky(small.magnitude, large.exponent.abs_diff(small.exponent));
        if large.negative == small.negative {
            return Exact { magnitude: large.magnitude + aligned, ..large };
        }
        let magnitude = large.magnitude - aligned;
        Exact {
            negative: if magnitude == 0 { rounding_down } else { large.negative },
            magnitude,
            ..large
        }
    }

    /// The divisor is not zero.
    pub fn over(self, divisor: Exact) -> Exact {
        let (a, b) = (self.normalised(125), divisor.normalised(60));
        Exact {
            negative: a.negative != b.negative,
            magnitude: (a.magnitude / b.magnitude) | u128::from(a.magnitude % b.magnitude != 0),
            exponent: a.exponent - b.exponent,
        }
    }

    pub fn square_root(self) -> Exact {
        let square = self.normalised(124);
        let magnitude = square.magnitude << (square.exponent & 1);
        let root = magnitude.isqrt();
        Exact {
            magnitude: root | u128::from(root * root != magnitude),
            exponent: square.exponent >> 1,
            ..self
        }
    }
}
