//! Operations on two or more numbers side by side.

use super::Step;
use crate::graph::{Value, ZERO};
use crate::names::is_float;
use wavescope_amdgpu_isa::Encoding;
use wavescope_ir::ArithOp::*;
use wavescope_ir::Type;

impl Step<'_, '_, '_> {
    /// The element of a source that goes into the low or the high result.
    fn element(&self, index: usize, ty: Type, is_high: bool) -> Value {
        let (selects, negates) = match (self.instruction.encoding, is_high) {
            (Encoding::Vop3p, false) => (self.modifiers.op_sel, self.modifiers.neg_lo),
            (Encoding::Vop3p, true) => (self.modifiers.op_sel_hi, self.modifiers.neg_hi),
            _ => (if is_high { u8::MAX } else { 0 }, 0),
        };
        let value = match (ty.bytes(), selects >> index & 1) {
            (4, word) => self.part_of(index, word.into()),
            (_, 0) => self.low_half(self.word_of(index)),
            _ => self.right(self.word_of(index), 16),
        };
        self.with_sign(value, ty, false, negates >> index & 1 == 1)
    }

    pub fn packed(&self) -> Option<()> {
        let ty = self.name.source;
        let Some(stem) = self.name.stem.strip_prefix("pk_") else { return self.mixed_product() };
        let half = |is_high: bool| {
            let value = match stem {
                "mov" => self.part_of(
                    is_high.into(),
                    usize::from(self.modifiers.op_sel >> u8::from(is_high) & 1),
                ),
                "fmac" => {
                    let addend =
                        self.right(self.accumulator(Type::U32), if is_high { 16 } else { 0 });
                    self.compute(
                        MulAdd,
                        ty,
                        &[self.element(0, ty, is_high), self.element(1, ty, is_high), addend],
                    )
                }
                _ => self.formula(stem, ty, &|index| self.element(index, ty, is_high))?,
            };
            Some(self.finished(value, ty))
        };
        let (destination, low, high) = (self.destination(0).value, half(false)?, half(true)?);
        if ty.bytes() == 4 {
            self.put_word(destination, 0, low);
            self.put_word(destination, 1, high);
        } else {
            self.put(0, self.join(low, high));
        }
        Some(())
    }

    /// Each source is a single, or either half.
    fn mixed_product(&self) -> Option<()> {
        let inputs = [0, 1, 2].map(|index| {
            let (operand, mut value) = (self.operand(index), self.word_of(index));
            if self.modifiers.op_sel_hi >> index & 1 == 1 {
                let half = self.right(value, 16 * u64::from(self.modifiers.op_sel >> index & 1));
                value = self.convert(self.low_half(half), Type::F16, Type::F32);
            }
            self.with_sign(value, Type::F32, operand.abs, operand.neg)
        });
        let sum = self.finished(self.compute(MulAdd, Type::F32, &inputs), Type::F32);
        let half = |first| {
            self.insert(
                self.accumulator(Type::U32),
                self.convert(sum, Type::F32, Type::F16),
                first,
                16,
            )
        };
        self.put(
            0,
            match self.name.stem {
                "fma_mixlo" => half(0),
                "fma_mixhi" => half(16),
                _ => sum,
            },
        );
        Some(())
    }

    pub fn dot_product(&self) -> Option<()> {
        let (to, ty, bits) = (self.name.result, self.name.source, self.name.source_bits);
        let addend =
            if self.name.stem.ends_with('c') { self.accumulator(to) } else { self.source(2, to) };
        if is_float(ty) {
            let addend = self.with_sign(addend, to, false, self.modifiers.neg_lo & 4 != 0);
            // Doubles hold the products, so that the sum is rounded once.
            let double = |value, from| {
                self.convert(self.widened(value, from, Type::F32), Type::F32, Type::F64)
            };
            let sum = [false, true].into_iter().fold(double(addend, to), |sum, is_high| {
                let [a, b] = [0, 1].map(|index| double(self.element(index, ty, is_high), ty));
                self.op(MulAdd, Type::F64, &[a, b, sum])
            });
            return self
                .result(self.widened(self.convert(sum, Type::F64, Type::F32), Type::F32, to), to);
        }
        let [a, b] = [0, 1].map(|index| {
            let is_signed = ty.is_signed()
                || self.instruction.mnemonic.contains("_iu")
                    && self.modifiers.neg_lo >> index & 1 == 1;
            self.elements(index, bits, is_signed)
        });
        let products = a.zip(b).fold(ZERO, |sum, (a, b)| self.add(sum, self.mul(a, b)));
        self.result(self.compute(Add, to, &[products, addend]), to)
    }
}
