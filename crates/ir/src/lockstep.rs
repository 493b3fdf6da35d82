//! What machine code needs whose waves run in lockstep.
//!
//! Such code knows its memory's real layout. Its group has one block of shared memory, which starts
//! with [`Function::shared_bytes`](crate::Function::shared_bytes) and is the module's external
//! shared variable. Each function has at most one local variable, its frame, whose
//! [`parts`](crate::Variable::parts) are objects of their own. Accesses need no alignment.

use crate::Type;

/// The generic address of the start of shared memory. Its low half is zero.
pub const SHARED_APERTURE: u64 = 0x08f0_0000_0000;
/// The generic address of the kernel's frame. Its low half is zero, and all frames share its high half.
pub const LOCAL_APERTURE: u64 = 0x0c03_0000_0000;

/// Operations on the lanes of a wave, however many it has. Those that are not there contribute zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WholeOp {
    /// `lanes = predicate`, in 64 bits.
    Ballot,
    /// `word = source_lane, word`
    Gather,
    /// `word = target_lane, word`. The highest lane wins, and a target past the wave is none.
    Scatter,
    /// `sums... = factors..., addends...`
    Multiply(Box<DotProducts>),
}

/// One lane's value of one of an instruction's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Held {
    pub input: u8,
    pub lane: u8,
}

/// A matrix product in any layout.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DotProducts {
    /// Of all values: `F32`, `F64` or `S32`.
    pub ty: Type,
    /// How many products go into each sum.
    pub depth: usize,
    /// The elements of both factors, in lines of `depth`.
    pub lines: Vec<Held>,
    /// The two lines for each lane of each output.
    pub pairs: Vec<[u16; 2]>,
}
