//! The nine-bit codes by which every encoding names registers and constants.

use crate::{Special, Target, Type, Value, scalar};

pub const VCC: u32 = 106;
pub const LITERAL: u32 = 255;
pub const VECTOR: u32 = 256;

/// The kinds of value that an operand may take or not, by their letters in the tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    Scalar = b's',
    Vcc = b'c',
    M0 = b'm',
    Exec = b'e',
    Null = b'n',
    Aperture = b'p',
    Flag = b'z',
    LdsDirect = b'l',
    Inline = b'i',
    Literal = b'k',
    Vector = b'v',
    /// With `Vector`: the top bit of the number picks a half.
    Half = b'h',
    /// Takes the place of `Vector`.
    Accumulator = b'a',
    /// The field is a plain number.
    Immediate = b'#',
}

/// The inline floats from code 240 on: their text, and their bits as half, single and double.
pub const FLOATS: [(&str, u16, f32, f64); 9] = [
    ("0.5", 0x3800, 0.5, 0.5),
    ("-0.5", 0xb800, -0.5, -0.5),
    ("1.0", 0x3c00, 1.0, 1.0),
    ("-1.0", 0xbc00, -1.0, -1.0),
    ("2.0", 0x4000, 2.0, 2.0),
    ("-2.0", 0xc000, -2.0, -2.0),
    ("4.0", 0x4400, 4.0, 4.0),
    ("-4.0", 0xc400, -4.0, -4.0),
    ("0.15915494", 0x3118, f32::from_bits(0x3e22_f983), f64::from_bits(0x3fc4_5f30_6dc9_c882)),
];

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::I16 | Type::F16 | Type::Bf16 => 16,
            Type::B64 | Type::I64 | Type::F64 => 64,
            _ => 32,
        }
    }

    pub(crate) fn truncate(self, bits: u64) -> u64 {
        bits & !0 >> (64 - self.bits())
    }

    pub(crate) fn inline_float(self, index: usize) -> u64 {
        let (_, half, single, double) = FLOATS[index];
        match self {
            Type::I16 | Type::F16 | Type::PackedF16 => half.into(),
            Type::Bf16 | Type::PackedBf16 => (single.to_bits() >> 16).into(),
            Type::B32 | Type::PackedI16 => single.to_bits().into(),
            Type::B64 | Type::I64 | Type::F64 => double.to_bits(),
        }
    }

    fn expand(self, literal: u32) -> u64 {
        match self {
            Type::F64 => u64::from(literal) << 32,
            Type::I64 => literal as i32 as u64,
            _ => self.truncate(literal.into()),
        }
    }
}

pub fn null_code(target: Target) -> u32 {
    if target.generation() == 11 { 124 } else { 125 }
}

/// The code for no scalar address in FLAT, GLOBAL and SCRATCH.
pub fn off_code(target: Target) -> u32 {
    if target.generation() == 9 { 127 } else { null_code(target) }
}

/// What `code` names, if it can name `count` registers.
pub fn value(
    target: Target,
    code: u32,
    count: u8,
    ty: Type,
    literal: u32,
) -> Option<(Class, Value)> {
    let inline =
        |bits| Some((Class::Inline, Value::Constant { bits: ty.truncate(bits), literal: false }));
    let special = |class, special| Some((class, Value::Special(special)));
    let registers = |class, first: u32, end: u32| {
        let is_aligned = first.is_multiple_of(count.next_power_of_two().min(4).into());
        (is_aligned && first + u32::from(count) <= end)
            .then_some((class, Value::Scalar { first: first as u8, count }))
    };
    let pair = |class, first: u32| registers(class, first, (first | 1) + 1);
    match code {
        102..=105 if target.generation() == 9 => {
            pair(Class::Scalar, code - 102 + u32::from(scalar::FLAT_SCRATCH_LO))
        }
        0..=105 => registers(Class::Scalar, code, 106),
        106 | 107 => pair(Class::Vcc, code),
        108..=123 => registers(Class::Scalar, code, 124),
        _ if code == null_code(target) => Some((Class::Null, Value::Null)),
        124 | 125 => registers(Class::M0, 124, 125),
        126 | 127 => pair(Class::Exec, code),
        128..=192 => inline(u64::from(code) - 128),
        193..=208 => inline(192u64.wrapping_sub(code.into())),
        235 => special(Class::Aperture, Special::SharedBase),
        236 => special(Class::Aperture, Special::SharedLimit),
        237 => special(Class::Aperture, Special::PrivateBase),
        238 => special(Class::Aperture, Special::PrivateLimit),
        239 => special(Class::Flag, Special::PopsExitingWaveId),
        240..=248 => inline(ty.inline_float(code as usize - 240)),
        251 => special(Class::Flag, Special::Vccz),
        252 => special(Class::Flag, Special::Execz),
        253 => special(Class::Flag, Special::Scc),
        254 => special(Class::LdsDirect, Special::LdsDirect),
        LITERAL => {
            Some((Class::Literal, Value::Constant { bits: ty.expand(literal), literal: true }))
        }
        VECTOR.. if code + u32::from(count) <= 512 => {
            Some((Class::Vector, Value::Vector { first: code as u8, count }))
        }
        _ => None,
    }
}
