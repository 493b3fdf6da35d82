//! The values that a group's lanes have seen in flags and counters.
//!
//! A lane that reads an atomic write comes after that write, fence or no fence. So the block that
//! draws the last ticket may reset the counter with a plain store.

use super::{Stamp, View};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

struct Observation {
    stamp: Stamp,
    lanes: u32,
    value: u64,
}

/// By address, the latest of each wave.
#[derive(Default)]
pub(crate) struct Observations(FxHashMap<u64, SmallVec<[Observation; 1]>>);

impl Observations {
    #[inline]
    pub fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0.clear();
        }
    }

    /// `value` is what the lanes' access left there.
    pub fn note(&mut self, address: u64, value: u64, lanes: u32, view: &View<'_>) {
        let (known, stamp) = (self.0.entry(address).or_default(), view.stamp());
        known.retain(|it| {
            it.value == value && (it.stamp.wave != stamp.wave || it.lanes & !lanes != 0)
        });
        known.push(Observation { stamp, lanes, value });
    }

    /// Whether the lane comes after an access that saw `value` there.
    pub fn has_seen(
        &self,
        address: u64,
        value: impl Fn() -> u64,
        lane: usize,
        view: &View<'_>,
    ) -> bool {
        self.0.get(&address).into_iter().flatten().any(|it| {
            it.value == value()
                && view.unknown_to_lane(lane, it.stamp, view.unknown_to_wave(it.stamp, it.lanes))
                    != it.lanes
        })
    }
}
