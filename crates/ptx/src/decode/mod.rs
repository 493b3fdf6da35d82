//! Decodes a mnemonic with its modifiers into the form that its instructions take.

mod arith;
mod bulk;
mod cluster;
mod convert;
mod matrix;
mod memory;
mod modifiers;
mod phased;
mod sync;
mod texture;
mod video;

pub use bulk::MapField;
pub use cluster::LaunchControl;
pub use matrix::Matrix;
pub use modifiers::type_named;
pub use phased::Phased;
pub use texture::{Geometry, Sample, Surface};
pub use video::{Video, VideoOp};

use modifiers::Modifiers;
use wavescope_ir::{Access, Arith, ArithOp, AtomicOp, BarrierKind, Bulk, Op, Queue, Type, WaveOp};

/// A comparison, and the operation that then combines it with a third operand.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub compare: Arith,
    pub combine: Option<ArithOp>,
}

/// An addition or subtraction that is part of a longer one.
#[derive(Clone, Copy, Debug)]
pub struct Carrying {
    pub ty: Type,
    /// Gives the first addend, from two operands.
    pub product: Option<Arith>,
    pub subtract: bool,
    pub carry_in: bool,
    pub carry_out: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Stack {
    Allocate,
    Save,
    Restore,
}

#[derive(Clone, Debug)]
pub enum Form {
    Arith(Arith),
    /// The first operation's result is the second one's first input.
    Chain(Arith, Arith),
    /// A sine or cosine whose operand counts whole turns.
    InTurns(Arith),
    LaunchControl(LaunchControl),
    /// `wide` values have 128 bits.
    Move {
        ty: Type,
        count: u8,
        wide: bool,
    },
    SetPredicate(Condition),
    /// Gives `truth` or zero, in each half if the inputs are packed.
    Set {
        condition: Condition,
        ty: Type,
        truth: u64,
    },
    /// `slct`: selects by how a third operand compares with zero.
    SelectBySign {
        compare: Arith,
        ty: Type,
    },
    /// `lop3` that also combines a predicate with whether its result is not zero.
    TruthTableAnd(ArithOp),
    /// `cnot`
    IsZero(Type),
    Carrying(Carrying),
    /// `prmt` with a mode: four 16-bit selectors, of which the third operand picks one.
    PermuteByTable(u64),
    /// `cvt.pack`: clamps two values to fields of this many bits.
    PackClamped {
        bits: u32,
        signed: bool,
    },
    Video(Video),
    Matrix(Matrix),
    Sample(Sample),
    Surface(Surface),
    /// One with a `cache_policy` has an extra operand, which changes no result.
    Load {
        access: Access,
        cache_policy: bool,
    },
    Store {
        access: Access,
        cache_policy: bool,
    },
    Atomic {
        op: AtomicOp,
        access: Access,
        cache_policy: bool,
        returns: bool,
    },
    AsyncCopy {
        cache_policy: bool,
    },
    Bulk {
        bulk: Bulk,
        cache_policy: bool,
    },
    EditTensorMap(MapField),
    Stack(Stack, Type),
    CopyTensorMap,
    /// `st.async`, or `red.async` with this operation.
    CountedStore(Option<AtomicOp>, Access),
    /// With the type of the address.
    MapAddress(Type),
    RankOf(Type),
    AsyncWait(Queue),
    AsyncWaitAll,
    Phased(Phased, Access),
    /// An operation from an address to a value of this type.
    OnAddress(Op, Type),
    Barrier {
        kind: BarrierKind,
        aligned: bool,
    },
    /// Without `members`, the active lanes take part.
    Wave {
        op: WaveOp,
        members: bool,
    },
    ActiveMask,
    Elect,
    Branch,
    BranchTable,
    Call,
    Return,
    Sleep,
    /// An operation with no operands.
    Bare(Op),
    /// A hint, whose operands do not matter.
    Hint,
    CachePolicy,
}

/// None if the IR cannot express the instruction, or has never heard of one of its modifiers.
pub fn decode(mnemonic: &str) -> Option<Form> {
    let (name, modifiers) = Modifiers::split(mnemonic)?;
    let families = [
        arith::decode,
        convert::decode,
        cluster::decode,
        bulk::decode,
        memory::decode,
        phased::decode,
        sync::decode,
        video::decode,
        matrix::decode,
        texture::decode,
    ];
    families.iter().find_map(|family| {
        let mut modifiers = modifiers.clone();
        family(name, &mut modifiers).filter(|_| modifiers.is_empty())
    })
}
