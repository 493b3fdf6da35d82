//! The values that an operation stored, so that equal stores from two streams are no race.

use crate::ByteSet;
use std::ops::Range;

/// The most stores that [`StoredValues::Listed`] holds.
pub const MAX_LISTED_STORES: usize = 4096;

/// The low `size` bytes of `value`, stored at `offset` in an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    pub offset: u64,
    pub value: u64,
    pub size: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StoredValues {
    /// They differ from all others.
    #[default]
    Unknown,
    /// The byte at each offset is at that index, modulo the length, which is a power of two.
    Repeated(Vec<u8>),
    /// Every store, in the order of their offsets.
    Listed(Vec<Store>),
    /// A 64-bit hash of the addresses and values that a real GPU sampled.
    Digest(u64),
}

impl StoredValues {
    /// Returns the values of a fill with `pattern` that starts at `offset`.
    pub fn from_pattern(pattern: &[u8], offset: u64) -> StoredValues {
        let mut values = match pattern.len().is_power_of_two() {
            true => StoredValues::Repeated(pattern.to_vec()),
            false => StoredValues::Unknown,
        };
        values.shift_offsets(offset);
        values
    }

    pub fn from_stores(mut stores: Vec<Store>) -> StoredValues {
        stores.sort_by_key(|store| store.offset);
        stores.dedup();
        if stores.len() <= MAX_LISTED_STORES { Self::Listed(stores) } else { Self::Unknown }
    }

    /// Adds `distance` to all offsets.
    pub fn shift_offsets(&mut self, distance: u64) {
        match self {
            Self::Repeated(pattern) => {
                let rotation = distance as usize % pattern.len();
                pattern.rotate_right(rotation);
            }
            Self::Listed(stores) => stores.iter_mut().for_each(|store| store.offset += distance),
            Self::Unknown | Self::Digest(_) => {}
        }
    }

    /// Returns the values of both operations together. `byte_sets` has the bytes that each wrote.
    pub fn merge(&self, other: &StoredValues, byte_sets: [&ByteSet; 2]) -> StoredValues {
        if self == other {
            return self.clone();
        }
        let lists = self.list_stores(byte_sets[0]).zip(other.list_stores(byte_sets[1]));
        lists.map_or(Self::Unknown, |(own, others)| Self::from_stores([own, others].concat()))
    }

    /// Returns the stores to `bytes`. None if they are unknown or too many.
    fn list_stores(&self, bytes: &ByteSet) -> Option<Vec<Store>> {
        if let Self::Listed(stores) = self {
            return Some(stores.clone());
        }
        let ranges = bytes.ranges().iter();
        let words = ranges.flat_map(|range| {
            range.clone().step_by(8).map(|offset| offset..range.end.min(offset + 8))
        });
        let describe_word = |word: Range<u64>| {
            let append_byte =
                |value: u64, offset| Some(value << 8 | u64::from(self.get_byte(offset)?));
            let value = word.clone().rev().try_fold(0, append_byte)?;
            Some(Store { offset: word.start, value, size: (word.end - word.start) as u8 })
        };
        let is_listable = words.clone().nth(MAX_LISTED_STORES).is_none();
        is_listable.then(|| words.map(describe_word).collect())?
    }

    /// Returns the one value that the byte at `offset` was given. None if it is unknown or varies.
    fn get_byte(&self, offset: u64) -> Option<u8> {
        match self {
            Self::Repeated(pattern) => Some(pattern[offset as usize % pattern.len()]),
            Self::Listed(stores) => {
                let first = stores.partition_point(|store| store.offset + 8 <= offset);
                let mut bytes = stores[first..]
                    .iter()
                    .take_while(|store| store.offset <= offset)
                    .filter(|store| offset - store.offset < store.size.into())
                    .map(|store| store.value.to_le_bytes()[(offset - store.offset) as usize]);
                bytes.next().filter(|&byte| bytes.all(|other| other == byte))
            }
            Self::Unknown | Self::Digest(_) => None,
        }
    }

    /// Returns the lowest offset in both `byte_sets` at which `self` and `other` may differ.
    pub fn find_difference(&self, other: &StoredValues, byte_sets: [&ByteSet; 2]) -> Option<u64> {
        let period = match (self, other) {
            (Self::Digest(_), _) if self == other => return None,
            (Self::Repeated(own), Self::Repeated(others)) => own.len().max(others.len()),
            _ => usize::MAX,
        };
        let may_differ = |&offset: &u64| {
            self.get_byte(offset).is_none_or(|byte| other.get_byte(offset) != Some(byte))
        };
        byte_sets[0].intersect(byte_sets[1]).flat_map(|range| range.take(period)).find(may_differ)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: u64 = 48;

    /// Returns random stores, as bytes, as values and as the set of values of each byte.
    fn generate_stores(random: &mut fastrand::Rng) -> (ByteSet, StoredValues, Vec<Vec<u8>>) {
        let (is_fill, size) = (random.bool(), 1u64 << random.u8(..4));
        let generate_value =
            |random: &mut fastrand::Rng| random.u64(..2) << (8 * random.u64(..size));
        let (fill_value, start) = (generate_value(random), random.u64(..size));
        let mut stores = Vec::new();
        for _ in 0..random.usize(1..5) {
            let value = if is_fill { fill_value } else { generate_value(random) };
            stores.push(Store { offset: start + size * random.u64(..4), value, size: size as u8 });
        }
        let mut expected = vec![Vec::new(); SIZE as usize];
        for store in &stores {
            for (offset, byte) in (store.offset..store.offset + size).zip(store.value.to_le_bytes())
            {
                expected[offset as usize].push(byte);
            }
        }
        let bytes = stores.iter().map(|store| store.offset..store.offset + size).collect();
        let values = match is_fill {
            true => StoredValues::from_pattern(&fill_value.to_le_bytes()[..size as usize], start),
            false => StoredValues::from_stores(stores),
        };
        (bytes, values, expected)
    }

    #[test]
    fn find_difference_matches_bytewise_comparison() {
        let (mut random, mut equal_overlap_count) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let (first, second) = (generate_stores(&mut random), generate_stores(&mut random));
            let expected = (0..SIZE).find(|&offset| {
                let [own, others] = [&first, &second].map(|stores| &stores.2[offset as usize]);
                own.iter().any(|byte| others.iter().any(|other| other != byte))
            });
            assert_eq!(first.1.find_difference(&second.1, [&first.0, &second.0]), expected);
            let overlaps = first.0.first_common(&second.0).is_some();
            equal_overlap_count += usize::from(overlaps && expected.is_none());
        }
        assert!(equal_overlap_count > 100);
    }

    #[test]
    fn merge_keeps_the_values_of_each_byte() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let (first, second) = (generate_stores(&mut random), generate_stores(&mut random));
            let merged = first.1.merge(&second.1, [&first.0, &second.0]);
            for (offset, (own, others)) in (0..).zip(first.2.iter().zip(&second.2)) {
                if let [byte, rest @ ..] = &[&own[..], others].concat()[..] {
                    let expected = rest.iter().all(|other| other == byte).then_some(*byte);
                    assert_eq!(merged.get_byte(offset), expected);
                }
            }
        }
    }
}
