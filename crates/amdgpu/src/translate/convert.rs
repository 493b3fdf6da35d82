//! Conversions between types.

use super::Step;
use crate::graph::Value;
use crate::names::is_float;
use wavescope_ir::ArithOp::*;
use wavescope_ir::{Comparison, Rounding, Type};

impl Step<'_, '_, '_> {
    /// Saturates, and gives zero for a not-a-number.
    fn to_integer(&self, value: Value, from: Type, to: Type, rounding: Rounding) -> Value {
        let whole = self.rounded(Convert { from }, to, rounding, value);
        if from == Type::F32 {
            whole
        } else {
            self.or_zero(self.compare(Comparison::Eq, from, value, value), whole)
        }
    }

    /// An eight-bit float of gfx942, which has no infinity, and its one not-a-number in place of minus zero.
    pub fn small_float(&self, byte: Value, name: &str) -> Value {
        let (fraction_bits, bias) = if name == "fp8" { (3, 8) } else { (2, 16) };
        let bits = self.or(
            self.left(self.masked(byte, 0x7f), 23 - fraction_bits),
            self.left(self.masked(byte, 0x80), 24),
        );
        let value = self.op(Mul, Type::F32, &[bits, self.float(Type::F32, 2f64.powi(127 - bias))]);
        self.select(
            self.is(self.masked(byte, 0xff), Comparison::Eq, 0x80),
            self.word(f32::NAN.to_bits()),
            value,
        )
    }

    fn normalised(&self, value: Value, from: Type, to: Type) -> Value {
        let (single, bound) =
            (self.widened(value, from, Type::F32), (to.mask() >> u32::from(to.is_signed())) as i32);
        let scaled = self.op(Mul, Type::F32, &[single, self.float(Type::F32, bound.into())]);
        let whole = self.to_integer(scaled, Type::F32, Type::S32, Rounding::NearestEven);
        self.clamped(whole, if to.is_signed() { -bound } else { 0 }, bound)
    }

    pub fn conversion(&self) -> Option<()> {
        let (stem, to, from) = (self.name.stem, self.name.result, self.name.source);
        let a = || self.source(0, from);
        let both = |convert: &dyn Fn(Value) -> Value| {
            self.result(self.join(convert(a()), convert(self.source(1, from))), Type::U32)
        };
        let value = match stem {
            "cvt" if is_float(from) && !is_float(to) => {
                self.to_integer(a(), from, to, Rounding::Zero)
            }
            "cvt" if !is_float(to) => self.field(a(), 0, 16, from.is_signed()),
            "cvt" => self.compute(Convert { from }, to, &[a()]),
            "cvt_flr" | "cvt_floor" => self.to_integer(a(), from, to, Rounding::Down),
            "cvt_rpi" | "cvt_nearest" => self.to_integer(
                self.op(Add, from, &[a(), self.float(from, 0.5)]),
                from,
                to,
                Rounding::Down,
            ),
            "cvt_off" => self.op(
                Mul,
                to,
                &[
                    self.convert(self.field(self.word_of(0), 0, 4, true), Type::S32, to),
                    self.float(to, 0.0625),
                ],
            ),
            "cvt_norm" => self.normalised(a(), from, to),
            "cvt_pkrtz" | "cvt_pk_rtz" => {
                return both(&|it| self.rounded(Convert { from }, to, Rounding::Zero, it));
            }
            "cvt_pknorm" | "cvt_pk_norm" => return both(&|it| self.normalised(it, from, to)),
            "cvt_pk" if to == Type::U8 => {
                let byte = self.clamped(
                    self.to_integer(a(), from, Type::S32, Rounding::NearestEven),
                    0,
                    255,
                );
                let inputs = [
                    byte,
                    self.word_of(2),
                    self.left(self.masked(self.word_of(1), 3), 3),
                    self.word(8),
                ];
                return self.result(self.op(BitFieldInsert, Type::U32, &inputs), Type::U32);
            }
            "cvt_pk" if is_float(from) => {
                return both(&|it| self.to_integer(it, from, to, Rounding::Zero));
            }
            "cvt_pk" if from.is_signed() => {
                return both(&|it| self.clamped(it, i16::MIN.into(), i16::MAX.into()));
            }
            "cvt_pk" => return both(&|it| self.by(Min, it, u16::MAX.into())),
            "cvt_f32_fp8" | "cvt_f32_bf8" => {
                return self.result(self.small_float(a(), &stem[8..]), Type::F32);
            }
            "cvt_pk_f32_fp8" | "cvt_pk_f32_bf8" => {
                let [low, high] =
                    [a(), self.right(a(), 8)].map(|byte| self.small_float(byte, &stem[11..]));
                return self.result(self.pack(low, high), Type::U64);
            }
            _ => {
                let byte = self.field(
                    a(),
                    8 * stem.strip_prefix("cvt_f32_ubyte")?.parse::<u32>().ok()?,
                    8,
                    false,
                );
                return self.result(self.convert(byte, Type::U32, Type::F32), Type::F32);
            }
        };
        self.result(value, to)
    }
}
