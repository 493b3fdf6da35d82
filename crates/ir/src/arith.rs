//! Pure operations: each lane computes one value from at most four.

use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arith {
    pub op: ArithOp,
    /// The type that the operation works in.
    pub ty: Type,
    pub rounding: Rounding,
    /// Subnormal inputs and results become zero.
    pub flush: bool,
    /// Integers stop at the ends of their range, and floats at zero and one.
    pub saturate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    NearestEven,
    NearestAway,
    Zero,
    Down,
    Up,
    Approximate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    /// These six also hold when either input is not a number.
    EqUnordered,
    NeUnordered,
    LtUnordered,
    LeUnordered,
    GtUnordered,
    GeUnordered,
    Ordered,
    Unordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArithOp {
    Move,
    Add,
    Sub,
    /// For integers, the low half of the product.
    Mul,
    /// The whole product, twice as wide as the inputs.
    MulWide,
    /// `a * b + c`: fused for floats, the low half for integers.
    MulAdd,
    /// The whole product plus `c`, which is as wide as the result.
    MulAddWide,
    Div,
    Rem,
    Neg,
    Min,
    Max,
    And,
    Or,
    Xor,
    Not,
    /// The amount is a `U32`. Amounts past the width shift everything out.
    ShiftLeft,
    ShiftRight,
    /// `if c { a } else { b }`.
    Select,
    Compare(Comparison),
    /// To [`Arith::ty`]. From a scalar to a packed type it takes two inputs, the high one first.
    Convert {
        from: Type,
    },
    /// A conversion between floats that gives the largest finite value instead of infinity.
    ConvertFinite {
        from: Type,
    },
    /// Picks four bytes out of `b:a` by the nibbles of `c`.
    Permute,
    /// `length = c` bits of `a`, from bit `b`.
    BitFieldExtract,
    /// `b` with `length = d` bits from bit `c` replaced by the low bits of `a`.
    BitFieldInsert,
    Abs,
    /// `|a - b|` of integers, which always fits the unsigned type.
    Distance,
    /// The high half of the product.
    MulHigh,
    /// Bits 0 to 31, or 16 to 47, of the product of the inputs' low 24 bits.
    Mul24 {
        high: bool,
    },
    /// [`ArithOp::Min`] or [`ArithOp::Max`] of floats, with other rules. With `xor_sign` it
    /// compares magnitudes, and the result has the sign of the inputs' product.
    Extreme {
        largest: bool,
        keep_nan: bool,
        xor_sign: bool,
    },
    /// Negative values become zero.
    Relu,
    /// `b` with the sign of `a`.
    CopySign,
    /// A float rounded to a whole number.
    Round,
    Reciprocal,
    SquareRoot,
    ReciprocalSquareRoot,
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    Test(FloatClass),
    CountOnes,
    LeadingZeros,
    ReverseBits,
    /// The place of the highest bit that differs from the sign, or all ones if there is none.
    FindLeading {
        from_top: bool,
    },
    /// The place of the `c`th set bit of `a`, counting up (or down, if negative) from bit `b`.
    FindNthSet,
    /// The high half of `b:a << c`. The amount stops at 32 with `clamp`, and wraps without.
    FunnelLeft {
        clamp: bool,
    },
    /// The low half of `b:a >> c`.
    FunnelRight {
        clamp: bool,
    },
    /// The low `b` bits of `a`, extended.
    Extend {
        clamp: bool,
    },
    /// `b` ones, from bit `a`.
    BitMask {
        clamp: bool,
    },
    /// The bitwise function of `a`, `b` and `c` whose truth table is `d`.
    TruthTable,
    /// `c` plus the dot product of the bytes of `a` and `b`. The type gives the sign of `a`.
    DotBytes {
        signed_b: bool,
    },
    /// `c` plus the dot product of the halves of `a` and two bytes of `b`.
    DotHalves {
        signed_b: bool,
        high: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatClass {
    Finite,
    Infinite,
    Number,
    NotANumber,
    /// Zero counts as normal.
    Normal,
    Subnormal,
}

impl Arith {
    /// The operation with no modifiers.
    pub fn new(op: ArithOp, ty: Type) -> Arith {
        Arith { op, ty, rounding: Rounding::NearestEven, flush: false, saturate: false }
    }

    /// How many inputs it takes.
    pub fn arity(&self) -> usize {
        use ArithOp::*;
        match self.op {
            Convert { from } | ConvertFinite { from } => {
                1 + usize::from(self.ty.is_packed() && !from.is_packed())
            }
            Move
            | Neg
            | Not
            | Abs
            | Relu
            | Round
            | Reciprocal
            | SquareRoot
            | ReciprocalSquareRoot
            | Exp2
            | Log2
            | Sin
            | Cos
            | Tanh
            | Test(_)
            | CountOnes
            | LeadingZeros
            | ReverseBits
            | FindLeading { .. } => 1,
            Add
            | Sub
            | Mul
            | MulWide
            | MulHigh
            | Mul24 { .. }
            | Div
            | Rem
            | Min
            | Max
            | Extreme { .. }
            | And
            | Or
            | Xor
            | ShiftLeft
            | ShiftRight
            | Compare(_)
            | Distance
            | CopySign
            | Extend { .. }
            | BitMask { .. } => 2,
            MulAdd
            | MulAddWide
            | Select
            | Permute
            | BitFieldExtract
            | FindNthSet
            | FunnelLeft { .. }
            | FunnelRight { .. }
            | DotBytes { .. }
            | DotHalves { .. } => 3,
            BitFieldInsert | TruthTable => 4,
        }
    }

    #[inline]
    pub fn output_type(&self) -> Type {
        match (self.op, self.ty) {
            (ArithOp::Compare(_) | ArithOp::Test(_), _) => Type::Pred,
            (ArithOp::CountOnes | ArithOp::LeadingZeros | ArithOp::FindLeading { .. }, _) => {
                Type::U32
            }
            (ArithOp::MulWide | ArithOp::MulAddWide, Type::S16) => Type::S32,
            (ArithOp::MulWide | ArithOp::MulAddWide, Type::S32) => Type::S64,
            (ArithOp::MulWide | ArithOp::MulAddWide, ty) => Type::unsigned(2 * ty.bytes()),
            (_, ty) => ty,
        }
    }

    #[inline]
    pub fn input_type(&self, index: usize) -> Type {
        match (self.op, index) {
            (ArithOp::Convert { from } | ArithOp::ConvertFinite { from }, _) => from,
            (ArithOp::Select, 2) => Type::Pred,
            (ArithOp::MulAddWide, 2) => self.output_type(),
            (ArithOp::ShiftLeft | ArithOp::ShiftRight | ArithOp::BitFieldExtract, 1..)
            | (ArithOp::BitFieldInsert, 2..) => Type::U32,
            _ => self.ty,
        }
    }
}
