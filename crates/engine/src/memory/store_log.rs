//! Records the values that one class of stores wrote to one allocation.
//!
//! It lists a bounded number of stores, and beyond that only knows whether all wrote one value.

use crate::code::{MemoryStep, Slot, lanes_of};
use smallvec::SmallVec;
use wavescope_findings::{Store, StoredValues};

/// The values of one access, and the size of each in bytes.
type Pattern = (SmallVec<[u64; 4]>, u32);

#[derive(Default)]
pub(super) struct StoreLog {
    stores: Vec<Store>,
    has_overflowed: bool,
    /// The first access.
    pattern: Option<Pattern>,
    /// Whether any access differed from `pattern`, or was not aligned to it.
    varies: bool,
}

impl StoreLog {
    /// Whether further stores cannot change the result.
    #[inline]
    pub fn is_saturated(&self) -> bool {
        self.has_overflowed && self.varies
    }

    /// Records that `lanes` run `step`. At most `capacity` stores are listed.
    #[inline(never)]
    pub fn add(
        &mut self,
        step: &MemoryStep,
        lanes: u32,
        capacity: usize,
        get_offset: impl Fn(usize) -> u64,
        get_register: impl Fn(Slot, usize) -> u64,
    ) {
        let (size, mask) = (step.access.ty.bytes(), step.access.ty.mask());
        let get_values = |lane| {
            let get_register = &get_register;
            step.operands.iter().map(move |&slot| get_register(slot, lane) & mask)
        };
        let alignment_mask = u64::from(step.access.bytes()) - 1;
        self.varies = self.varies
            || lanes_of(lanes).any(|lane| {
                let (values, pattern_size) =
                    self.pattern.get_or_insert_with(|| (get_values(lane).collect(), size));
                *pattern_size != size
                    || get_offset(lane) & alignment_mask != 0
                    || !get_values(lane).eq(values.iter().copied())
            });
        let new_count = lanes.count_ones() as usize * step.operands.len();
        self.has_overflowed |= self.stores.len() + new_count > capacity;
        for lane in lanes_of(if self.has_overflowed { 0 } else { lanes }) {
            let offsets = (get_offset(lane)..).step_by(size as usize);
            let stores = offsets.zip(get_values(lane));
            self.stores.extend(stores.map(|(offset, value)| Store {
                offset,
                value,
                size: size as u8,
            }));
        }
    }

    /// Adds the stores that another worker recorded.
    pub fn merge(&mut self, other: StoreLog) {
        self.stores.extend(other.stores);
        self.has_overflowed |= other.has_overflowed;
        self.varies |= other.varies;
        if let Some(pattern) = other.pattern {
            self.varies |= *self.pattern.get_or_insert_with(|| pattern.clone()) != pattern;
        }
    }

    pub fn into_values(self) -> StoredValues {
        match self.pattern {
            Some((values, size)) if !self.varies => {
                let get_bytes = |value: &u64| value.to_le_bytes().into_iter().take(size as usize);
                StoredValues::from_pattern(
                    &values.iter().flat_map(get_bytes).collect::<Vec<_>>(),
                    0,
                )
            }
            Some(_) if !self.has_overflowed => StoredValues::from_stores(self.stores),
            _ => StoredValues::Unknown,
        }
    }
}
