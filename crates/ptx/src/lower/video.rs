//! Expands video instructions into ordinary arithmetic on each byte or half.

use super::arith::split;
use super::{Failure, Lowering, Result, invalid};
use crate::decode::{Video, VideoOp};
use crate::operand::{Term, Written};
use wavescope_ir::ArithOp::*;
use wavescope_ir::Operand::Immediate;
use wavescope_ir::Type::*;
use wavescope_ir::{Arith, Comparison, Operand, Type};

/// Bits of a register.
#[derive(Clone, Copy)]
struct Field {
    start: u32,
    bits: u32,
}

/// The fields that a selector such as `b3210` names, lowest first. They start below `limit`.
fn fields(selector: &str, default: impl Iterator<Item = Field>, limit: u32) -> Result<Vec<Field>> {
    let (bits, digits) = match selector.as_bytes() {
        [] => return Ok(default.collect()),
        [b'b', digits @ ..] => (8, digits),
        [b'h', digits @ ..] => (16, digits),
        _ => (0, &[][..]),
    };
    let fields: Vec<_> = digits
        .iter()
        .rev()
        .map(|digit| Field { start: u32::from(digit.wrapping_sub(b'0')) * bits, bits })
        .collect();
    if !(1..=4).contains(&fields.len()) || fields.iter().any(|field| field.start >= limit) {
        return invalid(format_args!("`.{selector}` selects no bytes or halves"));
    }
    Ok(fields)
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn video(&mut self, video: Video, operands: &[Written<'_, 'a>]) -> Result {
        let (destination, sources) = split(operands, if operands.len() == 3 { 2 } else { 3 })?;
        let mut words = [Immediate(0); 3];
        for (word, source) in words.iter_mut().zip(sources) {
            *word = self.input(&Term { selector: "", ..*source.term()? }, U32)?;
        }
        let bits = 32 / video.count;
        let whole = |first: u32| {
            (0..video.count).map(move |index| Field { start: first + index * bits, bits })
        };
        // A scalar instruction selects within each operand, and the others across both.
        let (ty, b_start, limit) = if video.count == 1 { (S64, 0, 32) } else { (S32, 32, 64) };
        let a_fields = fields(sources[0].term()?.selector, whole(0), limit)?;
        let b_fields = fields(sources[1].term()?.selector, whole(b_start), limit)?;
        let destination = destination.term()?;
        if video.count == 1 && !destination.selector.is_empty() {
            return Err(Failure::Unsupported);
        }
        let mut result = words[2];
        for place in fields(destination.selector, whole(0), 32)? {
            let index = (place.start / bits) as usize;
            let (Some(&a), Some(&b)) = (a_fields.get(index), b_fields.get(index)) else {
                return invalid("a selector is too short");
            };
            let b = Field { start: b.start + 32 - b_start, ..b };
            let [a, b] = [(a, video.signed_inputs[0]), (b, video.signed_inputs[1])].map(
                |(field, signed)| self.extract(words[field.start as usize / 32], field, signed, ty),
            );
            let mut value = self.video_op(video.op, ty, a, b);
            if video.saturate {
                value = self.clamp(value, ty, place.bits, video.signed_result);
            }
            result = if video.accumulate {
                self.apply(Add, U32, &[value, result])
            } else {
                self.insert(value, result, place)
            };
        }
        let output = Term { selector: "", ..*destination };
        self.finish(Arith::new(Move, U32), Written { terms: &[output], ..operands[0] }, &[result])
    }

    fn extract(&mut self, word: Operand, field: Field, signed: bool, ty: Type) -> Operand {
        let from = if signed { S32 } else { U32 };
        let [start, bits] = [field.start % 32, field.bits].map(|number| Immediate(number.into()));
        let value = if field.bits == 32 {
            word
        } else {
            self.apply(BitFieldExtract, from, &[word, start, bits])
        };
        if ty == S64 { self.apply(Convert { from }, ty, &[value]) } else { value }
    }

    fn insert(&mut self, value: Operand, into: Operand, place: Field) -> Operand {
        if place.bits == 32 {
            return value;
        }
        let byte = |index: u32| match (8 * index).checked_sub(place.start) {
            Some(bit) if bit < place.bits => 4 + bit / 8,
            _ => index,
        };
        let selector = (0..4).map(|index| u64::from(byte(index)) << (4 * index)).sum();
        self.apply(Permute, U32, &[into, value, Immediate(selector)])
    }

    fn video_op(&mut self, op: VideoOp, ty: Type, a: Operand, b: Operand) -> Operand {
        match op {
            VideoOp::Plain(op) => self.apply(op, ty, &[a, b]),
            VideoOp::Average => {
                let sum = self.apply(Add, ty, &[a, b]);
                let negative = self.apply(Compare(Comparison::Lt), ty, &[sum, Immediate(0)]);
                let raised = self.apply(Add, ty, &[sum, Immediate(1)]);
                let rounded = self.apply(Select, ty, &[sum, raised, negative]);
                self.apply(ShiftRight, ty, &[rounded, Immediate(1)])
            }
            VideoOp::Shift { op, clamp } => {
                let (limit, by) = if clamp { (Min, 32) } else { (And, 31) };
                let amount = self.apply(limit, U32, &[b, Immediate(by)]);
                self.apply(op, ty, &[a, amount])
            }
            VideoOp::Set(comparison) => {
                let holds = self.apply(Compare(comparison), ty, &[a, b]);
                self.apply(Select, ty, &[Immediate(1), Immediate(0), holds])
            }
        }
    }
}
