//! GDB's agent expressions.

use super::{Binary::*, Condition, Domain::*, Op};

/// None if it is damaged, jumps backwards, or needs what we lack.
pub fn decode(bytes: &[u8]) -> Option<Condition> {
    let (mut ops, mut starts, mut rest) = (Vec::new(), Vec::new(), bytes);
    while let Some((&code, after)) = rest.split_first() {
        starts.resize(ops.len(), usize::MAX);
        starts.push(bytes.len() - rest.len());
        rest = after;
        let mut operand = |length: usize| {
            let operand = rest.split_off(..length)?;
            Some(operand.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
        };
        let op = match code {
            0x02 => Op::Binary(Add, Unsigned),
            0x03 => Op::Binary(Subtract, Unsigned),
            0x04 => Op::Binary(Multiply, Unsigned),
            0x05 => Op::Binary(Divide, Signed),
            0x06 => Op::Binary(Divide, Unsigned),
            0x07 => Op::Binary(Remainder, Signed),
            0x08 => Op::Binary(Remainder, Unsigned),
            0x09 => Op::Binary(ShiftLeft, Unsigned),
            0x0a => Op::Binary(ShiftRight, Signed),
            0x0b => Op::Binary(ShiftRight, Unsigned),
            0x0e => Op::Not,
            0x0f => Op::Binary(And, Unsigned),
            0x10 => Op::Binary(Or, Unsigned),
            0x11 => Op::Binary(Xor, Unsigned),
            0x12 => {
                ops.push(Op::Constant(u64::MAX));
                Op::Binary(Xor, Unsigned)
            }
            0x13 => Op::Binary(Equal, Unsigned),
            0x14 => Op::Binary(Less, Signed),
            0x15 => Op::Binary(Less, Unsigned),
            0x16 => Op::Extend(operand(1)? as u8, Signed),
            0x17..=0x1a => Op::Load(1 << (code - 0x17)),
            0x20 => Op::SkipIf(operand(2)? as usize),
            0x21 => Op::Skip(operand(2)? as usize),
            0x22..=0x25 => Op::Constant(operand(1 << (code - 0x22))?),
            0x26 => Op::Register(operand(2)? as u16),
            0x27 => Op::End,
            0x28 => Op::Pick(0),
            0x29 => Op::Pop,
            0x2a => Op::Extend(operand(1)? as u8, Unsigned),
            0x2b => Op::Swap,
            0x32 => Op::Pick(operand(1)? as u8),
            0x33 => Op::Rotate,
            _ => return None,
        };
        ops.push(op);
    }
    for (index, op) in ops.iter_mut().enumerate() {
        if let Op::Skip(target) | Op::SkipIf(target) = op {
            *target = starts.get(index + 1..)?.iter().position(|start| start == target)?;
        }
    }
    Some(ops)
}
