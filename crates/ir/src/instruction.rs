//! Instructions and their operands.

use crate::{
    Arith, Bulk, ClusterOp, FunctionId, Label, LocationId, Product, Queue, RegisterId, Scope,
    Space, Span, Type, UnsupportedInstruction, VariableId, WholeOp,
};
use smallvec::SmallVec;

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    /// A register wider than the operation's type gets the result extended as that type would be.
    pub outputs: SmallVec<[RegisterId; 4]>,
    /// A register wider than the operation's type gives its low bits.
    pub inputs: SmallVec<[Operand; 3]>,
    pub guard: Option<Guard>,
    pub location: Option<LocationId>,
    pub span: Span,
}

/// Only lanes whose predicate equals `when` run the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub predicate: RegisterId,
    pub when: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(RegisterId),
    /// The bits of a value of the type that the operation expects.
    Immediate(u64),
    /// A variable's address in its own space.
    Variable(VariableId),
    Function(FunctionId),
    /// Only ever the input of a move.
    Special(Special),
}

/// Enough for the scratch space of cooperative groups' tiles of several waves.
pub const RESERVED_SHARED_BYTES: u64 = 288;

/// Read-only registers. The `u8` is an axis: 0 for x, up to 2 for z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadId(u8),
    GroupSize(u8),
    GroupId(u8),
    GridSize(u8),
    ClusterId(u8),
    /// The size of the grid, in clusters.
    Clusters(u8),
    IdInCluster(u8),
    ClusterSize(u8),
    RankInCluster,
    GroupsInCluster,
    /// One if the launch asked for clusters.
    HasClusters,
    /// Added to global indices, in APIs that have such an offset.
    GridOffset(u8),
    Dimensions,
    LaneId,
    WaveId,
    WavesPerProcessor,
    ProcessorId,
    Processors,
    LaunchId,
    LanesEq,
    LanesLt,
    LanesLe,
    LanesGt,
    LanesGe,
    Clock,
    Nanoseconds,
    DynamicSharedSize,
    TotalSharedSize,
    /// That and what the driver reserves for each group.
    AggregateSharedSize,
    /// The shared address of [`RESERVED_SHARED_BYTES`] that the driver zeroes for each group.
    ReservedShared,
    /// A word that the driver sets for the launch.
    Environment(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ordering {
    Weak,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    Sequential,
}

impl Ordering {
    pub fn acquires(self) -> bool {
        matches!(self, Ordering::Acquire | Ordering::AcquireRelease | Ordering::Sequential)
    }

    pub fn releases(self) -> bool {
        matches!(self, Ordering::Release | Ordering::AcquireRelease | Ordering::Sequential)
    }
}

/// `count` values of type `ty` at the instruction's first input plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub space: Space,
    pub ty: Type,
    pub count: u8,
    pub offset: i64,
    pub ordering: Ordering,
    /// [`Scope::System`] for weak and volatile accesses.
    pub scope: Scope,
}

impl Access {
    /// The size of the access, which is also the alignment that it needs.
    #[inline]
    pub fn bytes(&self) -> u32 {
        self.ty.bytes() * u32::from(self.count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Add,
    /// Adds singles, and keeps subnormal ones even in global memory.
    AddWithSubnormals,
    Min,
    Max,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Exchange,
    /// Takes the expected value, then the new one.
    CompareExchange,
    /// Adds to a [`phase_word`], and starts its next phase if nothing is outstanding then.
    Arrive,
}

impl AtomicOp {
    /// Whether it can combine a copy with what is in memory, for values of this type.
    pub fn reduces(self, ty: Type) -> bool {
        use AtomicOp::*;
        match ty {
            Type::U32 | Type::S32 | Type::U64 | Type::S64 => {
                !matches!(self, Exchange | CompareExchange | Arrive)
            }
            Type::F16 | Type::BF16 => matches!(self, Add | Min | Max),
            Type::F32 | Type::F64 => self == Add,
            _ => false,
        }
    }
}

/// The lowest bit of each field of a barrier that lives in 64 bits of memory.
pub mod phase_word {
    /// Arrivals that the phase still needs.
    pub const PENDING: u32 = 0;
    /// Arrivals that each new phase needs.
    pub const EXPECTED: u32 = 21;
    /// One bit: the version of the layout that the barrier was initialised with.
    pub const LAYOUT: u32 = 41;
    /// One bit, which flips with each phase.
    pub const PARITY: u32 = 42;
    /// Bytes of asynchronous transfers that the phase still needs.
    pub const TRANSFERS: u32 = 43;
    /// The largest count.
    pub const COUNT_MASK: u64 = (1 << EXPECTED) - 1;
    /// The bits of [`EXPECTED`], after shifting them down.
    pub const EXPECTED_MASK: u64 = (1 << (LAYOUT - EXPECTED)) - 1;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierKind {
    Sync,
    /// Counts towards the barrier without waiting.
    Arrive,
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShuffleMode {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VoteMode {
    All,
    Any,
    Uniform,
    Ballot,
}

/// Operations for which the lanes named by the first input, the member mask, wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaveOp {
    /// Also orders the members' memory accesses.
    Sync,
    /// `value [, in_range] = members, value, lane, bounds`
    Shuffle(ShuffleMode),
    /// `result = members, predicate`
    Vote(VoteMode),
    /// `lanes = members, value`
    MatchAny(Type),
    /// `lanes [, all_equal] = members, value`
    MatchAll(Type),
    /// `result = members, value`
    Reduce(AtomicOp, Type),
}

/// A copy from global to shared memory that completes at a later [`Op::AsyncWait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AsyncCopy {
    pub bytes: u32,
    pub to_offset: i64,
    pub from_offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    /// Variables in [`Space::Param`], matching the callee's parameters and results.
    pub arguments: Vec<VariableId>,
    pub results: Vec<VariableId>,
}

/// What an instruction does. Each variant lists its operands as `outputs = inputs`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Arith(Arith),
    /// `whole = parts...`, lowest first, each of this type.
    Pack(Type),
    /// `parts... = whole`, lowest first, each of this type.
    Unpack(Type),
    /// `generic = address` in this space.
    ToGeneric(Space),
    /// `address = generic`
    FromGeneric(Space),
    /// `predicate = generic`
    IsInSpace(Space),
    /// `values... = address`
    Load(Access),
    /// `= address, values...`
    Store(Access),
    /// `[old values...] = address, operands...`
    Atomic(AtomicOp, Access),
    Fence(Ordering, Scope),
    /// `[result] = barrier, lanes [, predicate]`. Zero lanes means the whole group. Lanes must
    /// all reach an `aligned` barrier at one instruction.
    Barrier {
        kind: BarrierKind,
        aligned: bool,
    },
    Wave(WaveOp),
    Whole(WholeOp),
    /// A register is used while the load whose span starts here may not have written it yet.
    EarlyUse(u32),
    /// `lanes =`
    ActiveMask,
    /// `= to, from, bytes_read`; the rest is filled with zeros.
    AsyncCopy(AsyncCopy),
    /// Closes the lane's current batch.
    AsyncCommit(Queue),
    /// Waits until at most this many committed batches are pending.
    AsyncWait(Queue, u32),
    /// `= barrier`, at this offset: the lane's copies so far are complete once that barrier's phase is.
    AsyncTie(i64),
    Bulk(Box<Bulk>),
    /// `= map, value`: the access is to the start of a tensor map, and writes the field at this offset.
    EditTensorMap(Access, u8),
    /// `= to, from`, at these offsets: the wave copies a tensor map from shared to global memory.
    CopyTensorMap([i64; 2]),
    /// `result... = a..., b..., [selectors], addend..., keeps_addend`, by all lanes of a wave.
    Product(Box<Product>),
    Cluster(ClusterOp),
    Branch(Label),
    /// `= index`
    BranchTable(Vec<Label>),
    /// `= callee`, a function or a register.
    Call(Box<Call>),
    Return,
    /// Ends the lane, from any function.
    Exit,
    Trap,
    /// `= nanoseconds`
    Sleep,
    /// A hint with no effect on results, such as a prefetch.
    Nop,
    /// Valid code that the IR cannot express. It lists the registers that it may
    /// write as outputs, and the others as inputs. Running it is an error.
    Unsupported(UnsupportedInstruction),
}

impl Op {
    #[inline]
    pub fn access(&self) -> Option<&Access> {
        match self {
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => Some(access),
            _ => None,
        }
    }
}

impl Operand {
    pub fn register(self) -> Option<RegisterId> {
        match self {
            Operand::Register(register) => Some(register),
            _ => None,
        }
    }
}

impl Instruction {
    /// The registers that it reads, its guard included.
    pub fn reads(&self) -> impl Iterator<Item = RegisterId> + '_ {
        let inputs = self.inputs.iter().filter_map(|input| input.register());
        inputs.chain(self.guard.map(|guard| guard.predicate))
    }

    /// Returns the function that it calls by name. None for an indirect call, and for any other operation.
    pub fn get_direct_callee(&self) -> Option<FunctionId> {
        match (&self.op, self.inputs.first()) {
            (Op::Call(_), Some(&Operand::Function(callee))) => Some(callee),
            _ => None,
        }
    }
}
