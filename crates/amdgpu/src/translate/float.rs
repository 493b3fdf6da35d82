//! Arithmetic on floats. What the hardware approximates is at least as exact here.

use super::Step;
use super::operands::sign_bit;
use crate::graph::{FALSE, Value, Width, ZERO};
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::{Arith, Comparison, Rounding, Type};

/// The first 1,201 bits of two over pi.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];
const DOUBLE_BIAS: u64 = 1023;
const DOUBLE_FRACTION_BITS: u64 = 52;

fn fraction_bits(ty: Type) -> u32 {
    match ty {
        Type::F16 => 10,
        Type::F32 => 23,
        _ => 52,
    }
}

impl Step<'_, '_, '_> {
    pub fn rounded(&self, op: ArithOp, ty: Type, rounding: Rounding, value: Value) -> Value {
        self.arith(Arith { rounding, ..Arith::new(op, ty) }, &[value])
    }

    pub fn widened(&self, value: Value, from: Type, to: Type) -> Value {
        if from == to { value } else { self.convert(value, from, to) }
    }

    /// The transcendental unit computes halves as singles, and has no subnormal singles.
    fn approximate(&self, op: ArithOp, ty: Type, value: Value) -> Value {
        let inner = if ty == Type::F64 { ty } else { Type::F32 };
        let mut value = self.widened(value, ty, inner);
        if matches!(op, Sin | Cos) {
            let turns = self.op(Sub, inner, &[value, self.op(Round, inner, &[value])]);
            value = self.op(Mul, inner, &[turns, self.float(inner, std::f64::consts::TAU)]);
        }
        let arith =
            Arith { flush: ty == Type::F32 && !matches!(op, Sin | Cos), ..Arith::new(op, inner) };
        self.widened(self.arith(arith, &[value]), inner, ty)
    }

    pub fn float_formula(
        &self,
        stem: &str,
        ty: Type,
        source: &dyn Fn(usize) -> Value,
    ) -> Option<Value> {
        let (a, b) = (|| source(0), || source(1));
        let c = || if stem.contains("mac") { self.accumulator(ty) } else { source(2) };
        let whole = |rounding| self.rounded(Round, ty, rounding, a());
        // Zero times anything is zero.
        let legacy = |index| {
            let is_zero = |it| self.compare(Comparison::Eq, ty, it, ZERO);
            self.select(self.or(is_zero(a()), is_zero(b())), ZERO, source(index))
        };
        let unfused = |a, b| {
            let step = |op, inputs: &[Value]| {
                self.arith(Arith { flush: ty == Type::F32, ..Arith::new(op, ty) }, inputs)
            };
            step(Add, &[step(Mul, &[a, b]), c()])
        };
        Some(match (stem, ty) {
            ("fma" | "fmac" | "fmaak" | "fmamk", _) | ("fma_legacy", Type::F16) => {
                self.compute(MulAdd, ty, &[a(), b(), c()])
            }
            ("mad" | "mac" | "madak" | "madmk", _) | ("mad_legacy", Type::F16) => unfused(a(), b()),
            ("mad_legacy", _) => unfused(legacy(0), legacy(1)),
            ("mul_legacy" | "mul_dx9_zero", _) => self.compute(Mul, ty, &[legacy(0), legacy(1)]),
            ("fma_legacy" | "fmac_legacy" | "fma_dx9_zero" | "fmac_dx9_zero", _) => {
                self.compute(MulAdd, ty, &[legacy(0), legacy(1), c()])
            }
            ("trunc", _) => whole(Rounding::Zero),
            ("ceil", _) => whole(Rounding::Up),
            ("floor", _) => whole(Rounding::Down),
            ("rndne", _) => whole(Rounding::NearestEven),
            ("fract", _) => {
                let (fraction, one) =
                    (self.op(Sub, ty, &[a(), whole(Rounding::Down)]), self.float(ty, 1.0));
                self.select(
                    self.compare(Comparison::Ge, ty, fraction, one),
                    self.by(Sub, one, 1),
                    fraction,
                )
            }
            ("rcp" | "rcp_iflag", _) => self.approximate(Reciprocal, ty, a()),
            ("rsq", _) => self.approximate(ReciprocalSquareRoot, ty, a()),
            ("sqrt", _) => self.approximate(SquareRoot, ty, a()),
            ("exp" | "exp_legacy", _) => self.approximate(Exp2, ty, a()),
            ("log" | "log_legacy", _) => self.approximate(Log2, ty, a()),
            ("sin", _) => self.approximate(Sin, ty, a()),
            ("cos", _) => self.approximate(Cos, ty, a()),
            // The steps of a division only serve to get its last one right, which can just divide.
            ("div_scale", _) => {
                self.put_mask(1, FALSE);
                a()
            }
            ("div_fmas", _) => self.compute(MulAdd, ty, &[a(), b(), c()]),
            ("div_fixup" | "div_fixup_legacy", _) => {
                let inner = if ty == Type::F16 { Type::F32 } else { ty };
                self.widened(
                    self.compute(Div, inner, &[c(), b()].map(|it| self.widened(it, ty, inner))),
                    inner,
                    ty,
                )
            }
            ("ldexp", Type::F16) => {
                self.scaled(ty, a(), self.field(self.source(1, Type::S16), 0, 16, true))
            }
            ("ldexp", _) => self.scaled(ty, a(), self.source(1, Type::S32)),
            ("frexp_mant", _) => {
                self.widened(self.split(self.widened(a(), ty, Type::F64)).0, Type::F64, ty)
            }
            ("frexp_exp", _) => self.split(self.widened(a(), ty, Type::F64)).1,
            ("trig_preop", _) => self.part_of_two_over_pi(a(), self.word_of(1)),
            _ => return None,
        })
    }

    pub fn clamped(&self, value: Value, lowest: i32, highest: i32) -> Value {
        let value = self.op(Max, Type::S32, &[value, self.word(lowest as u32)]);
        self.op(Min, Type::S32, &[value, self.word(highest as u32)])
    }

    /// A double times a power of two that is itself a normal double.
    fn times_power(&self, value: Value, exponent: Value) -> Value {
        let power =
            self.pack(ZERO, self.left(self.plus(exponent, DOUBLE_BIAS), DOUBLE_FRACTION_BITS - 32));
        self.op(Mul, Type::F64, &[value, power])
    }

    fn scaled(&self, ty: Type, value: Value, exponent: Value) -> Value {
        if ty != Type::F64 {
            let exact = self
                .times_power(self.convert(value, ty, Type::F64), self.clamped(exponent, -400, 400));
            return self.convert(exact, Type::F64, ty);
        }
        // The largest steps come last, so that only a step which leaves nothing follows a rounded one.
        let exponent = self.clamped(exponent, -3000, 3000);
        let last = self.clamped(exponent, -1000, 1000);
        let middle = self.clamped(self.sub(exponent, last), -1000, 1000);
        let first = self.sub(self.sub(exponent, last), middle);
        [first, middle, last].into_iter().fold(value, |value, step| self.times_power(value, step))
    }

    fn biased_exponent(&self, double: Value) -> Value {
        self.field(self.high(double), 20, 11, false)
    }

    /// A double as a fraction of at least one half, and an exponent.
    fn split(&self, value: Value) -> (Value, Value) {
        let boost =
            self.or_zero(self.is(self.biased_exponent(value), Comparison::Eq, 0), self.word(64));
        let normal = self.times_power(value, boost);
        let biased = self.biased_exponent(normal);
        let is_ordinary = self.is(self.by(Sub, biased, 1), Comparison::Lt, 2046);
        let fraction = self.by(
            Or,
            self.masked(normal, !(0x7ff << DOUBLE_FRACTION_BITS)),
            (DOUBLE_BIAS - 1) << DOUBLE_FRACTION_BITS,
        );
        let exponent = self.sub(self.by(Sub, biased, DOUBLE_BIAS - 1), boost);
        (self.select(is_ordinary, fraction, value), self.or_zero(is_ordinary, exponent))
    }

    /// The 53 bits that matter for reducing this angle, or later ones.
    fn part_of_two_over_pi(&self, angle: Value, segment: Value) -> Value {
        let exponent = self.biased_exponent(angle);
        let skipped = self.add(
            self.by(Mul, self.masked(segment, 31), 53),
            self.by(Sub, self.by(Max, exponent, 1077), 1077),
        );
        let word = |index: Value| {
            let pick = |other, (bits, at)| {
                self.select(
                    self.is(index, Comparison::Eq, at),
                    self.constant(Width::Pair, bits),
                    other,
                )
            };
            TWO_OVER_PI.into_iter().zip(0..).fold(self.constant(Width::Pair, 0), pick)
        };
        let (index, within) = (self.right(skipped, 6), self.masked(skipped, 63));
        let rest =
            self.bits(ShiftRight, word(self.plus(index, 1)), self.sub(self.word(64), within));
        let bits = self.right(self.or(self.bits(ShiftLeft, word(index), within), rest), 11);
        let boost = self.or_zero(self.is(exponent, Comparison::Ge, 1968), self.word(128));
        self.scaled(
            Type::F64,
            self.convert(bits, Type::U64, Type::F64),
            self.sub(boost, self.plus(skipped, 53)),
        )
    }

    /// The mask has two bits for not-a-numbers, and then one for each kind from minus to plus infinity.
    pub fn is_in_class(&self, ty: Type, value: Value, mask: Value) -> Value {
        let (sign, smallest_normal) = (sign_bit(ty), 1 << fraction_bits(ty));
        let (magnitude, infinity) = (self.masked(value, sign - 1), sign - smallest_normal);
        let is_negative = self.is_set(self.masked(value, sign));
        let wants = |bit: u32| self.is_set(self.masked(mask, 1 << bit));
        // The least magnitude of each kind, with its bits for negative and positive values.
        let kinds = [
            (1, 4, 7),
            (smallest_normal, 3, 8),
            (infinity, 2, 9),
            (infinity + 1, 0, 0),
            (infinity + smallest_normal / 2, 1, 1),
        ];
        kinds.into_iter().fold(
            self.select(is_negative, wants(5), wants(6)),
            |below, (least, negative, positive)| {
                let wanted = self.select(is_negative, wants(negative), wants(positive));
                self.select(self.is(magnitude, Comparison::Ge, least), wanted, below)
            },
        )
    }
}
