//! The address map. Spaces do not overlap, so an address is the same in its own space and as a
//! generic one. Variables stand far apart, so that a stray pointer still names its owner.

use std::ops::Range;
use wavescope_ir::{FunctionId, LOCAL_APERTURE, SHARED_APERTURE, SHARED_OFFSET_MASK};

/// Generic addresses of local and parameter memory, of functions and of the device's own heap.
/// Hosts place no allocation here.
pub const RESERVED_ADDRESSES: Range<u64> = 0x0800_0000_0000..0x1000_0000_0000;

/// Memory in which a device library talks to its host. Accesses to it neither race nor order anything.
pub const SERVICE_ADDRESSES: Range<u64> = 0x1000_0000_0000..0x1001_0000_0000;

pub(crate) const FUNCTIONS: Range<u64> = 0x0800_0000_0000..0x0900_0000_0000;
pub(crate) const HEAP: Range<u64> = 0x0a00_0000_0000..0x0c00_0000_0000;
/// The start of the window that holds the arguments, and the locals of a kernel that keeps their
/// addresses in 32 bits. Offsets in it end below [`PEERS`], so that none is a shared address too.
pub(crate) const STACK_WINDOW: u64 = 0x0c00_0000_0000;
pub(crate) const ARGUMENTS: Range<u64> = STACK_WINDOW..STACK_WINDOW + (1 << 28);
pub(crate) const LOCAL: Range<u64> = ARGUMENTS.end..0x1000_0000_0000;
/// Programs keep these in 32-bit registers, signed ones too.
pub(crate) const SHARED: Range<u64> = 0x6000_0000..0x8000_0000;
/// In lockstep only: generic addresses of shared memory, and the strays around them.
pub(crate) const AROUND_SHARED_APERTURE: Range<u64> =
    SHARED_APERTURE - (1 << 32)..SHARED_APERTURE + (1 << 32);
const DYNAMIC_SHARED_START: u64 = 0x7000_0000;

/// A hardware thread's limit too.
pub(crate) const MAX_LOCAL_BYTES: u64 = 512 << 10;
/// Four times what any GPU has.
pub(crate) const MAX_SHARED_BYTES: u64 = 1 << 20;

/// Equal cells of a range of addresses, each with one variable starting in its middle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cells {
    start: u64,
    size: u64,
    end: u64,
}

impl Cells {
    pub const LOCAL: Cells =
        Cells { start: LOCAL.start, size: 4 * MAX_LOCAL_BYTES, end: LOCAL.end };
    /// The launch's own block comes first, then those of its arguments.
    pub const DYNAMIC_SHARED: Cells =
        Cells { start: DYNAMIC_SHARED_START, size: 2 << 20, end: SHARED.end };

    /// Divides `range` into at least `count` cells.
    fn divide(range: Range<u64>, count: usize) -> Cells {
        let size = (range.end - range.start) / count.next_power_of_two() as u64;
        Cells { start: range.start, size, end: range.end }
    }

    pub fn static_shared(variables: usize) -> Cells {
        Cells::divide(SHARED.start..DYNAMIC_SHARED_START, variables)
    }

    pub fn for_arguments(count: usize) -> Cells {
        Cells::divide(ARGUMENTS, count)
    }

    /// For locals within 32 bits of [`STACK_WINDOW`], of at most `largest` bytes each.
    pub fn in_stack_window(largest: u64) -> Cells {
        Cells { start: LOCAL.start, end: STACK_WINDOW + PEERS.start, ..Cells::in_aperture(largest) }
    }

    /// For code that keeps local addresses in 32 bits, with variables of at most this size.
    pub fn in_aperture(largest: u64) -> Cells {
        let size = 4 * largest.clamp(256, MAX_LOCAL_BYTES).next_power_of_two();
        Cells { start: LOCAL_APERTURE - size / 2, size, end: LOCAL_APERTURE + (1 << 31) }
    }

    pub fn count(self) -> u64 {
        (self.end - self.start) / self.size
    }

    pub fn capacity(self) -> u64 {
        self.size / 2
    }

    pub fn address(self, index: usize) -> u64 {
        self.start + index as u64 * self.size + self.size / 2
    }

    pub fn index(self, address: u64) -> Option<usize> {
        Some((address.checked_sub(self.start)? / self.size) as usize)
    }

    /// The distance between a cell and the one `count` further on.
    pub fn span(self, count: usize) -> u64 {
        count as u64 * self.size
    }
}

/// The address of the block that [`Launch::shared_arguments`](crate::Launch) has at `index`.
pub fn shared_argument_address(index: usize) -> u64 {
    Cells::DYNAMIC_SHARED.address(index + 1)
}

pub(crate) fn function_address(function: FunctionId) -> u64 {
    FUNCTIONS.start + 16 * (u64::from(function.0) + 1)
}

/// Shared memory of the other groups in a cluster: a rank, a variable's index and an offset.
const PEERS: Range<u64> = 0x4000_0000..0x6000_0000;
const RANK_SHIFT: u32 = 24;
const OFFSET_BITS: u32 = SHARED_OFFSET_MASK.count_ones();
/// Variables this far apart in their list are told apart by their offsets.
const PEER_CELLS: usize = 1 << (RANK_SHIFT - OFFSET_BITS);

pub(crate) fn peer_address(rank: u64, index: usize, offset: u64) -> u64 {
    let cell = (rank.min(31) << RANK_SHIFT) + (((index % PEER_CELLS) as u64) << OFFSET_BITS);
    PEERS.start + cell + offset
}

pub(crate) fn peer_rank(address: u64) -> Option<u64> {
    PEERS.contains(&address).then(|| (address - PEERS.start) >> RANK_SHIFT)
}

/// The indices of the variables that an address in another group can belong to.
pub(crate) fn peer_variables(address: u64, count: usize) -> impl Iterator<Item = usize> {
    ((address >> OFFSET_BITS) as usize % PEER_CELLS..count).step_by(PEER_CELLS)
}
