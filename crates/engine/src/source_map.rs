//! Where a kernel that was lowered for stepping keeps what its source names.

use crate::code::{Action, Pc, Slot, Step};
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavescope_ir::VariableId;

/// One inlined copy of a function.
#[derive(Default)]
pub(crate) struct CopyMap {
    /// For each of the function's registers. Unreachable code has none.
    pub registers: Vec<Option<Slot>>,
    /// The parts of each variable that it owns, with their addresses at call depth zero.
    pub variables: FxHashMap<VariableId, Vec<(Range<u64>, u64)>>,
}

/// Bytes of a local variable that live in a slot.
pub(crate) struct Piece {
    pub bytes: Range<u64>,
    pub slot: Slot,
}

#[derive(Default)]
pub(crate) struct SourceMap {
    pub copies: Vec<CopyMap>,
    /// The copy that each site is in.
    pub copy_of: Vec<u32>,
    /// The addresses of the shared and device variables that the kernel uses.
    pub statics: FxHashMap<VariableId, u64>,
    /// By index into [`Layout::locals`](crate::layout::Layout::locals).
    pub pieces: FxHashMap<usize, Vec<Piece>>,
}

impl SourceMap {
    pub fn copy_at(&self, site: SiteId) -> Option<&CopyMap> {
        self.copies.get(*self.copy_of.get(site.0 as usize)? as usize)
    }
}

/// The instruction that lanes at this step stand at, and whether they have begun it.
pub(crate) fn instruction_at(steps: &[Step], from: Pc) -> (SiteId, bool) {
    let mut pc = from;
    loop {
        let step = &steps[pc as usize];
        pc = match step.action {
            Action::Mark => return (step.site, false),
            Action::Jump(target) => target,
            Action::Branch { .. }
            | Action::BranchTable(_)
            | Action::ExitIf { .. }
            | Action::Call(_)
            | Action::Return
            | Action::Exit
            | Action::Trap => return (step.site, true),
            _ => pc + 1,
        };
    }
}
