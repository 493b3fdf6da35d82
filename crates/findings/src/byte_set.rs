//! The bytes of an allocation that an operation touched.

use crate::{AccessKind, AllocationId, StoredValues, Trace};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What one place in a kernel did to one allocation. The runtime compares these between
/// operations that no stream or event orders.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Footprint {
    pub allocation: AllocationId,
    pub trace: Trace,
    pub kind: AccessKind,
    /// The access is atomic or volatile with at least the device's scope.
    pub strong: bool,
    /// Offsets that were certainly touched. Empty when the race check is off.
    pub bytes: ByteSet,
    /// What a store put there.
    #[serde(skip)]
    pub values: StoredValues,
}

/// A set of offsets, kept as sorted ranges with gaps between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByteSet(Vec<Range<u64>>);

impl ByteSet {
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    /// The lowest offset in both sets.
    pub fn first_common(&self, other: &ByteSet) -> Option<u64> {
        self.intersect(other).next().map(|range| range.start)
    }

    /// Returns the ranges that are in both sets, in ascending order.
    pub fn intersect<'a>(&'a self, other: &'a ByteSet) -> impl Iterator<Item = Range<u64>> + 'a {
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        few.0.iter().flat_map(|range| {
            let first = many.0.partition_point(|before| before.end <= range.start);
            let overlapping = many.0[first..].iter().take_while(|next| next.start < range.end);
            overlapping.map(|next| next.start.max(range.start)..next.end.min(range.end))
        })
    }
}

impl FromIterator<Range<u64>> for ByteSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> ByteSet {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        ByteSet(ranges)
    }
}
