//! Value types and the identifiers that index a module.

pub use wavescope_findings::{Scope, Space};

macro_rules! identifiers {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

identifiers! {
    /// Indexes [`Function::registers`](crate::Function::registers).
    RegisterId,
    /// Indexes [`Module::variables`](crate::Module::variables).
    VariableId,
    /// Indexes [`Module::functions`](crate::Module::functions).
    FunctionId,
    /// Indexes [`Module::locations`](crate::Module::locations).
    LocationId,
    /// Indexes [`Function::body`](crate::Function::body). One past the end means "return".
    Label,
}

/// The type of a value. Untyped bits are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Pred,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    U16x2,
    S16x2,
    F16,
    F16x2,
    BF16,
    BF16x2,
    TF32,
    F32,
    F64,
    E4M3x2,
    E5M2x2,
}

impl Type {
    /// Size in memory. A predicate counts as one byte.
    #[inline]
    pub fn bytes(self) -> u32 {
        use Type::*;
        match self {
            Pred | U8 | S8 => 1,
            U16 | S16 | F16 | BF16 | E4M3x2 | E5M2x2 => 2,
            U32 | S32 | U16x2 | S16x2 | F16x2 | BF16x2 | TF32 | F32 => 4,
            U64 | S64 | F64 => 8,
        }
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Type::S8 | Type::S16 | Type::S32 | Type::S64)
    }

    /// Whether this is one whole number, signed or not.
    #[inline]
    pub fn is_integer(self) -> bool {
        self.is_signed() || matches!(self, Type::U8 | Type::U16 | Type::U32 | Type::U64)
    }

    /// Whether this is two numbers side by side.
    pub fn is_packed(self) -> bool {
        use Type::*;
        matches!(self, U16x2 | S16x2 | F16x2 | BF16x2 | E4M3x2 | E5M2x2)
    }

    /// The bits of a `u64` that a value takes.
    #[inline]
    pub fn mask(self) -> u64 {
        if self == Type::Pred { 1 } else { u64::MAX >> (64 - 8 * self.bytes()) }
    }

    /// A value's bits, extended by its sign if it has one and otherwise with zeros.
    #[inline]
    pub fn extend(self, bits: u64) -> u64 {
        let spare = self.mask().leading_zeros();
        if self.is_signed() { ((bits << spare) as i64 >> spare) as u64 } else { bits & self.mask() }
    }

    /// The unsigned type that holds `bytes` bytes, up to eight.
    pub fn unsigned(bytes: u32) -> Type {
        match bytes {
            0 | 1 => Type::U8,
            2 => Type::U16,
            3 | 4 => Type::U32,
            _ => Type::U64,
        }
    }
}
