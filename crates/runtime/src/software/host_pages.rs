//! Host memory that the device shares: pinned and managed allocations.

#![allow(unsafe_code)]

use crate::spacing::get_spacing;
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wavescope_engine::Buffer;

/// Untouched bytes on each side. They stay mapped, so that neighbouring allocations merge into one
/// mapping, of which a process may have only some 65,000.
pub const MARGIN: u64 = 256 << 10;
const HUGE_PAGE: u64 = 2 << 20;
const FLAGS: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
/// Only this many allocations are mapped far apart, since those do not merge.
const MAX_SPACED_MAPPINGS: usize = 2048;

static MAPPING_COUNT: AtomicUsize = AtomicUsize::new(0);
static LAST_START: AtomicUsize = AtomicUsize::new(0);

/// A range of the host's address space, which is given up on drop.
pub struct Pages {
    start: usize,
    length: usize,
}

/// Takes the memory away when its buffer goes, but keeps the addresses reserved.
struct Contents(Arc<Pages>);

impl Pages {
    /// The pages, the allocation's address in them, and its bytes.
    pub fn map(size: u64) -> Option<(Arc<Pages>, u64, Buffer)> {
        let length = usize::try_from(size.checked_add(2 * MARGIN)?).ok()?;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let count = MAPPING_COUNT.fetch_add(1, Relaxed);
        let distance = get_spacing(count) as usize + length;
        let hint =
            LAST_START.load(Relaxed).checked_sub(distance).filter(|_| count < MAX_SPACED_MAPPINGS);
        // SAFETY: a new anonymous mapping disturbs nothing, since its address is only a hint.
        let start = unsafe { libc::mmap(hint.unwrap_or(0) as _, length, protection, FLAGS, -1, 0) };
        if start == MAP_FAILED {
            return None;
        }
        LAST_START.store(start as usize, Relaxed);
        if size < HUGE_PAGE {
            // SAFETY: the range is ours. A huge page would make the margins take real memory.
            unsafe { libc::madvise(start, length, libc::MADV_NOHUGEPAGE) };
        }
        let pages = Arc::new(Pages { start: start as usize, length });
        let base = start as u64 + MARGIN;
        // SAFETY: the bytes stay mapped until `Contents` is dropped.
        let buffer = unsafe { Buffer::host(base as _, size, Box::new(Contents(pages.clone()))) };
        Some((pages, base, buffer))
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        let Pages { start, length } = *self.0;
        // SAFETY: the range is ours, and no buffer refers to it any more.
        unsafe { libc::mmap(start as _, length, libc::PROT_NONE, FLAGS | MAP_FIXED, -1, 0) };
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and no buffer refers to it any more.
        unsafe { libc::munmap(self.start as _, self.length) };
    }
}
