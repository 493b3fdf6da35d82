//! Freed blocks that are held back, so that a stale pointer finds no new allocation.

use std::collections::VecDeque;

/// At most this many freed blocks are remembered.
pub const MAX_HELD_BLOCKS: usize = 16_384;

/// Oldest first, each with the bytes of device memory that holding it costs.
pub struct Quarantine<T> {
    held: VecDeque<(T, u64)>,
    bytes: u64,
}

impl<T> Default for Quarantine<T> {
    fn default() -> Self {
        Quarantine { held: VecDeque::new(), bytes: 0 }
    }
}

impl<T> Quarantine<T> {
    pub fn hold(&mut self, block: T, bytes: u64) {
        self.held.push_back((block, bytes));
        self.bytes += bytes;
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Takes the oldest block out, if there are too many or they cost more than `max_bytes`.
    pub fn excess(&mut self, max_bytes: u64) -> Option<T> {
        let is_over = self.bytes > max_bytes || self.held.len() > MAX_HELD_BLOCKS;
        let (block, bytes) = self.held.pop_front_if(|_| is_over)?;
        self.bytes -= bytes;
        Some(block)
    }

    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.held.retain(|(block, _)| keep(block));
        self.bytes = self.held.iter().map(|(_, bytes)| bytes).sum();
    }
}
