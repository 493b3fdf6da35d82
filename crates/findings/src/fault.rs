//! Faults in device code, as either device reports them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Space {
    Generic,
    Global,
    Shared,
    Local,
    Constant,
    Param,
}

/// The lanes that an atomic operation or a fence is ordered with, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Group,
    Cluster,
    Device,
    System,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Position {
    /// Column zero is unknown.
    Source { file: String, line: u32, column: u32 },
    /// There is no line information: a line of the device code itself.
    Code { line: u32 },
    /// The same, for code that has no text.
    Machine { address: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Still mangled.
    pub function: String,
    pub position: Position,
    #[serde(skip)]
    pub offset: CodeOffset,
}

/// Where an instruction lies in its module's code. All compare as equal, since a mistake is one
/// mistake however many instructions its line has.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct CodeOffset(pub u32);

impl PartialEq for CodeOffset {
    fn eq(&self, _: &CodeOffset) -> bool {
        true
    }
}

impl PartialOrd for CodeOffset {
    fn partial_cmp(&self, other: &CodeOffset) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for CodeOffset {
    fn cmp(&self, _: &CodeOffset) -> std::cmp::Ordering {
        std::cmp::Ordering::Equal
    }
}

impl std::hash::Hash for CodeOffset {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}

/// A place in device code: its inlined and real callers, innermost first.
pub type Trace = Vec<Frame>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub group: [u32; 3],
    pub local: [u32; 3],
}

/// The runtime's name for an allocation, which is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AllocationId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ObjectKind {
    /// An allocation or a module's variable, which the runtime knows more about.
    Allocation(AllocationId),
    /// A shared, local, constant or parameter variable, by its mangled symbol or source name.
    Variable {
        space: Space,
        name: String,
    },
    DynamicShared,
    /// All of a function's local arrays, which the compiler merged.
    StackFrame {
        function: String,
    },
    /// A block from the device's own `malloc`.
    Heap {
        allocated: Option<Trace>,
        freed: Option<Trace>,
    },
}

/// A place relative to the object that a pointer came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub object: ObjectKind,
    pub size: u64,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryAccess {
    pub kind: AccessKind,
    pub bytes: u32,
    /// Generic only if the address lies in no space.
    pub space: Space,
    pub address: u64,
    /// None for a null or wild pointer.
    pub place: Option<Place>,
}

/// Where the two lanes of a race are, relative to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Distance {
    /// A lane and its own asynchronous copy.
    SameLane,
    SameWave,
    SameGroup,
    OtherGroup,
}

/// The synchronisation that a race lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Missing {
    /// Nothing orders the two accesses.
    Order,
    /// A flag was passed, but its writer did not release first.
    Release,
    /// A flag was passed, but its reader did not acquire afterwards.
    Acquire,
    /// An atomic operation or fence does not reach the other lane.
    WiderScope,
    /// An asynchronous copy was not waited for.
    CopyWait,
    /// An asynchronous matrix product was not waited for.
    ProductWait,
    /// A barrier lies between them, but does not cover this memory.
    FenceFlag,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Race {
    pub access: MemoryAccess,
    pub other_kind: AccessKind,
    pub other_trace: Trace,
    pub other_thread: Option<Thread>,
    pub distance: Distance,
    pub missing: Missing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Use {
    Branch,
    Address,
    /// A value computed from it is stored to global memory.
    Store,
    /// An atomic operation reads it, or takes it as an operand.
    Atomic,
    /// It is passed to `printf` or the like.
    Argument,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WaveMisuse {
    /// The lane is not named in its own mask.
    NotAMember,
    /// A shuffle uses the value of a lane that does not take part.
    AbsentSource { lane: u8 },
    /// Named lanes arrive with another mask or operation, or never.
    Mismatch { lanes: u64 },
    /// The API's own code found the mask wrong, and trapped. The mask is not known.
    Trapped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WaitsFor {
    Barrier {
        number: u32,
        arrived: u32,
        expected: u32,
    },
    Lanes {
        missing: u64,
    },
    /// It loops until memory changes.
    Memory {
        address: u64,
    },
    /// It was still running.
    Nothing,
}

/// Lanes that stand at one place when a launch is ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Waiter {
    pub trace: Trace,
    pub first: Thread,
    pub lanes: u64,
    pub waits_for: WaitsFor,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Problem {
    OutOfBounds {
        access: MemoryAccess,
        lands_in: Option<Place>,
    },
    Misaligned(MemoryAccess),
    UseAfterFree(MemoryAccess),
    /// A write to read-only memory, a read of write-only memory, or an access in the wrong space.
    AccessRights(MemoryAccess),
    /// The device's `free` of anything but a live block's start.
    InvalidFree {
        address: u64,
        place: Option<Place>,
    },
    /// A block from the device's `malloc`; the fault's trace is the allocation.
    Leak {
        bytes: u64,
    },
    Race(Box<Race>),
    /// The group ended, and never waited for this asynchronous copy.
    UnawaitedCopy,
    /// The result of this asynchronous matrix product is used before it is waited for.
    UnawaitedProduct {
        product: Trace,
    },
    /// A register is used before a wait for the load that writes it.
    UnawaitedLoad {
        load: Trace,
    },
    /// An access to the shared memory of a group that has ended, or is not in the cluster.
    AbsentGroup(MemoryAccess),
    /// `load` first read the never-written memory at `source`.
    Uninitialized {
        used_as: Use,
        load: Trace,
        source: Option<MemoryAccess>,
    },
    /// Other lanes wait at the barrier `other`, or ended without reaching one.
    DivergentBarrier {
        other: Option<Trace>,
    },
    /// Some lanes skip a call that is the whole group's, or pass it other arguments.
    DivergentCall,
    WaveSync {
        members: u64,
        misuse: WaveMisuse,
    },
    Deadlock(Vec<Waiter>),
    TimeLimit {
        seconds: u64,
        waiters: Vec<Waiter>,
    },
    Trap,
    Assertion {
        condition: String,
    },
    StackOverflow,
    /// A call through a pointer that is no function of the right type.
    BadCall {
        address: u64,
    },
    /// A call to a function of the host's broke `rule`, a sentence in the API's own terms.
    Refused {
        rule: String,
    },
}

impl Problem {
    /// For a race, returns the distance between its two lanes.
    pub fn get_race_distance(&self) -> Option<Distance> {
        if let Problem::Race(race) = self { Some(race.distance) } else { None }
    }
}

/// One mistake, however many lanes made it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub problem: Problem,
    pub trace: Trace,
    /// The lane that `problem` describes.
    pub thread: Thread,
    /// How often it happened, over all lanes.
    pub count: u64,
}
