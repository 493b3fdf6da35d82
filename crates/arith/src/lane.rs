//! The interface through which an engine gets formulas to run over many lanes.

/// A Rust type that one lane's value can be seen as.
pub trait Lane: Copy + 'static {
    /// One for `bool`.
    const BITS: u32;
    /// Ignores the bits above [`Lane::BITS`].
    fn from_lane(bits: u64) -> Self;
    /// Extends signed integers by their sign, and all else with zeros.
    fn to_lane(self) -> u64;
}

macro_rules! lanes {
    ($($ty:ty: $bits:expr, $from:expr, $to:expr;)*) => {$(
        impl Lane for $ty {
            const BITS: u32 = $bits;
            #[inline(always)]
            fn from_lane(bits: u64) -> Self {
                $from(bits)
            }
            #[inline(always)]
            fn to_lane(self) -> u64 {
                $to(self)
            }
        }
    )*};
    ($($ty:ty),*) => {
        lanes! { $($ty: <$ty>::BITS, |bits| bits as $ty, |value| value as u64;)* }
    };
}

lanes!(u8, u16, u32, u64, i8, i16, i32, i64);
lanes! {
    bool: 1, |bits| bits & 1 != 0, u64::from;
    f32: 32, |bits| f32::from_bits(bits as u32), |value: f32| u64::from(value.to_bits());
    f64: 64, f64::from_bits, f64::to_bits;
}

/// Turns the formula for one lane into code for many.
///
/// Formulas capture nothing and have no branches or calls that would stop a compiler from
/// vectorising a loop over them. They never panic: they also run on idle lanes' leftovers.
pub trait Kernels {
    type Kernel;
    fn unary<A: Lane, R: Lane, F: Fn(A) -> R + Copy>(self, formula: F) -> Self::Kernel;
    fn binary<A: Lane, B: Lane, R: Lane, F: Fn(A, B) -> R + Copy>(self, formula: F)
    -> Self::Kernel;
    fn ternary<A: Lane, B: Lane, C: Lane, R: Lane, F: Fn(A, B, C) -> R + Copy>(
        self,
        formula: F,
    ) -> Self::Kernel;
    fn quaternary<A: Lane, B: Lane, C: Lane, D: Lane, R: Lane, F: Fn(A, B, C, D) -> R + Copy>(
        self,
        formula: F,
    ) -> Self::Kernel;
}
