//! What the host program did: its calls, its allocations, and mistakes in them.

use crate::{AccessKind, AllocationId, ApiMisuse, MemoryAccess, Trace};
use serde::{Deserialize, Serialize};

/// Whose words a report uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Dialect {
    Cuda,
    Hip,
    OpenCl,
    Bpf,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostFrame {
    /// The absolute path of an executable or shared library.
    pub module: String,
    /// A return address, less the module's load bias (`dlpi_addr`).
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ScriptFrame {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// The test that was under way.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Test {
    pub name: String,
    /// Findings of these kinds are what it is meant to cause.
    pub expected: Vec<crate::Kind>,
}

/// One call of a host API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Call {
    /// As the user wrote it, such as `cudaMemcpy`.
    pub function: String,
    /// Innermost first. Reports skip our own frames, the vendor runtime's and launch stubs.
    pub stack: Vec<HostFrame>,
    /// The thread's Python frames, innermost first.
    #[serde(default)]
    pub script: Vec<ScriptFrame>,
    #[serde(default)]
    pub test: Option<Test>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AllocationKind {
    Device,
    Pinned,
    Managed,
    /// A module's global or constant variable, by its mangled symbol.
    Variable(String),
    /// Memory that no call made, such as a packet, in the API's own terms.
    Given {
        title: String,
        /// What to do about an access outside it.
        help: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub id: AllocationId,
    pub kind: AllocationKind,
    pub base: u64,
    pub size: u64,
    /// None for a variable.
    pub allocated: Option<Call>,
    pub freed: Option<Call>,
}

/// The bytes that a copy, fill or the like asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub kind: AccessKind,
    pub address: u64,
    pub bytes: u64,
    /// The allocation that `address` belongs to. None for a null or wild pointer.
    pub allocation: Option<Allocation>,
}

/// One side of a conflict between operations that no stream or event orders.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Side {
    pub kind: AccessKind,
    /// The launch, copy or fill.
    pub call: Call,
    /// For a launch: the mangled kernel, and the place in it (empty if unknown).
    pub kernel: Option<(String, Trace)>,
    /// Streams are numbered as they are created. Zero is the default stream.
    pub stream: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostProblem {
    /// `allocation` holds `address`. It is freed already, or `address` is not its start, or else
    /// it takes another function to free it.
    InvalidFree {
        address: u64,
        allocation: Option<Allocation>,
    },
    Leak(Allocation),
    OutOfBounds {
        transfer: Transfer,
    },
    /// `user` is set if the use and the free are merely unordered, whichever ran first.
    UseAfterFree {
        transfer: Transfer,
        user: Option<Side>,
    },
    AccessRights(Transfer),
    /// `sides` are in the order in which they were submitted.
    Race {
        sides: [Side; 2],
        allocation: Allocation,
        offset: u64,
    },
    /// The transfer's address is that of the first never-written byte.
    UninitializedCopy(Transfer),
    Api(ApiMisuse),
    /// The call broke `rule`, a clause in the API's own terms, and returned `error`.
    Refused {
        error: String,
        rule: String,
    },
    /// The call was given the handle of a buffer that is released.
    Released(Allocation),
    /// The fault's call mapped the byte at `offset`, and `user` was enqueued before the unmapping.
    UsedWhileMapped {
        user: Side,
        allocation: Allocation,
        offset: u64,
        for_writing: bool,
    },
}

impl crate::Problem {
    /// The access that went wrong, or that read the never-written memory.
    pub fn access(&self) -> Option<&MemoryAccess> {
        match self {
            Self::OutOfBounds { access, .. }
            | Self::Misaligned(access)
            | Self::UseAfterFree(access)
            | Self::AccessRights(access) => Some(access),
            Self::Race(race) => Some(&race.access),
            Self::Uninitialized { source, .. } => source.as_ref(),
            _ => None,
        }
    }

    /// The allocations that a report of this problem describes.
    pub fn allocations(&self) -> impl Iterator<Item = AllocationId> {
        let second = match self {
            Self::OutOfBounds { lands_in: place, .. } | Self::InvalidFree { place, .. } => {
                place.as_ref()
            }
            _ => None,
        };
        let first = self.access().and_then(|access| access.place.as_ref());
        first.into_iter().chain(second).filter_map(|place| match place.object {
            crate::ObjectKind::Allocation(id) => Some(id),
            _ => None,
        })
    }

    /// The second place in device code that makes up the mistake, if it takes two.
    pub fn other_trace(&self) -> Option<&Trace> {
        match self {
            Self::Race(race) => Some(&race.other_trace),
            Self::Uninitialized { load, .. } => Some(load),
            Self::DivergentBarrier { other } => other.as_ref(),
            _ => None,
        }
    }
}
