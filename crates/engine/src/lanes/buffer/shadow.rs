//! Which of a buffer's bytes were ever written.

use super::{Buffer, Owner, WHOLE_WORD};
use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// The shadow bits of the bytes of `word` that lie in `range`.
fn bits_in(word: u64, range: &Range<u64>) -> u8 {
    let below = |offset: u64| (1u8 << offset.saturating_sub(4 * word).min(4)) - 1;
    below(range.end) & !below(range.start)
}

impl Buffer {
    /// The shadow of the words that the range touches.
    #[inline]
    fn shadow_of(&self, range: &Range<u64>) -> Option<&[AtomicU8]> {
        let shadow = self.shadow.as_ref()?;
        assert!(range.start <= range.end && range.end <= self.reach(), "past the buffer's end");
        let words = (range.end.div_ceil(4) - range.start / 4) as usize;
        // SAFETY: the shadow has a byte for each of these words, and is padded as the bytes are.
        Some(unsafe {
            std::slice::from_raw_parts(shadow.start.add(range.start as usize / 4).cast(), words)
        })
    }

    #[inline]
    fn mark(&self, range: Range<u64>, written: bool) {
        let Some(mut words) = self.shadow_of(&range).filter(|_| !range.is_empty()) else { return };
        // Another core may be writing the rest of a word.
        let partly = |cell: &AtomicU8, word: u64| match (bits_in(word, &range), written) {
            (bits, true) if cell.load(Relaxed) & bits != bits => drop(cell.fetch_or(bits, Relaxed)),
            (bits, false) => drop(cell.fetch_and(!bits, Relaxed)),
            _ => {}
        };
        if !range.start.is_multiple_of(4) {
            partly(&words[0], range.start / 4);
            words = &words[1..];
        }
        if let (Some((last, rest)), 1..) = (words.split_last(), range.end % 4) {
            partly(last, range.end / 4);
            words = rest;
        }
        let state = if written { WHOLE_WORD } else { 0 };
        match words {
            [word] => word.store(state, Relaxed),
            // SAFETY: atomics may be written through a shared reference.
            _ => unsafe { words.as_ptr().cast_mut().cast::<u8>().write_bytes(state, words.len()) },
        }
    }

    #[inline]
    pub fn mark_written(&self, range: Range<u64>) {
        if range.end > self.written_prefix.load(Relaxed) {
            self.mark(range, true);
        }
    }

    pub fn mark_unwritten(&self, range: Range<u64>) {
        if self.written_prefix.load(Relaxed) > range.start {
            self.written_prefix.fetch_min(range.start, Relaxed);
        }
        match &self.owner {
            Owner::Whole(whole, at) => whole.mark_unwritten(range.start + at..range.end + at),
            _ => self.mark(range, false),
        }
    }

    /// Does that for the first lane's part of whole rows of interleaved local memory.
    pub(crate) fn mark_first_lane_unwritten(&self, range: Range<u64>) {
        let Some(words) = self.shadow_of(&range).filter(|it| !it.is_empty()) else { return };
        if self.written_prefix.load(Relaxed) > range.start {
            return self.mark_unwritten(range);
        }
        for row in words.as_chunks::<{ 2 * crate::code::LANES }>().0 {
            // SAFETY: the two cells are in the row, and only its own wave's core sees local memory.
            unsafe { row.as_ptr().cast::<[u8; 2]>().cast_mut().write([0; 2]) }
        }
    }

    /// The first offset in the range whose byte was written, or was not.
    #[inline]
    fn first(&self, range: Range<u64>, written: bool) -> Option<u64> {
        let words = self.shadow_of(&range)?;
        let other = if written { 0 } else { WHOLE_WORD };
        let mut index = 0;
        while index < words.len() {
            // SAFETY: the eight bytes lie in the slice.
            let skip = index + 8 <= words.len()
                && unsafe { words.as_ptr().add(index).cast::<[u8; 8]>().read() } == [other; 8];
            if skip {
                index += 8;
                continue;
            }
            let word = range.start / 4 + index as u64;
            let differing = words[index].load(Relaxed) ^ other;
            if differing != 0 && differing & bits_in(word, &range) != 0 {
                return Some(
                    4 * word + u64::from((differing & bits_in(word, &range)).trailing_zeros()),
                );
            }
            index += 1;
        }
        None
    }

    #[inline]
    pub fn first_unwritten(&self, range: Range<u64>) -> Option<u64> {
        self.first(
            range.start.max(self.written_prefix.load(Relaxed)).min(range.end)..range.end,
            false,
        )
    }

    pub fn unwritten_ranges(&self, mut range: Range<u64>) -> Vec<Range<u64>> {
        let next = || {
            let start = self.first_unwritten(range.clone())?;
            range.start = self.first(start + 1..range.end, true).unwrap_or(range.end);
            Some(start..range.start)
        };
        std::iter::from_fn(next).collect()
    }

    /// Whether every byte was written. Over all calls, it looks at each byte once.
    pub(crate) fn is_all_written(&self) -> bool {
        let known = self.written_prefix.load(Relaxed);
        let end = self.first_unwritten(known..self.size).unwrap_or(self.size);
        // If this fails, another core has just learnt more or stored an unwritten value.
        let _ = (end > known)
            .then(|| self.written_prefix.compare_exchange(known, end, Relaxed, Relaxed));
        end == self.size
    }
}
