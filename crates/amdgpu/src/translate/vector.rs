//! The vector unit's comparisons, and its arithmetic on integers and bits.

use super::Step;
use crate::graph::{FALSE, TRUE, Value, ZERO};
use crate::names::{comparison, is_float};
use crate::places::EXEC_LO;
use wavescope_amdgpu_isa::Encoding;
use wavescope_ir::ArithOp::{self, *};
use wavescope_ir::{Comparison, Type};

/// Operations on any type, which combine the first two sources and then the third.
const CHAINS: [(&[&str], &[ArithOp]); 18] = [
    (&["add", "add_nc"], &[Add]),
    (&["sub", "sub_nc"], &[Sub]),
    (&["mul", "mul_lo"], &[Mul]),
    (&["mul_hi"], &[MulHigh]),
    (&["min"], &[Min]),
    (&["max"], &[Max]),
    (&["and"], &[And]),
    (&["or"], &[Or]),
    (&["xor"], &[Xor]),
    (&["add3"], &[Add, Add]),
    (&["min3"], &[Min, Min]),
    (&["max3"], &[Max, Max]),
    (&["minmax"], &[Min, Max]),
    (&["maxmin"], &[Max, Min]),
    (&["or3"], &[Or, Or]),
    (&["xor3"], &[Xor, Xor]),
    (&["and_or"], &[And, Or]),
    (&["xad"], &[Xor, Add]),
];

impl Step<'_, '_, '_> {
    pub fn vector(&self) -> Option<()> {
        let (stem, ty) = (self.name.stem, self.name.source);
        if let Some((kind @ ("cmp" | "cmpx"), name)) = stem.split_once('_') {
            let mask = self.put_mask(0, self.test(name, ty)?);
            if kind == "cmpx" {
                self.write_wide(EXEC_LO, mask);
            }
            return Some(());
        }
        match stem {
            _ if stem.starts_with("mfma") || stem.starts_with("wmma") => self.matrix(),
            _ if stem.starts_with("cvt") => self.conversion(),
            _ if stem.starts_with("dot") => self.dot_product(),
            _ if stem.starts_with("pk_") || stem.starts_with("fma_mix") => self.packed(),
            _ if stem.contains("lane") => self.between_lanes(),
            _ if stem.contains("_co") => self.with_carry_out(),
            _ if self.instruction.encoding == Encoding::Vop3p && !stem.starts_with("accvgpr") => {
                None
            }
            "swap" => {
                let other = self.instruction.operands.get(1)?.value;
                self.put_word(other, 0, self.accumulator(ty));
                self.result(self.raw(other, 0), ty)
            }
            "sad" | "sad_hi" | "msad" => {
                let [a, b] = [0, 1].map(|index| self.elements(index, self.name.source_bits, false));
                let counts = |b| if stem == "msad" { self.is_set(b) } else { TRUE };
                let distances = a
                    .zip(b)
                    .map(|(a, b)| self.or_zero(counts(b), self.op(Distance, Type::U32, &[a, b])));
                let sum = self.left(
                    distances.fold(ZERO, |sum, it| self.add(sum, it)),
                    if stem == "sad_hi" { 16 } else { 0 },
                );
                self.result(self.compute(Add, Type::U32, &[sum, self.word_of(2)]), Type::U32)
            }
            _ => self
                .result(self.formula(stem, ty, &|index| self.source(index, ty))?, self.name.result),
        }
    }

    fn test(&self, name: &str, ty: Type) -> Option<Value> {
        Some(match name {
            "f" => FALSE,
            "t" | "tru" => TRUE,
            "class" => self.is_in_class(ty, self.source(0, ty), self.word_of(1)),
            _ => self.compute(
                Compare(comparison(name)?),
                ty,
                &[self.source(0, ty), self.source(1, ty)],
            ),
        })
    }

    fn with_carry_out(&self) -> Option<()> {
        let (stem, source) = (self.name.stem, |index| self.source(index, Type::U32));
        let op = if stem.starts_with("add") { Add } else { Sub };
        let [a, b] = if stem.contains("rev") { [1, 0] } else { [0, 1] }.map(source);
        let (result, carry) = self.carrying(
            op,
            a,
            b,
            (self.instruction.sources().len() == 3).then(|| self.condition(2)),
        );
        self.put_mask(1, carry);
        let limit = self.word(if op == Add { u32::MAX } else { 0 });
        self.result(
            if self.modifiers.clamp { self.select(carry, limit, result) } else { result },
            Type::U32,
        )
    }

    /// The result of an operation that is the same for a word as for each half of a packed one.
    pub fn formula(&self, stem: &str, ty: Type, source: &dyn Fn(usize) -> Value) -> Option<Value> {
        let (a, b, c) = (|| source(0), || source(1), || source(2));
        if self.name.source_bits == 24 || stem == "mad" && self.name.result != ty {
            return self.widening_product(stem, ty);
        }
        if let Some((_, ops)) = CHAINS.iter().find(|it| it.0.contains(&stem)) {
            let step = |value, (&op, index)| self.compute(op, ty, &[value, source(index)]);
            return Some(ops.iter().zip(1..).fold(a(), step));
        }
        Some(match stem {
            "mov" | "movrels" | "movreld" | "movrelsd" | "accvgpr_mov" | "accvgpr_read"
            | "accvgpr_write" => a(),
            "cndmask" => self.select(self.condition(2), b(), a()),
            "subrev" | "subrev_nc" => self.compute(Sub, ty, &[b(), a()]),
            "med3" => {
                let [low, high] = [Min, Max].map(|op| self.compute(op, ty, &[a(), b()]));
                let median = self.compute(Max, ty, &[low, self.compute(Min, ty, &[high, c()])]);
                let has_nan = |a, b| {
                    if is_float(ty) { self.compare(Comparison::Unordered, ty, a, b) } else { FALSE }
                };
                self.select(
                    self.or(has_nan(a(), b()), has_nan(c(), c())),
                    self.compute(Min, ty, &[low, c()]),
                    median,
                )
            }
            "pack" => self.join(a(), b()),
            _ if is_float(ty) => self.float_formula(stem, ty, source)?,
            "mad" | "mad_legacy" if !self.modifiers.clamp => self.op(MulAdd, ty, &[a(), b(), c()]),
            "not" => self.not(a()),
            "xnor" => self.not(self.xor(a(), b())),
            "lshlrev" | "lshrrev" | "ashrrev" => {
                let amount = if ty.bytes() == 8 { self.word_of(0) } else { a() };
                self.shift(if stem == "lshlrev" { ShiftLeft } else { ShiftRight }, ty, b(), amount)
            }
            "lshl_add" => self.add(self.shift(ShiftLeft, ty, a(), self.word_of(1)), c()),
            "lshl_or" => self.or(self.shift(ShiftLeft, ty, a(), b()), c()),
            "add_lshl" => self.shift(ShiftLeft, ty, self.add(a(), b()), c()),
            "bfe" => self.extract(ty, a(), b(), self.masked(c(), 31)),
            "bfi" => self.or(self.and(a(), b()), self.and(self.not(a()), c())),
            "bfm" => self.ones_from(ty, a(), b()),
            "bfrev" => self.op(ReverseBits, ty, &[a()]),
            "bcnt" => self.add(self.op(CountOnes, ty, &[a()]), b()),
            "ffbh" | "clz" | "cls" => self.op(FindLeading { from_top: true }, ty, &[a()]),
            "ffbl" | "ctz" => self.first_one(a()),
            "alignbit" => self.funnel(a(), b(), c()),
            "alignbyte" => self.funnel(a(), b(), self.left(c(), 3)),
            "perm" => self.permuted(a(), b(), c()),
            "mbcnt_lo" | "mbcnt_hi" => self.add(self.count_below(a(), stem == "mbcnt_hi"), b()),
            _ => return None,
        })
    }

    /// The numbers of this many bits that a source is made of.
    pub fn elements(&self, index: usize, bits: u32, signed: bool) -> impl Iterator<Item = Value> {
        let word = self.word_of(index);
        (0..32 / bits).map(move |at| self.field(word, at * bits, bits, signed))
    }

    /// A product whose result is wider than its factors, and perhaps a sum.
    fn widening_product(&self, stem: &str, ty: Type) -> Option<Value> {
        let (result, bits) = (self.name.result, self.name.source_bits);
        let [a, b] =
            [0, 1].map(|index| self.field(self.source(index, ty), 0, bits, ty.is_signed()));
        let ty = if ty.is_signed() { Type::S32 } else { Type::U32 };
        Some(match stem {
            _ if self.modifiers.clamp => return None,
            "mul" => self.mul(a, b),
            "mul_hi" => self.op(MulHigh, ty, &[a, b]),
            "mad" if result.bytes() == 4 => self.add(self.mul(a, b), self.word_of(2)),
            "mad" => {
                let sum = self.op(MulAddWide, ty, &[a, b, self.pair_of(2)]);
                self.put_mask(1, self.compare(Comparison::Lt, Type::U64, sum, self.pair_of(2)));
                sum
            }
            _ => return None,
        })
    }

    fn funnel(&self, high: Value, low: Value, amount: Value) -> Value {
        match self.known(amount).map(|amount| amount % 32) {
            // Plain shifts tell the `init` check which bytes move where.
            Some(amount @ (8 | 16 | 24)) => {
                self.or(self.right(low, amount), self.left(high, 32 - amount))
            }
            _ => self.op(FunnelRight { clamp: false }, Type::U32, &[low, high, amount]),
        }
    }

    /// Selectors from 8 on give the sign of an odd byte, then zeros, then ones.
    fn permuted(&self, high: Value, low: Value, selectors: Value) -> Value {
        let (mut nibbles, mut picked, mut ones) = (ZERO, ZERO, ZERO);
        for at in 0..4 {
            let selector = self.field(selectors, 8 * at, 8, false);
            let sign = self.plus(self.left(self.masked(selector, 3), 1), 9);
            let nibble = self.select(self.is(selector, Comparison::Lt, 8), selector, sign);
            let byte_if = |comparison| {
                self.or_zero(self.is(selector, comparison, 12), self.word(0xff << (8 * at)))
            };
            nibbles = self.insert(nibbles, nibble, 4 * at, 4);
            (picked, ones) =
                (self.or(picked, byte_if(Comparison::Lt)), self.or(ones, byte_if(Comparison::Gt)));
        }
        self.or(self.and(self.op(Permute, Type::U32, &[low, high, nibbles]), picked), ones)
    }

    /// How many of the lanes before this one are in half of a mask.
    fn count_below(&self, half: Value, is_upper: bool) -> Value {
        let in_lower = self.by(Min, self.lane(), 32);
        let before = if is_upper { self.sub(self.lane(), in_lower) } else { in_lower };
        if self.known(half) == Some(u32::MAX.into()) {
            return before;
        }
        self.op(
            CountOnes,
            Type::U32,
            &[self.and(half, self.not(self.bits(ShiftLeft, self.word(u32::MAX), before)))],
        )
    }
}
