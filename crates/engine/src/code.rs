//! A kernel as the engine runs it: inlined, optimised, and with registers given slots.

pub(crate) use crate::intrinsic::Intrinsic;
use crate::lanes::{Accessors, Code};
pub(crate) use crate::layout::{Layout, Resident};
use crate::site::{SiteId, Sites};
use crate::source_map::SourceMap;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_analysis::ownership::Ownership;
use wavescope_findings::AccessKind;
use wavescope_ir::{
    Access, Arith, AtomicOp, BarrierKind, Ordering, Queue, Scope, Space, Special, Type, WaveOp,
    WholeOp,
};

pub(crate) const LANES: usize = 32;

/// An index into [`Kernel::steps`].
pub(crate) type Pc = u32;

/// How a slot holds its lanes. Values of under 32 bits leave the rest of a narrow lane unspecified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Width {
    /// A bit for each lane.
    Pred,
    #[default]
    Narrow,
    Wide,
}

impl Width {
    pub fn of(ty: Type) -> Width {
        match ty.bytes() {
            _ if ty == Type::Pred => Width::Pred,
            8 => Width::Wide,
            _ => Width::Narrow,
        }
    }

    pub fn slot_bytes(self) -> u32 {
        match self {
            Width::Pred => 4,
            Width::Narrow => 4 * LANES as u32,
            Width::Wide => 8 * LANES as u32,
        }
    }
}

/// A place in a wave's registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub offset: u32,
    pub width: Width,
}

/// A call that is not inlined.
#[derive(Clone, Debug)]
pub(crate) struct CallSite {
    /// Indices into [`Layout::locals`].
    pub arguments: Vec<usize>,
    pub results: Vec<usize>,
    /// The caller's live slots, which the callee reuses.
    pub saved: Vec<Slot>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BarrierStep {
    pub kind: BarrierKind,
    pub aligned: bool,
    /// Whether its number is a constant, on which all waves agree.
    pub is_fixed: bool,
    /// Its bit in [`Action::Bypass`], if it has one.
    pub bit: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Arith(Arith),
    Pack(Type),
    Unpack(Type),
    Special(Special),
    Argument {
        offset: u64,
        ty: Type,
    },
    IsInSpace(Space),
    /// An index into [`Kernel::accesses`].
    Memory(u32),
    Fence(Ordering, Scope),
    Barrier(BarrierStep),
    /// The lanes have gone round the barriers with these bits, into code that follows them too.
    Bypass(u64),
    /// The same, if the predicate is `when` in any lane.
    BypassIf {
        when: bool,
        bypassed: u64,
    },
    Wave(WaveOp),
    Whole(WholeOp),
    ActiveMask,
    AsyncCommit(Queue),
    AsyncWait(Queue, u32),
    Jump(Pc),
    Branch {
        when: bool,
        taken: Pc,
        otherwise: Pc,
    },
    /// Lanes that end here go round the `bypassed` barriers.
    ExitIf {
        when: bool,
        otherwise: Pc,
        bypassed: u64,
    },
    BranchTable(Vec<Pc>),
    /// Comes just before a [`Action::Poll`], for lanes that enter its loop.
    EnterPoll,
    /// Starts a round of a loop that may be waiting for memory. The inputs steer that loop.
    Poll {
        reads_flag: bool,
    },
    Call(Box<CallSite>),
    Return,
    Exit,
    Trap,
    /// An instruction of the source starts here. Only kernels for stepping have these.
    Mark,
    Intrinsic(Intrinsic),
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub action: Action,
    pub outputs: SmallVec<[Slot; 2]>,
    pub inputs: SmallVec<[Slot; 3]>,
    /// The slots whose values nothing reads after it.
    pub spent: SmallVec<[Slot; 2]>,
    pub site: SiteId,
}

/// Where a memory instruction finds its addresses, before [`Access::offset`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Addressing {
    Wide(Slot),
    /// `base + index * scale`, where the base is the same for the whole launch. The sum wraps at
    /// the base's width.
    Indexed {
        base: Slot,
        index: Slot,
        signed: bool,
        scale: u32,
    },
}

impl Addressing {
    /// The slot that differs from lane to lane, and the width that handlers read it in.
    pub fn varying(self) -> (Slot, Width) {
        match self {
            Addressing::Wide(address) => (address, Width::Wide),
            Addressing::Indexed { index, .. } => (index, Width::Narrow),
        }
    }
}

/// Where a memory instruction finds the pointer that its addresses came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Root {
    Unknown,
    Address(u64),
    /// At this offset in the launch's arguments.
    Argument(u64),
    Slot(Slot),
}

#[derive(Clone)]
pub(crate) struct MemoryStep {
    pub access: Access,
    pub kind: AccessKind,
    pub atomic: Option<AtomicOp>,
    pub addressing: Addressing,
    pub root: Root,
    /// What a load or atomic operation writes.
    pub results: SmallVec<[Slot; 4]>,
    /// What a store or atomic operation takes.
    pub operands: SmallVec<[Slot; 4]>,
    /// It works on the aligned word around a smaller value, which may end its object.
    pub widened: bool,
    /// In global memory it needs no alignment.
    pub unaligned: bool,
    /// Set for an access to shared memory that is complete only once it is waited for.
    pub asynchronous: Option<Queue>,
    /// A bit for each value that is stored, or loaded and then read.
    pub used: u8,
    /// Whether a predicate depends on what it reads.
    pub tested: bool,
    /// A load that a store to the same place follows at once. The race check sees both in that store.
    pub overwritten: bool,
    /// An index into [`Kernel::classes`].
    pub class: u32,
    pub phases: u64,
    /// Its name in [`Kernel::ownership`], unless it is a callee's.
    pub address: Option<u32>,
    pub accessors: Accessors,
    /// For a compare-and-swap: the step as the race check sees it where it changes nothing.
    pub as_read: Option<Box<MemoryStep>>,
    pub site: SiteId,
}

impl MemoryStep {
    /// Whether it is an atomic or volatile access of several elements that other cores can observe.
    #[inline]
    pub fn is_strong_vector(&self) -> bool {
        let Access { count, ordering, space, .. } = self.access;
        count > 1
            && ordering != wavescope_ir::Ordering::Weak
            && space != wavescope_ir::Space::Shared
    }

    /// Whether it is a vector load with values that nothing reads. Those do not race.
    pub fn has_unused(&self) -> bool {
        self.used != u8::MAX >> (8 - self.access.count)
    }

    /// The bytes after the last value that is read. Compilers widen loads past their object's end.
    pub fn unused_tail(&self) -> u64 {
        let needed = u8::BITS - self.used.leading_zeros();
        (self.access.bytes() - needed * self.access.ty.bytes()).into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strength {
    Plain,
    /// A volatile read whose value is used as data, not as a flag.
    VolatileData,
    Volatile,
    Atomic(Scope),
}

/// Memory instructions that the race check does not tell apart: one kind on one source line.
#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub kind: AccessKind,
    pub strength: Strength,
    /// For stores: the class of the loads that they stand for too.
    pub reads: Option<u32>,
    /// What can run before and after it, as [`crate::race::surroundings`] bits.
    pub before: u64,
    pub after: u64,
    pub asynchronous: Option<Queue>,
    pub site: SiteId,
}

/// How a kernel's lanes can order themselves, from the cheapest to check to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Synchrony {
    /// Whole-group barriers, and lanes within a wave.
    Barriers,
    /// Also fences, flags and partial barriers within a group.
    Group,
    /// Also between groups.
    Grid,
}

/// A function that is really called.
#[derive(Clone, Debug)]
pub(crate) struct Routine {
    pub entry: Pc,
    /// Indices into [`Layout::locals`].
    pub parameters: Vec<usize>,
    pub results: Vec<usize>,
}

/// A kernel that is ready to launch.
pub struct Kernel {
    pub(crate) steps: Vec<Step>,
    pub(crate) code: Code,
    /// Computes, once for each wave's registers, what no group changes.
    pub(crate) prologue: Pc,
    pub(crate) entry: Pc,
    pub(crate) constants: Vec<(Slot, u64)>,
    pub(crate) register_bytes: u32,
    pub(crate) accesses: Vec<MemoryStep>,
    pub(crate) classes: Vec<Class>,
    pub(crate) ownership: Ownership,
    pub(crate) synchrony: Synchrony,
    /// Whether calls, or lanes that meet from different code, keep an access from seeing the
    /// fences around it.
    pub(crate) hides_fences: bool,
    /// Whether a lane can wait for memory to change.
    pub(crate) polls: bool,
    /// Whether it has asynchronous accesses or those of other groups, which outlast phases.
    pub(crate) copies: bool,
    /// Whether its groups can reach each other's shared memory.
    pub(crate) has_clusters: bool,
    /// As [`Module::lockstep`](wavescope_ir::Module::lockstep).
    pub(crate) lockstep: Option<u32>,
    pub(crate) fills_waves: bool,
    /// By address.
    pub(crate) routines: FxHashMap<u64, Routine>,
    pub(crate) layout: Layout,
    pub(crate) sites: Sites,
    pub(crate) probes: crate::probing::Probes,
    /// Only kernels for stepping have one.
    pub(crate) source_map: Option<SourceMap>,
}

impl Kernel {
    pub(crate) fn is_scalar(&self) -> bool {
        self.sites.module.scalar
    }

    /// Bytes of shared memory that its variables take.
    pub fn static_shared(&self) -> u64 {
        self.layout.shared_bytes + self.layout.before_dynamic
            - (self.layout.reserved_shared.end - self.layout.reserved_shared.start)
    }

    /// Bytes of local memory that each lane's variables take.
    pub fn static_local(&self) -> u64 {
        self.layout.kernel_frame
    }
}

/// The numbers of the lanes in a mask, lowest first.
pub(crate) fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lanes of `mask` that pass `test`.
pub(crate) fn lanes_where(mask: u32, mut test: impl FnMut(usize) -> bool) -> u32 {
    lanes_of(mask).fold(0, |passed, lane| passed | u32::from(test(lane)) << lane)
}

pub(crate) fn first_lane(mask: u32) -> usize {
    mask.trailing_zeros() as usize % LANES
}
