//! Operands, which mean the same on every target.

/// The numbers of the scalar registers that have names. `s0` to `s105` have their own.
pub mod scalar {
    pub const VCC_LO: u8 = 106;
    pub const VCC_HI: u8 = 107;
    /// The first of the trap handler's sixteen.
    pub const TTMP0: u8 = 108;
    pub const M0: u8 = 124;
    pub const EXEC_LO: u8 = 126;
    pub const EXEC_HI: u8 = 127;
    /// Generation 9 encodes these four as later ones do `s102` to `s105`.
    pub const FLAT_SCRATCH_LO: u8 = 128;
    pub const FLAT_SCRATCH_HI: u8 = 129;
    pub const XNACK_MASK_LO: u8 = 130;
    pub const XNACK_MASK_HI: u8 = 131;
    /// All numbers are below this.
    pub const COUNT: usize = 132;
}

/// Sources that are not registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    Vccz,
    Execz,
    Scc,
    LdsDirect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// `count` registers from `first`, as [`scalar`] numbers them: `vcc` is two from `VCC_LO`.
    Scalar {
        first: u8,
        count: u8,
    },
    Vector {
        first: u8,
        count: u8,
    },
    Accumulator {
        first: u8,
        count: u8,
    },
    /// Reads as zero, and drops what is written.
    Null,
    Special(Special),
    /// A source's bits, zero-extended from the width of its [`Type`]. An inline constant of a packed type is as
    /// the hardware forms it, in 32 bits, before `op_sel` picks halves. One of a matrix is one element.
    Constant {
        bits: u64,
        literal: bool,
    },
    /// A number that is part of the encoding: the 16 bits of SOPK and SOPP, not extended, or an SMEM offset,
    /// which is sign-extended.
    Immediate(i32),
    /// An address register that is not used.
    Off,
}

/// How an operand's bits are read, as far as that decides how a constant is expanded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Type {
    I16,
    F16,
    Bf16,
    PackedI16,
    PackedF16,
    PackedBf16,
    /// Integers, floats and tuples of 32 bits.
    #[default]
    B32,
    /// A literal is zero-extended.
    B64,
    /// A literal is sign-extended.
    I64,
    /// A literal is the high half.
    F64,
}

/// The part of a register that SDWA reads or writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Select {
    Byte(u8),
    Word(u8),
    #[default]
    Dword,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub value: Value,
    pub ty: Type,
    /// Applied after `abs`. Packed instructions have `neg_lo` and `neg_hi` instead, except `v_fma_mix*`.
    pub neg: bool,
    pub abs: bool,
    /// Sign-extends what `select` picks.
    pub sext: bool,
    /// Also `Word(1)` for the high half that gfx1100's VOP1, VOP2 and VOPC can name, even in a destination.
    pub select: Select,
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand { value, ty: Type::B32, neg: false, abs: false, sext: false, select: Select::Dword }
    }
}
