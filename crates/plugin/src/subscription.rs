//! What a plug-in asks to hear of.

use std::ops::{BitAnd, BitOr};

/// A set of kinds of event. Kernels get code only for those that some plug-in asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Events(pub u32);

impl Events {
    /// The empty set.
    pub const NONE: Events = Events(0);
    /// Modules are loaded and unloaded.
    pub const MODULES: Events = Events(1);
    /// Memory is allocated and freed.
    pub const ALLOCATIONS: Events = Events(1 << 1);
    /// Copies and fills begin and end.
    pub const COPIES: Events = Events(1 << 2);
    /// Launches begin and end.
    pub const LAUNCHES: Events = Events(1 << 3);
    /// The program calls the GPU's API.
    pub const API_CALLS: Events = Events(1 << 4);
    /// A check finds a fault in a kernel.
    pub const FINDINGS: Events = Events(1 << 5);
    /// A group's waves enter and exit the kernel.
    pub const GROUPS: Events = Events(1 << 6);
    /// Lanes call a function that the compiler did not inline, or return from one.
    pub const CALLS: Events = Events(1 << 7);
    /// Lanes access global, shared or constant memory.
    pub const ACCESSES: Events = Events(1 << 8);
    /// Lanes arrive at a barrier of their group.
    pub const BARRIERS: Events = Events(1 << 9);
    /// How many lanes ran each instruction and went each way. The device adds them up, which
    /// costs far less than events.
    pub const COUNTS: Events = Events(1 << 10);
    /// [`Events::COUNTS`], and also waves, divergence, sectors and bank conflicts.
    pub const COSTS: Events = Events(1 << 11);
    /// All that arrive in [batches](crate::Batch).
    pub const WAVES: Events =
        Events(Self::GROUPS.0 | Self::CALLS.0 | Self::ACCESSES.0 | Self::BARRIERS.0);

    /// Whether the sets share a kind.
    #[inline]
    pub const fn any(self, of: Events) -> bool {
        self.0 & of.0 != 0
    }
}

impl BitOr for Events {
    type Output = Events;

    fn bitor(self, other: Events) -> Events {
        Events(self.0 | other.0)
    }
}

impl BitAnd for Events {
    type Output = Events;

    fn bitand(self, other: Events) -> Events {
        Events(self.0 & other.0)
    }
}

/// It holds for the life of the process. [`Events`] converts into one for all groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Subscription {
    /// The kinds of event.
    pub events: Events,
    /// Waves come only from groups with a [number](crate::Wave::group) from this on.
    pub first_group: u64,
    /// The last such group.
    pub last_group: u64,
}

impl Subscription {
    /// Whether it covers this group's waves.
    #[inline]
    pub fn has_group(&self, group: u64) -> bool {
        (self.first_group..=self.last_group).contains(&group)
    }
}

impl From<Events> for Subscription {
    fn from(events: Events) -> Subscription {
        Subscription { events, first_group: 0, last_group: u64::MAX }
    }
}
