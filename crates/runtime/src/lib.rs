//! What every checked API is built on: a [`tracker`] of what the host does, on either device, and
//! the [`software`] device. It knows no vendor.

mod area;
pub mod cache;
pub mod call;
pub mod plugins;
pub mod process;
pub mod recording;
pub mod software;
pub mod spacing;
pub mod tracker;

pub use area::Area;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_findings::AllocationId;

/// A name that no allocation of this process has had.
pub fn new_allocation_id() -> AllocationId {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    AllocationId(NEXT.fetch_add(1, Relaxed))
}
