//! Shows a launch the pieces of pools as allocations of their own.

use super::Memory;
use crate::tracker::{Block, Pieces, Tracker};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wavescope_engine::Region;
use wavescope_findings::{AllocationId, Footprint};

/// The parts that one launch has reached, and where each starts.
#[derive(Default)]
pub struct Parts(Mutex<FxHashMap<AllocationId, u64>>);

impl Parts {
    pub fn narrow(
        &self,
        whole: Region,
        address: u64,
        tracker: &Tracker,
        pieces: &Pieces,
    ) -> Region {
        let find = || Some(pieces.part(tracker.blocks().get(whole.id)?, address));
        let part = (!pieces.is_empty()).then(find).flatten();
        // What is written is recorded by the word.
        let is_usable = |part: &Block| part.id != whole.id && part.base.is_multiple_of(4);
        let Some(Block { id, base, size, freed, .. }) = part.filter(is_usable) else {
            return whole;
        };
        self.0.lock().insert(id, base);
        let bytes = base - whole.base..base - whole.base + size;
        let buffer = whole.buffer.filter(|_| freed.is_none()).map(|it| Arc::new(it.view(bytes)));
        Region { id, base, size, buffer, ..whole }
    }

    pub fn widen(&self, footprint: &mut Footprint, tracker: &Tracker) {
        if let Some(&base) = self.0.lock().get(&footprint.allocation) {
            Pieces::widen(footprint, &tracker.blocks(), base);
        }
    }
}

impl Memory {
    /// Makes the bytes count as written, or as never written.
    pub fn mark(&self, address: u64, bytes: u64, is_written: bool) {
        let Some(Region { base, size, buffer: Some(buffer), .. }) =
            self.at(address).map(|it| it.region)
        else {
            return;
        };
        let range = address - base..size.min(address - base + bytes);
        if is_written { buffer.mark_written(range) } else { buffer.mark_unwritten(range) }
    }
}
