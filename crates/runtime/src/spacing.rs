//! Keeps allocations far apart in the address space.
//!
//! An access is checked against the allocation that its pointer points into. Programs bias a
//! pointer by a first index, as in `part - first_row`, and such a pointer must not point into
//! another allocation. Nothing tells that apart from an overrun, so distance has to prevent it.

/// Returns the addresses to skip before a new allocation when `allocation_count` exist.
///
/// It shrinks from 64 GiB and differs each time, so no regular bias leads to another allocation.
pub fn get_spacing(allocation_count: usize) -> u64 {
    const SCALE: u64 = 1 << 40;
    /// More than the quarantine holds.
    const STEADY_COUNT: u64 = 1 << 15;
    let count = allocation_count as u64;
    (SCALE / (count + 17)).max(SCALE * 8 / count.max(STEADY_COUNT))
}
