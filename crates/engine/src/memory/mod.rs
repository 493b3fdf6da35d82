//! Memory accesses that need more than a bounds check.
//!
//! The `memory` check judges an access against the object that its root pointer lies in. It can
//! miss a stray access only if the root is unknown and the address lands in another object.

mod access;
mod atomics;
mod compare_exchange;
mod copies;
mod events;
mod footprints;
mod heap;
mod image;
mod object;
mod phases;
mod racing;
mod retarget;
mod store_log;
mod tallies;
mod written;

pub(crate) use access::interleaved;
pub(crate) use copies::PendingCopies;
pub(crate) use events::Events;
pub(crate) use footprints::Footprints;
pub use heap::Heap;
pub use image::{HeapImage, shape};
pub(crate) use object::{Bank, Object, Objects};
pub(crate) use phases::InFlight;
pub(crate) use racing::FirstTouches;
pub(crate) use retarget::Aim;
pub(crate) use tallies::Tallies;
pub(crate) use written::Causes;

/// Reasons to leave the fast path. One counts if both a window and its core have the bit.
pub(crate) mod watch {
    pub const ALWAYS: u32 = 1;
    /// It may race.
    pub const RACE: u32 = 1 << 1;
    /// It may race, but only if the group's lanes leave different barriers together.
    pub const RACE_OUT_OF_PHASE: u32 = 1 << 2;
    pub const FOOTPRINT: u32 = 1 << 3;
    /// Its buffer has bytes that were never written.
    pub const UNWRITTEN: u32 = 1 << 4;
    /// The wave has undefined values, or lanes that wait for others.
    pub const CAREFUL: u32 = 1 << 5;
    /// An asynchronous access to shared memory is under way.
    pub const COPYING: u32 = 1 << 6;

    /// It is in the kernel's own frame, where lanes alternate.
    pub const LOCAL: u32 = 1 << 7;

    const FIRST_SHARED: u32 = 8;
    /// How many shared objects have a bit to themselves. The rest share the last one.
    pub const SHARED_OBJECTS: usize = 23;
    pub const ANY_UNWRITTEN_SHARED: u32 = u32::MAX << FIRST_SHARED;

    /// The shared object has bytes that this group has not written.
    pub fn unwritten_shared(index: usize) -> u32 {
        1 << (FIRST_SHARED + index.min(SHARED_OBJECTS) as u32)
    }
}
