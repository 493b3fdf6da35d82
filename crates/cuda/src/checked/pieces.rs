//! The pieces of a program's own pool, as the pool declares them.
//!
//! A pool treats memory as free once a capture is done with it, and the graph goes on using it.
//! So an allocation that serves a capture has pieces only until that ends, and each captured launch
//! keeps those that its arguments name.

use super::kernels::checker;
use super::{graph, tracker};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use wavescope_runtime::call::Site;
use wavescope_runtime::new_allocation_id;
use wavescope_runtime::tracker::{Block, Origin};

/// The start and end of each allocation that has served a capture.
static CAPTURED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unwritten,
    Written,
    /// Nothing may use it until it is handed out.
    Free,
}

fn release(pieces: Vec<Block>) {
    pieces.iter().for_each(|piece| checker().released(piece));
}

/// `margin` more bytes are the piece's, but are not to be used. It is ignored unless it lies in an
/// allocation, as the pool may be one of host memory.
pub fn declare(base: u64, size: u64, margin: u64, state: State) {
    let is_host = |it: &&Block| it.freed.is_none() && size > 0 && it.holds(base, size);
    let Some(whole) = tracker().blocks().at(base).filter(is_host).cloned() else { return };
    let end = whole.base + whole.size;
    // A run of mappings may have grown or shrunk since.
    let has_served =
        CAPTURED.lock().range(..end).next_back().is_some_and(|(_, &it)| it > whole.base);
    if graph::is_any_capturing() {
        CAPTURED.lock().insert(whole.base, end);
        if !has_served {
            forget(whole.base, end);
        }
    } else if has_served {
        return;
    }
    let is_on_device =
        matches!(whole.origin, Origin::Device | Origin::StreamOrdered | Origin::Mapped);
    let piece = Block {
        id: new_allocation_id(),
        origin: Origin::Piece { is_followed: is_on_device && state == State::Unwritten },
        base,
        size,
        margins: [0, margin.min(end - base - size)],
        owner: whole.owner,
        allocated: (state != State::Free).then(Site::current),
        freed: (state == State::Free).then(Site::current),
    };
    let replaced = tracker().pieces().insert(piece.clone());
    release(replaced);
    checker().divided(&whole, &piece);
}

/// The live piece that starts here.
pub fn starting_at(base: u64) -> Option<Block> {
    tracker().pieces().at(base).filter(|it| it.base == base && it.freed.is_none()).cloned()
}

/// Using it is a mistake until the pool hands the memory out again.
pub fn free(base: u64) {
    if let Some(piece) = starting_at(base) {
        let freed = Block { freed: Some(Site::current()), ..piece };
        let replaced = tracker().pieces().insert(freed);
        release(replaced);
    }
}

/// The range is plain memory again.
pub fn forget(start: u64, end: u64) {
    let removed = tracker().pieces().clear(start, end);
    release(removed);
}

pub fn allocation_ended(block: &Block) {
    CAPTURED.lock().retain(|&start, _| !block.holds(start, 1));
    forget(block.base, block.base + block.size);
}

pub fn capture_ended() {
    let captured = CAPTURED.lock().clone();
    captured.into_iter().for_each(|(start, end)| forget(start, end));
}
