//! Memory that served a piece of a pool, kept for the next one. Pools hand out pieces far more
//! often than the driver could allocate, and freeing would wait for the device.

use rustc_hash::FxHashMap;
use std::hash::Hash;

const MAX_BYTES: u64 = 16 << 30;

/// Each is of a kind `K`, and has a size that [`rounded`] gave.
pub struct Spares<K, T> {
    lists: FxHashMap<(K, u64), Vec<T>>,
    bytes: u64,
}

/// Few sizes serve all pieces.
pub fn rounded(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(512))
}

impl<K, T> Default for Spares<K, T> {
    fn default() -> Self {
        Spares { lists: FxHashMap::default(), bytes: 0 }
    }
}

impl<K: Eq + Hash, T> Spares<K, T> {
    pub fn take(&mut self, kind: K, bytes: u64) -> Option<T> {
        self.lists.get_mut(&(kind, bytes))?.pop().inspect(|_| self.bytes -= bytes)
    }

    /// Gives it back if there are too many.
    pub fn keep(&mut self, kind: K, bytes: u64, spare: T) -> Option<T> {
        if self.bytes + bytes > MAX_BYTES {
            return Some(spare);
        }
        self.bytes += bytes;
        self.lists.entry((kind, bytes)).or_default().push(spare);
        None
    }

    pub fn take_all(&mut self, is_wanted: impl Fn(&K) -> bool) -> Vec<T> {
        let mut taken = Vec::new();
        for ((_, bytes), list) in self.lists.extract_if(|(kind, _), _| is_wanted(kind)) {
            self.bytes -= bytes * list.len() as u64;
            taken.extend(list);
        }
        taken
    }
}
