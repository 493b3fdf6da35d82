//! The bytes that a launch touched, for the runtime to compare with other streams' work.

use super::access::Batch;
use super::store_log::StoreLog;
use crate::code::{Kernel, MemoryStep, Slot, Strength};
use crate::lanes::Registers;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavescope_findings::{AccessKind, AllocationId, ByteSet, Footprint, MAX_LISTED_STORES, Scope};

const PAGE_BYTES: u64 = 4096;
/// Unless whole footprints are wanted, the first core records this many ranges for each step.
const SAMPLED_RANGES: u32 = 32;
/// The stores of each class whose values are then listed.
const SAMPLED_STORES: usize = 256;
/// Past this many separate ranges, a set turns into bitmaps.
const FEW_RANGES: usize = 64;

type Page = [u64; PAGE_BYTES as usize / 64];

#[derive(Default)]
struct Bytes {
    first: Vec<Range<u64>>,
    /// The range that is still growing.
    last: Range<u64>,
    pages: Vec<Option<Box<Page>>>,
    stores: StoreLog,
}

impl Bytes {
    #[inline]
    fn add(&mut self, range: Range<u64>) {
        if (self.last.start..=self.last.end).contains(&range.start) {
            self.last.end = self.last.end.max(range.end);
            return;
        }
        let mut done = std::mem::replace(&mut self.last, range);
        if self.first.len() < FEW_RANGES {
            return self.first.push(done);
        }
        while !done.is_empty() {
            let count = (done.end - done.start).min(64 - done.start % 64);
            let page = self.page((done.start / PAGE_BYTES) as usize);
            page[(done.start % PAGE_BYTES / 64) as usize] |=
                u64::MAX >> (64 - count) << (done.start % 64);
            done.start += count;
        }
    }

    #[inline]
    fn page(&mut self, number: usize) -> &mut Page {
        if number >= self.pages.len() {
            self.pages.resize(number + 1, None);
        }
        self.pages[number].get_or_insert_with(|| Box::new([0; _]))
    }

    fn merge(&mut self, other: Bytes) {
        self.stores.merge(other.stores);
        self.first.extend(other.first.into_iter().chain([other.last]));
        for (number, page) in
            other.pages.into_iter().enumerate().filter_map(|(number, page)| Some((number, page?)))
        {
            self.page(number).iter_mut().zip(*page).for_each(|(own, other)| *own |= other);
        }
    }

    fn into_set(self) -> ByteSet {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for (page, page_start) in self.pages.iter().zip((0..).step_by(PAGE_BYTES as usize)) {
            for (mut bits, start) in
                page.iter().flat_map(|page| **page).zip((page_start..).step_by(64))
            {
                while bits != 0 {
                    let first = start + u64::from(bits.trailing_zeros());
                    let end = first + u64::from((bits >> bits.trailing_zeros()).trailing_ones());
                    match ranges.last_mut() {
                        Some(last) if last.end == first => last.end = end,
                        _ => ranges.push(first..end),
                    }
                    bits &= bits.wrapping_add(1 << bits.trailing_zeros());
                }
            }
        }
        ranges.extend(self.first.into_iter().chain([self.last]));
        ranges.into_iter().collect()
    }
}

/// What each class of accesses did to each allocation.
pub(crate) struct Footprints {
    indices: FxHashMap<(AllocationId, u32), usize>,
    sets: Vec<Bytes>,
    /// For each memory step, unless there is no limit.
    ranges_left: Vec<u32>,
}

impl Footprints {
    pub fn new(whole: bool, first: bool, steps: usize) -> Footprints {
        let ranges_left =
            vec![if first { SAMPLED_RANGES } else { 0 }; if whole { 0 } else { steps }];
        Footprints { indices: FxHashMap::default(), sets: Vec::new(), ranges_left }
    }

    pub fn index(&mut self, allocation: AllocationId, class: u32) -> usize {
        *self.indices.entry((allocation, class)).or_insert_with(|| {
            self.sets.push(Bytes::default());
            self.sets.len() - 1
        })
    }

    pub fn is_whole(&self) -> bool {
        self.ranges_left.is_empty()
    }

    #[inline]
    pub fn add_range(&mut self, index: usize, range: Range<u64>) {
        self.sets[index].add(range);
    }

    /// Whether [`Footprints::add_values`] has any effect on the set at `index`.
    #[inline]
    pub fn records_values(&self, index: usize) -> bool {
        !self.sets[index].stores.is_saturated()
    }

    /// Records what `lanes` store with `step`, at offsets in the allocation of the set at `index`.
    #[inline]
    pub fn add_values(
        &mut self,
        index: usize,
        step: &MemoryStep,
        lanes: u32,
        get_offset: impl Fn(usize) -> u64,
        get_register: impl Fn(Slot, usize) -> u64,
    ) {
        let capacity = if self.is_whole() { MAX_LISTED_STORES } else { SAMPLED_STORES };
        self.sets[index].stores.add(step, lanes, capacity, get_offset, get_register);
    }

    pub(super) fn wants(&self, step: usize) -> bool {
        self.ranges_left.get(step) != Some(&0)
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        step: usize,
        index: usize,
        batch: &Batch<'_>,
        registers: &Registers,
    ) {
        if batch.step.kind == AccessKind::Write && self.records_values(index) {
            let get_offset = |lane: usize| batch.aim.start + u64::from(batch.pattern.offsets[lane]);
            let get_register = |slot, lane| registers.get(slot, lane);
            self.add_values(index, batch.step, batch.lanes, get_offset, get_register);
        }
        let (set, start) = (&mut self.sets[index], batch.aim.start);
        // Of a vector with unused values, only the first used ones are certain.
        let (skipped, size) = (batch.step.used.trailing_zeros(), batch.step.access.ty.bytes());
        let (start, bytes) = (
            start + u64::from(skipped * size),
            (batch.step.used >> skipped).trailing_ones() * size,
        );
        for (range, _) in batch.pattern.ranges(batch.lanes, bytes) {
            set.add(start + range.start..start + range.end);
            if let Some(left) = self.ranges_left.get_mut(step) {
                *left = left.saturating_sub(1);
            }
        }
    }

    pub fn merge(all: Vec<Footprints>, kernel: &Kernel) -> Vec<Footprint> {
        let mut sets = std::collections::BTreeMap::<_, Bytes>::new();
        for mut footprints in all {
            for (key, index) in footprints.indices {
                let set = std::mem::take(&mut footprints.sets[index]);
                match sets.get_mut(&key) {
                    Some(known) => known.merge(set),
                    None => drop(sets.insert(key, set)),
                }
            }
        }
        let footprint = |((allocation, class), mut set): ((_, u32), Bytes)| {
            let class = &kernel.classes[class as usize];
            let strong =
                !matches!(class.strength, Strength::Plain | Strength::Atomic(Scope::Group));
            let values = std::mem::take(&mut set.stores).into_values();
            let (trace, bytes) = (kernel.sites.trace(class.site), set.into_set());
            Footprint { allocation, trace, kind: class.kind, strong, bytes, values }
        };
        sets.into_iter().map(footprint).collect()
    }
}
