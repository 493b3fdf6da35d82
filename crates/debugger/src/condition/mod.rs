//! Conditions of breakpoints, which are tested for every lane without GDB's help.
//!
//! GDB compiles a condition on integers itself. One with floating-point numbers arrives as text.
//! Either becomes a program for one stack machine. GDB tests the lane that we pick again, so only
//! a wrong "no" does harm, and whatever goes wrong counts as "yes".

mod bytecode;
mod compile;
mod syntax;

pub use bytecode::decode;
pub use compile::compile;

use serde::{Deserialize, Serialize};

const DEEPEST_STACK: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    ShiftLeft,
    ShiftRight,
    And,
    Or,
    Xor,
    Equal,
    Less,
}

/// How the 64 bits of an operand are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Domain {
    Unsigned,
    Signed,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Constant(u64),
    /// By GDB's number.
    Register(u16),
    /// This many bytes.
    Load(u8),
    Binary(Binary, Domain),
    Not,
    /// From this many bits.
    Extend(u8, Domain),
    /// From an integer to a double, or back.
    Convert {
        from: Domain,
    },
    FloatToDouble,
    RoundToFloat,
    /// Copies the value that lies this deep.
    Pick(u8),
    Pop,
    Swap,
    Rotate,
    /// Skips this many operations.
    Skip(usize),
    SkipIf(usize),
    End,
}

pub type Condition = Vec<Op>;

/// What one lane sees.
pub trait Lane {
    fn register(&mut self, number: u16) -> Option<u64>;
    fn load(&mut self, address: u64, bytes: u8) -> Option<u64>;
}

fn apply(op: Binary, domain: Domain, a: u64, b: u64) -> Option<u64> {
    use Binary::*;
    let ([x, y], [s, t]) = ([a, b].map(f64::from_bits), [a as i64, b as i64]);
    Some(match (op, domain) {
        (Add, Domain::Double) => (x + y).to_bits(),
        (Subtract, Domain::Double) => (x - y).to_bits(),
        (Multiply, Domain::Double) => (x * y).to_bits(),
        (Divide, Domain::Double) => (x / y).to_bits(),
        (Equal, Domain::Double) => (x == y).into(),
        (Less, Domain::Double) => (x < y).into(),
        (_, Domain::Double) => return None,
        (Divide, Domain::Signed) => s.checked_div(t)? as u64,
        (Remainder, Domain::Signed) => s.checked_rem(t)? as u64,
        (ShiftRight, Domain::Signed) => s.checked_shr(b.try_into().ok()?)? as u64,
        (Less, Domain::Signed) => (s < t).into(),
        (Add, _) => a.wrapping_add(b),
        (Subtract, _) => a.wrapping_sub(b),
        (Multiply, _) => a.wrapping_mul(b),
        (Divide, _) => a.checked_div(b)?,
        (Remainder, _) => a.checked_rem(b)?,
        (ShiftLeft, _) => a.checked_shl(b.try_into().ok()?)?,
        (ShiftRight, _) => a.checked_shr(b.try_into().ok()?)?,
        (And, _) => a & b,
        (Or, _) => a | b,
        (Xor, _) => a ^ b,
        (Equal, _) => (a == b).into(),
        (Less, _) => (a < b).into(),
    })
}

fn evaluate(condition: &[Op], lane: &mut impl Lane, stack: &mut Vec<u64>) -> Option<u64> {
    let mut ops = condition.iter();
    while let Some(&op) = ops.next().filter(|&&op| op != Op::End) {
        let result = match op {
            Op::Constant(value) => value,
            Op::Register(number) => lane.register(number)?,
            Op::Load(bytes) => lane.load(stack.pop()?, bytes)?,
            Op::Binary(op, domain) => {
                let second = stack.pop()?;
                apply(op, domain, stack.pop()?, second)?
            }
            Op::Not => (stack.pop()? == 0).into(),
            Op::Extend(bits, domain) => {
                let spare = 64 - bits.clamp(1, 64);
                let raised = stack.pop()? << spare;
                if domain == Domain::Signed {
                    (raised as i64 >> spare) as u64
                } else {
                    raised >> spare
                }
            }
            Op::Convert { from: Domain::Double } => f64::from_bits(stack.pop()?) as i128 as u64,
            Op::Convert { from: Domain::Signed } => (stack.pop()? as i64 as f64).to_bits(),
            Op::Convert { from: Domain::Unsigned } => (stack.pop()? as f64).to_bits(),
            Op::FloatToDouble => f64::from(f32::from_bits(stack.pop()? as u32)).to_bits(),
            Op::RoundToFloat => f64::from(f64::from_bits(stack.pop()?) as f32).to_bits(),
            Op::Pick(depth) => *stack.iter().nth_back(depth.into())?,
            Op::Swap | Op::Rotate => {
                let start = stack.len().checked_sub(if op == Op::Swap { 2 } else { 3 })?;
                stack[start..].rotate_right(1);
                continue;
            }
            Op::Skip(count) | Op::SkipIf(count) => {
                if matches!(op, Op::Skip(_)) || stack.pop()? != 0 {
                    ops = ops.as_slice().get(count..)?.iter();
                }
                continue;
            }
            Op::Pop | Op::End => {
                stack.pop()?;
                continue;
            }
        };
        (stack.len() < DEEPEST_STACK).then(|| stack.push(result))?;
    }
    stack.pop()
}

/// `stack` is only there to be reused.
#[inline]
pub fn may_hold(condition: &[Op], lane: &mut impl Lane, stack: &mut Vec<u64>) -> bool {
    stack.clear();
    evaluate(condition, lane, stack) != Some(0)
}
