//! The pieces that a program's own pool cuts its allocations into, such as tensors.
//!
//! Bounds are those of a piece. Order between streams is still followed for the whole allocation,
//! since it is the same bytes that the pool hands out again.

use super::{Block, Blocks, Origin};
use rpds::RedBlackTreeMapSync;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use wavescope_findings::{AllocationId, Footprint};

/// Set in the name of a stretch between pieces. The other bits are its address.
const BETWEEN: u64 = 1 << 63;

/// A copy costs nothing, so each launch keeps the pieces that there were when it was submitted.
#[derive(Clone, Default)]
pub struct Pieces(RedBlackTreeMapSync<u64, Block>);

thread_local! {
    /// Never dropped, since the program's own destructors make calls after a thread's have run.
    pub(super) static RESUMED: ManuallyDrop<RefCell<Option<Pieces>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

impl Block {
    /// The end of its margin.
    fn limit(&self) -> u64 {
        self.base + self.size + self.margins[1]
    }
}

impl Pieces {
    /// Runs `body` on behalf of an earlier call, which saw these pieces.
    pub fn resume<T>(&self, body: impl FnOnce() -> T) -> T {
        let outer = RESUMED.with(|it| it.replace(Some(self.clone())));
        let result = body();
        RESUMED.with(|it| it.replace(outer));
        result
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The piece that holds `address`, or in whose margin it lies.
    pub fn at(&self, address: u64) -> Option<&Block> {
        self.0.range(..=address).next_back().map(|it| it.1).filter(|it| address < it.limit())
    }

    pub fn within(&self, start: u64, end: u64) -> impl Iterator<Item = &Block> {
        let first = self.at(start).map_or(start, |it| it.base);
        self.0.range(first..end.max(first)).map(|it| it.1)
    }

    /// Those that a kernel's arguments may point into.
    pub fn named_by(&self, arguments: &[u8]) -> Pieces {
        let named =
            arguments.as_chunks().0.iter().filter_map(|it| self.at(u64::from_le_bytes(*it)));
        Pieces(named.map(|piece| (piece.base, piece.clone())).collect())
    }

    /// Replaces the pieces that it overlaps, and gives those that were live.
    pub fn insert(&mut self, piece: Block) -> Vec<Block> {
        let replaced = self.clear(piece.base, piece.limit());
        self.0.insert_mut(piece.base, piece);
        replaced
    }

    /// Removes the pieces that overlap a range, and gives those that were live. What a freed one
    /// has outside the range stays freed.
    pub fn clear(&mut self, start: u64, end: u64) -> Vec<Block> {
        let mut removed: Vec<_> = self.within(start, end).cloned().collect();
        for old in &removed {
            self.0.remove_mut(&old.base);
            for (base, limit) in [(old.base, start), (end, old.limit())] {
                if old.freed.is_some() && base < limit {
                    let (id, size) = (crate::new_allocation_id(), limit - base);
                    self.0
                        .insert_mut(base, Block { id, base, size, margins: [0; 2], ..old.clone() });
                }
            }
        }
        removed.retain(|old| old.freed.is_none());
        removed
    }

    /// The piece of `whole` at `address`, or the stretch between pieces, or else all of it.
    pub fn part(&self, whole: &Block, address: u64) -> Block {
        if self.is_empty() || whole.freed.is_some() {
            return whole.clone();
        }
        let end = whole.base + whole.size;
        let address = address.min(end.saturating_sub(1)).max(whole.base);
        if let Some(piece) = self.at(address) {
            return piece.clone();
        }
        let before = self.0.range(whole.base..=address).next_back().map(|it| it.1.limit());
        let after = self.0.range(address..end).next().map(|it| *it.0);
        if before.or(after).is_none() {
            return whole.clone();
        }
        let base = before.unwrap_or(whole.base);
        let (id, size) = (AllocationId(base | BETWEEN), after.unwrap_or(end) - base);
        let origin = Origin::Piece { is_followed: false };
        Block { id, origin, base, size, margins: [0; 2], ..whole.clone() }
    }

    /// All parts of an allocation, in address order.
    pub fn parts(&self, whole: &Block) -> impl Iterator<Item = Block> {
        let next = |last: &Block| {
            (last.limit() < whole.base + whole.size).then(|| self.part(whole, last.limit()))
        };
        std::iter::successors(Some(self.part(whole, whole.base)), next)
    }

    /// What an access at `address` is judged against.
    pub fn object_at(&self, blocks: &Blocks, address: u64) -> Option<Block> {
        blocks.at(address).map(|whole| self.part(whole, address))
    }

    /// Slow for pieces, and meant for reports.
    pub fn object(&self, blocks: &Blocks, id: AllocationId) -> Option<Block> {
        match id.0 & BETWEEN {
            0 => blocks.get(id).or_else(|| self.0.values().find(|it| it.id == id)).cloned(),
            _ => self.object_at(blocks, id.0 & !BETWEEN),
        }
    }

    /// Turns a footprint in the part that starts at `base` into one in its allocation.
    pub fn widen(footprint: &mut Footprint, blocks: &Blocks, base: u64) {
        let Some(whole) = blocks.at(base).filter(|whole| whole.holds(base, 0)) else { return };
        let shift = base - whole.base;
        footprint.allocation = whole.id;
        footprint.values.shift_offsets(shift);
        footprint.bytes =
            footprint.bytes.ranges().iter().map(|it| it.start + shift..it.end + shift).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Site;

    fn block(base: u64, size: u64, margin: u64) -> Block {
        let (id, origin, margins) = (crate::new_allocation_id(), Origin::Device, [0, margin]);
        Block { id, origin, base, size, margins, owner: 0, allocated: None, freed: None }
    }

    #[test]
    fn parts_cover_an_allocation_and_each_byte_belongs_to_its_latest_piece() {
        let mut random = fastrand::Rng::with_seed(1);
        let (whole, mut pieces) = (block(100, 100, 0), Pieces::default());
        for _ in 0..2000 {
            let (before, mut new) =
                (pieces.clone(), block(random.u64(100..180), random.u64(1..16), random.u64(..4)));
            new.freed = random.bool().then(Site::current);
            let replaced = pieces.insert(new.clone());
            let parts: Vec<_> = pieces.parts(&whole).collect();
            assert!(parts.windows(2).all(|pair| pair[0].limit() == pair[1].base));
            assert_eq!((parts[0].base, parts[parts.len() - 1].limit()), (100, 200));
            for address in 100..200 {
                let (old, now) = (before.part(&whole, address), pieces.part(&whole, address));
                if (new.base..new.limit()).contains(&address) {
                    assert_eq!(now.id, new.id);
                } else if replaced.iter().any(|it| it.id == old.id) {
                    assert!(pieces.at(address).is_none());
                } else {
                    assert_eq!(now.freed.is_some(), old.freed.is_some());
                }
            }
        }
    }
}
