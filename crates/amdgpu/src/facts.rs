//! What one translation of a function finds out, and the next one builds on.

use crate::frame::Uses;
use crate::graph::Place;
use crate::places::EXTRAS;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// What a call, or a jump through a register, does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    At(u64),
    Unknown,
    /// It returns.
    Caller,
}

/// What a place that is no register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extra {
    /// The word at this offset in the frame, where a register with parked scalars is spilled.
    Slot(u32),
    /// The same for any other register.
    Spill(u32),
    /// How many operations have followed the load with this index, plus one. It is zero once that is done.
    Age(usize),
}

#[derive(Default)]
pub struct Facts {
    /// Whether any have changed what a translation gives.
    pub are_new: bool,
    /// By instruction.
    pub callees: FxHashMap<usize, Callee>,
    /// The calls whose first guess was wrong.
    pub corrected: FxHashSet<usize>,
    /// For each call, the bytes of arguments that it has on the stack.
    pub stack_arguments: FxHashMap<usize, u32>,
    /// The buffer instructions that reach the stack.
    pub on_stack: FxHashSet<usize>,
    /// The furthest offset in the frame that is accessed directly, and the furthest of the stack pointer.
    pub frame_end: u32,
    pub stack_top: u32,
    /// By offset.
    pub frame_words: BTreeMap<u32, Uses>,
    /// Whether spilled registers stay in memory after all.
    pub keeps_spills: bool,
    pub has_barrier: bool,
    pub callee_reads_inactive_lanes: bool,
    /// Whether tests of `exec` keep both their edges even where one is never taken.
    pub keeps_edges: bool,
    /// For each block that starts a loop, the places that the loop changes.
    pub carried: FxHashMap<usize, BTreeSet<Place>>,
    /// The blocks that end in a test of `exec` which the wave has to make together.
    pub voting: FxHashSet<usize>,
    /// The instructions that only active lanes reach.
    pub active: FxHashSet<usize>,
    extras: FxHashMap<Extra, Place>,
}

impl Facts {
    pub fn place(&self, extra: Extra) -> Option<Place> {
        self.extras.get(&extra).copied()
    }

    pub fn add_place(&mut self, extra: Extra) {
        let next = self.places();
        self.are_new |= *self.extras.entry(extra).or_insert(next) == next;
    }

    pub fn places(&self) -> usize {
        EXTRAS + self.extras.len()
    }
}
