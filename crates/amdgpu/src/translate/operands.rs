//! Reads an instruction's sources and writes its results, with all their modifiers.

use super::Translator;
use crate::graph::{FALSE, Kind, Place, TRUE, Value, Width, ZERO};
use crate::names::{Name, is_float};
use crate::places::{self, ACTIVE, M0, SCC, VCC};
use std::ops::Deref;
use wavescope_amdgpu_isa::Value as Named;
use wavescope_amdgpu_isa::{
    Encoding, Instruction, Modifiers, Operand, OutputModifier, Select, Special, Unused,
};
use wavescope_ir::{Arith, ArithOp, Comparison, LOCAL_APERTURE, SHARED_APERTURE, Type};

/// A compiler indexes no longer array in registers.
const LONGEST_INDEXED: usize = 32;
const INDEXED_DESTINATION: u32 = 8;

/// One instruction, or half of a dual one.
pub struct Step<'t, 'a, 'b> {
    translator: &'t Translator<'a, 'b>,
    pub instruction: &'t Instruction,
    pub modifiers: &'t Modifiers,
    pub name: Name,
    /// The lanes whose vector registers it writes.
    pub enabled: Value,
    /// The words of the first source, if they come from other lanes.
    pub crossed: Option<[Value; 2]>,
    /// As [`Modes::indexed`](super::Modes).
    pub indexed: u32,
}

impl<'a, 'b> Deref for Step<'_, 'a, 'b> {
    type Target = Translator<'a, 'b>;

    fn deref(&self) -> &Translator<'a, 'b> {
        self.translator
    }
}

pub fn sign_bit(ty: Type) -> u64 {
    1 << (8 * ty.bytes() - 1)
}

/// The first bit and the length.
fn part(select: Select) -> (u32, u32) {
    match select {
        Select::Byte(at) => (8 * u32::from(at), 8),
        Select::Word(at) => (16 * u32::from(at), 16),
        Select::Dword => (0, 32),
    }
}

impl<'t, 'a, 'b> Step<'t, 'a, 'b> {
    pub fn new(translator: &'t Translator<'a, 'b>, instruction: &'t Instruction) -> Self {
        let name = Name::new(instruction.mnemonic);
        let indexed = match name.stem {
            "movrels" => 1,
            "movreld" => INDEXED_DESTINATION,
            "movrelsd" => 1 | INDEXED_DESTINATION,
            _ if instruction.mnemonic.starts_with("v_") => translator.modes.get().indexed,
            _ => 0,
        };
        let (enabled, modifiers) = (translator.read(ACTIVE), &instruction.modifiers);
        Step { translator, instruction, modifiers, name, enabled, crossed: None, indexed }
    }

    pub fn operand(&self, index: usize) -> Operand {
        self.instruction.sources().get(index).copied().unwrap_or(Named::Null.into())
    }

    pub fn destination(&self, index: usize) -> Operand {
        self.instruction.written().get(index).copied().unwrap_or(Named::Null.into())
    }

    pub fn aperture(&self, base: u64) -> Value {
        self.make(Kind::Aperture((base >> 32) as u32), Width::Word, &[])
    }

    /// The registers that `m0` may pick, counting from this one, each with the test for it.
    fn candidates(&self, first: Place) -> impl Iterator<Item = (Place, Value)> {
        let index = self.masked(self.read(M0), 0xff);
        let end = if places::is_vector(first) {
            self.subject.routine.vectors_end.max(first + 1)
        } else {
            VCC
        };
        let most = LONGEST_INDEXED.min(self.graph().ones(index) as usize + 1);
        (first..end)
            .take(most)
            .zip(0..)
            .map(move |(place, at)| (place, self.is(index, Comparison::Eq, at)))
    }

    /// One word of an operand, without its modifiers.
    pub fn raw(&self, operand: Named, word: usize) -> Value {
        let truth = |holds| if word == 0 { self.select(holds, self.word(1), ZERO) } else { ZERO };
        // An aperture read as one word is its low half, which is of no use.
        let base = |base| if word == 1 { self.aperture(base) } else { ZERO };
        let limit = |base| if word == 1 { self.aperture(base) } else { self.word(u32::MAX) };
        match operand {
            Named::Scalar { .. } => self.read(places::of(operand).start + word),
            Named::Vector { .. } | Named::Accumulator { .. } => {
                self.read_active(places::of(operand).start + word)
            }
            Named::Constant { bits, .. } => self.word(bits.unbounded_shr(32 * word as u32) as u32),
            Named::Immediate(number) => self.word(number as u32),
            Named::Special(Special::SharedBase) => base(SHARED_APERTURE),
            Named::Special(Special::PrivateBase) => base(LOCAL_APERTURE),
            Named::Special(Special::SharedLimit) => limit(SHARED_APERTURE),
            Named::Special(Special::PrivateLimit) => limit(LOCAL_APERTURE),
            Named::Special(Special::Scc) => truth(self.read(SCC)),
            Named::Special(Special::Vccz) => {
                truth(self.not(self.is_set(self.read_wide(VCC, self.mask_width()))))
            }
            Named::Special(Special::Execz) => truth(self.not(self.is_set(self.exec()))),
            Named::Special(special) => {
                self.refuse(format!(
                    "{special:?} as an operand at {:#x}",
                    self.instruction.address
                ));
                ZERO
            }
            Named::Null | Named::Off => ZERO,
        }
    }

    /// One word of a source, from wherever the instruction says that it comes.
    pub fn part_of(&self, index: usize, word: usize) -> Value {
        let operand = self.operand(index).value;
        let is_indexed = self.indexed >> index & 1 == 1
            && (self.name.stem.starts_with("movrel") || matches!(operand, Named::Vector { .. }));
        match self.crossed {
            Some(words) if index == 0 => words[word % 2],
            _ if is_indexed => self
                .candidates(places::of(operand).start + word)
                .fold(ZERO, |other, (place, is_it)| {
                    self.select(is_it, self.read_active(place), other)
                }),
            _ => self.raw(operand, word),
        }
    }

    pub fn word_of(&self, index: usize) -> Value {
        self.part_of(index, 0)
    }

    pub fn pair_of(&self, index: usize) -> Value {
        self.pack(self.part_of(index, 0), self.part_of(index, 1))
    }

    /// A value of under 32 bits may have any others above it.
    pub fn source(&self, index: usize, ty: Type) -> Value {
        let operand = self.operand(index);
        let value = match (ty.bytes(), part(operand.select)) {
            (8, _) => self.pair_of(index),
            (2, _)
                if self.instruction.encoding == Encoding::Vop3
                    && self.modifiers.op_sel >> index & 1 == 1 =>
            {
                self.right(self.word_of(index), 16)
            }
            (2, (0, 16..)) => self.low_half(self.word_of(index)),
            (_, (_, 32)) => self.word_of(index),
            (_, (first, length)) => self.field(self.word_of(index), first, length, operand.sext),
        };
        self.with_sign(value, ty, operand.abs, operand.neg)
    }

    pub fn with_sign(&self, value: Value, ty: Type, abs: bool, neg: bool) -> Value {
        let value = if abs { self.masked(value, sign_bit(ty) - 1) } else { value };
        if neg { self.by(ArithOp::Xor, value, sign_bit(ty)) } else { value }
    }

    /// The destination as a source.
    pub fn accumulator(&self, ty: Type) -> Value {
        let (destination, word) =
            (self.destination(0), |at| self.raw(self.destination(0).value, at));
        match ty.bytes() {
            8 => self.pack(word(0), word(1)),
            2 if self.writes_high_half(destination) => self.right(word(0), 16),
            _ => word(0),
        }
    }

    /// The lane's bit of a source that is a mask, or of `vcc` if there is no such source.
    pub fn condition(&self, index: usize) -> Value {
        let mask = match (self.instruction.sources().get(index), self.mask_width()) {
            (None, width) => self.read_wide(VCC, width),
            (_, Width::Pair) => self.pair_of(index),
            _ => self.word_of(index),
        };
        let holds = self.own_bit(mask);
        self.graph().under(self.enabled, holds)
    }

    pub fn put_word(&self, destination: Named, word: usize, value: Value) {
        let Some(place) = places::of(destination).nth(word) else { return };
        let enabled = if places::is_vector(place) { self.enabled } else { TRUE };
        if self.indexed & INDEXED_DESTINATION == 0 {
            return self.write_where(enabled, place, value);
        }
        self.candidates(place)
            .for_each(|(place, is_it)| self.write_where(self.and(enabled, is_it), place, value));
    }

    /// Writes a destination, without modifiers.
    pub fn put(&self, index: usize, value: Value) {
        let destination = self.destination(index).value;
        self.words(value)
            .into_iter()
            .enumerate()
            .for_each(|(at, word)| self.put_word(destination, at, word));
    }

    /// Gives the mask, in which inactive lanes have zeros.
    pub fn put_mask(&self, index: usize, holds: Value) -> Value {
        let holds = self.and(self.enabled, holds);
        let mask =
            if holds == FALSE { self.constant(self.mask_width(), 0) } else { self.ballot(holds) };
        self.put(index, mask);
        mask
    }

    /// An operation on floats in the present modes, or on integers that the instruction may clamp.
    pub fn compute(&self, op: ArithOp, ty: Type, inputs: &[Value]) -> Value {
        use ArithOp::*;
        let mut arith = Arith::new(op, ty);
        if is_float(ty)
            && matches!(
                op,
                Add | Sub
                    | Mul
                    | MulAdd
                    | Div
                    | Convert { from: Type::F32 | Type::F64 | Type::S32 | Type::U32 }
            )
        {
            arith.rounding = self.modes.get().rounding[usize::from(ty != Type::F32)];
        }
        arith.flush = ty == Type::F32 && self.lifter.flushes && !matches!(op, Convert { .. });
        arith.saturate = ty.is_integer() && self.modifiers.clamp && matches!(op, Add | Sub);
        self.arith(arith, inputs)
    }

    /// Applies the modifiers of a result that is a float.
    pub fn finished(&self, mut value: Value, ty: Type) -> Value {
        let factor = match self.modifiers.omod {
            _ if !is_float(ty) => return value,
            OutputModifier::None => None,
            OutputModifier::Mul2 => Some(2.0),
            OutputModifier::Mul4 => Some(4.0),
            OutputModifier::Div2 => Some(0.5),
        };
        if let Some(factor) = factor {
            value = self.compute(ArithOp::Mul, ty, &[value, self.float(ty, factor)]);
        }
        if self.modifiers.clamp {
            value = self.op(ArithOp::Max, ty, &[value, self.float(ty, 0.0)]);
            value = self.op(ArithOp::Min, ty, &[value, self.float(ty, 1.0)]);
        }
        value
    }

    fn writes_high_half(&self, destination: Operand) -> bool {
        let by_modifier =
            self.instruction.encoding == Encoding::Vop3 && self.modifiers.op_sel & 8 != 0;
        by_modifier || destination.select == Select::Word(1)
    }

    /// Writes the first destination.
    pub fn result(&self, value: Value, ty: Type) -> Option<()> {
        let (value, destination) = (self.finished(value, ty), self.destination(0));
        let old = || self.raw(destination.value, 0);
        let keeps_other_half = self.lifter.target.generation() > 9
            || self.instruction.sources().len() == 3
                && self.instruction.suffix.is_empty()
                && self.instruction.encoding == Encoding::Vop3
                && !self.name.stem.contains("legacy");
        let value = match self.modifiers.sdwa {
            Some(sdwa) if sdwa.dst_sel != Select::Dword => {
                let (first, length) = part(sdwa.dst_sel);
                match sdwa.dst_unused {
                    Unused::Pad => self.insert(ZERO, value, first, length),
                    Unused::Sext => self.left(self.field(value, 0, length, true), first.into()),
                    Unused::Preserve => self.insert(old(), value, first, length),
                }
            }
            _ if ty.bytes() != 2 => value,
            None if self.writes_high_half(destination) => self.insert(old(), value, 16, 16),
            None if keeps_other_half => self.insert(old(), value, 0, 16),
            _ => self.masked(value, 0xffff),
        };
        self.put(0, value);
        Some(())
    }
}
