//! The instruction set, version 4, as RFC 9669 defines it, and its text as LLVM prints it.

use crate::Address;
use std::fmt;

/// The bytes of an instruction. A 64-bit constant takes two such slots.
pub const SLOT: u64 = 8;
pub const FRAME_POINTER: Register = Register(10);

/// At most ten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Register(Register),
    Immediate(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AluOp {
    Add,
    Sub,
    Mul,
    Div {
        signed: bool,
    },
    Mod {
        signed: bool,
    },
    Or,
    And,
    Xor,
    ShiftLeft,
    ShiftRight {
        signed: bool,
    },
    Neg,
    Move,
    /// Extends the sign of this many bits.
    Extend(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Add,
    Or,
    And,
    Xor,
    Exchange,
    /// Compares with `r0`, which also gets the old value.
    CompareExchange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Eq,
    Ne,
    AnyBit,
    Gt,
    Ge,
    Lt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub base: Register,
    pub offset: i16,
    pub bytes: u8,
}

/// Distances count slots from the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Alu {
        op: AluOp,
        wide: bool,
        target: Register,
        source: Source,
    },
    /// Keeps the low `bits`, with their bytes reversed if it `swaps`.
    Order {
        target: Register,
        bits: u8,
        swaps: bool,
    },
    Constant {
        target: Register,
        value: u64,
    },
    Load {
        target: Register,
        place: Place,
        signed: bool,
    },
    Store {
        place: Place,
        value: Source,
    },
    Atomic {
        op: AtomicOp,
        fetches: bool,
        place: Place,
        value: Register,
    },
    /// Into `r0`, in network order, from the packet whose context `r6` holds.
    PacketLoad {
        bytes: u8,
        index: Option<Register>,
        offset: i32,
    },
    Jump(i32),
    Branch {
        test: Test,
        signed: bool,
        wide: bool,
        left: Register,
        right: Source,
        distance: i32,
    },
    /// Taken once the program has looped for too long.
    MayJump(i32),
    Helper(i32),
    Call(i32),
    CallRegister(Register),
    Exit,
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub address: Address,
    pub opcode: u8,
    pub operation: Operation,
}

struct Fields {
    opcode: u8,
    target: Register,
    source: Register,
    offset: i16,
    immediate: i32,
}

impl Fields {
    fn operand(&self) -> Source {
        match self.opcode & 8 {
            0 => Source::Immediate(self.immediate),
            _ => Source::Register(self.source),
        }
    }

    fn place(&self, base: Register) -> Place {
        Place { base, offset: self.offset, bytes: [4, 2, 1, 8][usize::from(self.opcode >> 3 & 3)] }
    }

    fn arithmetic(&self, wide: bool) -> Option<Operation> {
        let (target, by_register) = (self.target, self.opcode & 8 != 0);
        let op = match (self.opcode >> 4, self.offset) {
            (0, 0) => AluOp::Add,
            (1, 0) => AluOp::Sub,
            (2, 0) => AluOp::Mul,
            (3, 0 | 1) => AluOp::Div { signed: self.offset == 1 },
            (4, 0) => AluOp::Or,
            (5, 0) => AluOp::And,
            (6, 0) => AluOp::ShiftLeft,
            (7, 0) => AluOp::ShiftRight { signed: false },
            (8, 0) => AluOp::Neg,
            (9, 0 | 1) => AluOp::Mod { signed: self.offset == 1 },
            (10, 0) => AluOp::Xor,
            (11, 0) => AluOp::Move,
            (11, bits @ (8 | 16 | 32)) if by_register && (wide || bits < 32) => {
                AluOp::Extend(bits as u8)
            }
            (12, 0) => AluOp::ShiftRight { signed: true },
            (13, 0) if matches!(self.immediate, 16 | 32 | 64) && !(wide && by_register) => {
                let (bits, swaps) = (self.immediate as u8, wide || by_register);
                return Some(Operation::Order { target, bits, swaps });
            }
            _ => return None,
        };
        Some(Operation::Alu { op, wide, target, source: self.operand() })
    }

    fn jump(&self, wide: bool) -> Option<Operation> {
        let (test, signed) = match (self.opcode, self.source.0) {
            (0x05, _) => return Some(Operation::Jump(self.offset.into())),
            (0x06, _) => return Some(Operation::Jump(self.immediate)),
            (0x85, 0) => return Some(Operation::Helper(self.immediate)),
            (0x85, 1) => return Some(Operation::Call(self.immediate)),
            (0x8d, _) => {
                // Before version 19, clang gave the register in the immediate.
                let old = u8::try_from(self.immediate).ok().filter(|&it| it <= 10)?;
                return Some(Operation::CallRegister(Register(self.target.0.max(old))));
            }
            (0x95, _) => return Some(Operation::Exit),
            (0xe5, 0) => return Some(Operation::MayJump(self.offset.into())),
            _ => match self.opcode >> 4 {
                1 => (Test::Eq, false),
                2 => (Test::Gt, false),
                3 => (Test::Ge, false),
                4 => (Test::AnyBit, false),
                5 => (Test::Ne, false),
                6 => (Test::Gt, true),
                7 => (Test::Ge, true),
                10 => (Test::Lt, false),
                11 => (Test::Le, false),
                12 => (Test::Lt, true),
                13 => (Test::Le, true),
                _ => return None,
            },
        };
        let (left, right, distance) = (self.target, self.operand(), self.offset.into());
        Some(Operation::Branch { test, signed, wide, left, right, distance })
    }

    fn atomic(&self) -> Option<Operation> {
        let (place, value) = (self.place(self.target), self.source);
        let op = match self.immediate {
            // One thread needs no order, so acquiring and releasing accesses are plain ones.
            0x100 => {
                let (target, place) = (self.target, self.place(self.source));
                return Some(Operation::Load { target, place, signed: false });
            }
            0x110 => return Some(Operation::Store { place, value: Source::Register(value) }),
            0x00 | 0x01 => AtomicOp::Add,
            0x40 | 0x41 => AtomicOp::Or,
            0x50 | 0x51 => AtomicOp::And,
            0xa0 | 0xa1 => AtomicOp::Xor,
            0xe1 => AtomicOp::Exchange,
            0xf1 => AtomicOp::CompareExchange,
            _ => return None,
        };
        let fetches = self.immediate & 1 == 1;
        (place.bytes >= 4).then_some(Operation::Atomic { op, fetches, place, value })
    }

    fn operation(&self, next: Option<&[u8; 8]>) -> Option<Operation> {
        let (target, from, to) = (self.target, self.place(self.source), self.place(self.target));
        Some(match (self.opcode & 7, self.opcode >> 5) {
            _ if self.target.0.max(self.source.0) > 10 => return None,
            (0, 0) if self.opcode == 0x18 && self.source.0 == 0 => {
                let value =
                    u64::from_le_bytes(*next?) & !0xffff_ffff | u64::from(self.immediate as u32);
                Operation::Constant { target, value }
            }
            (0, mode @ (1 | 2)) if to.bytes < 8 => {
                let index = (mode == 2).then_some(self.source);
                Operation::PacketLoad { bytes: to.bytes, index, offset: self.immediate }
            }
            (1, 3) => Operation::Load { target, place: from, signed: false },
            (1, 4) if from.bytes < 8 => Operation::Load { target, place: from, signed: true },
            (2, 3) => Operation::Store { place: to, value: Source::Immediate(self.immediate) },
            (3, 3) => Operation::Store { place: to, value: Source::Register(self.source) },
            (3, 6) => self.atomic()?,
            (class @ (4 | 7), _) => self.arithmetic(class == 7)?,
            (class @ (5 | 6), _) => self.jump(class == 5)?,
            _ => return None,
        })
    }
}

/// The code starts at `address`.
pub fn decode_all(mut address: Address, code: &[u8]) -> impl Iterator<Item = Instruction> {
    let mut slots = code.as_chunks::<8>().0;
    std::iter::from_fn(move || {
        let &[opcode, registers, a, b, c, d, e, f] = slots.first()?;
        let (target, source) = (Register(registers & 15), Register(registers >> 4));
        let (offset, immediate) = (i16::from_le_bytes([a, b]), i32::from_le_bytes([c, d, e, f]));
        let operation =
            Fields { opcode, target, source, offset, immediate }.operation(slots.get(1));
        let operation = operation.filter(|it| it.written() != Some(FRAME_POINTER));
        let instruction =
            Instruction { address, opcode, operation: operation.unwrap_or(Operation::Invalid) };
        let count = instruction.operation.slots() as usize;
        (slots, address) = (&slots[count..], address.plus(count as i64 * SLOT as i64));
        Some(instruction)
    })
}

impl Instruction {
    /// Where a jump or call of this distance leads.
    pub fn after(&self, distance: i32) -> Address {
        self.address.plus((i64::from(distance) + 1) * SLOT as i64)
    }

    pub fn jump_target(&self) -> Option<Address> {
        use Operation::*;
        match self.operation {
            Jump(distance) | MayJump(distance) | Branch { distance, .. } => {
                Some(self.after(distance))
            }
            _ => None,
        }
    }
}

impl Operation {
    pub fn slots(self) -> u64 {
        1 + u64::from(matches!(self, Operation::Constant { .. }))
    }

    /// The register that gets its result.
    pub fn written(self) -> Option<Register> {
        use Operation::*;
        match self {
            Alu { target, .. }
            | Order { target, .. }
            | Constant { target, .. }
            | Load { target, .. } => Some(target),
            Atomic { op: AtomicOp::CompareExchange, .. } => Some(Register(0)),
            Atomic { fetches: true, value, .. } => Some(value),
            _ => self.is_call().then_some(Register(0)),
        }
    }

    /// Whether it leaves `r1` to `r5` undefined.
    pub fn is_call(self) -> bool {
        use Operation::*;
        matches!(self, Helper(_) | Call(_) | CallRegister(_) | PacketLoad { .. })
    }

    pub fn place(self) -> Option<Place> {
        use Operation::*;
        match self {
            Load { place, .. } | Store { place, .. } | Atomic { place, .. } => Some(place),
            _ => None,
        }
    }
}

impl Source {
    pub fn register(self) -> Option<Register> {
        match self {
            Source::Register(register) => Some(register),
            Source::Immediate(_) => None,
        }
    }

    fn text(self, wide: bool) -> String {
        match self {
            Source::Register(Register(number)) => {
                format!("{}{number}", if wide { 'r' } else { 'w' })
            }
            Source::Immediate(value) => value.to_string(),
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "r{}", self.0)
    }
}

impl Place {
    fn text(self, signed: bool) -> String {
        let (letter, sign) =
            (if signed { 's' } else { 'u' }, if self.offset < 0 { '-' } else { '+' });
        format!(
            "({letter}{} *)({} {sign} {})",
            8 * self.bytes,
            self.base,
            self.offset.unsigned_abs()
        )
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |signed| if signed { "s" } else { "" };
        match *self {
            Operation::Alu { op, wide, target, source } => {
                let (target, source) = (Source::Register(target).text(wide), source.text(wide));
                let (signed, symbol) = match op {
                    AluOp::Neg => return write!(out, "{target} = -{target}"),
                    AluOp::Extend(bits) => return write!(out, "{target} = (s{bits}){source}"),
                    AluOp::Add => (false, "+"),
                    AluOp::Sub => (false, "-"),
                    AluOp::Mul => (false, "*"),
                    AluOp::Div { signed } => (signed, "/"),
                    AluOp::Mod { signed } => (signed, "%"),
                    AluOp::Or => (false, "|"),
                    AluOp::And => (false, "&"),
                    AluOp::Xor => (false, "^"),
                    AluOp::ShiftLeft => (false, "<<"),
                    AluOp::ShiftRight { signed } => (signed, ">>"),
                    AluOp::Move => (false, ""),
                };
                write!(out, "{target} {}{symbol}= {source}", sign(signed))
            }
            Operation::Order { target, bits, swaps } => {
                write!(out, "{target} = {}{bits} {target}", if swaps { "bswap" } else { "le" })
            }
            Operation::Constant { target, value } => write!(out, "{target} = {value:#x} ll"),
            Operation::Load { target, place, signed } => {
                write!(out, "{target} = *{}", place.text(signed))
            }
            Operation::Store { place, value } => {
                write!(out, "*{} = {}", place.text(false), value.text(true))
            }
            Operation::Atomic { op, place, value, .. } => {
                let result = self.written().map(|it| format!("{it} = ")).unwrap_or_default();
                let name = format!("{op:?}").to_lowercase();
                write!(out, "{result}atomic_{name}({}, {value})", place.text(false))
            }
            Operation::PacketLoad { bytes, index, offset } => {
                let index = index.map(|it| format!("{it} + ")).unwrap_or_default();
                write!(out, "r0 = *(u{} *)skb[{index}{offset}]", 8 * bytes)
            }
            Operation::Jump(distance) => write!(out, "goto {distance:+}"),
            Operation::MayJump(distance) => write!(out, "may_goto {distance:+}"),
            Operation::Branch { test, signed, wide, left, right, distance } => {
                let symbol = ["==", "!=", "&", ">", ">=", "<", "<="][test as usize];
                let (left, right) = (Source::Register(left).text(wide), right.text(wide));
                write!(out, "if {left} {}{symbol} {right} goto {distance:+}", sign(signed))
            }
            Operation::Helper(number) => write!(out, "call {number}"),
            Operation::Call(distance) => write!(out, "call pc{distance:+}"),
            Operation::CallRegister(register) => write!(out, "callx {register}"),
            Operation::Exit => write!(out, "exit"),
            Operation::Invalid => write!(out, "<invalid>"),
        }
    }
}
