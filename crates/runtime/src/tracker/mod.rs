//! Follows what the host does, on either device, and reports its mistakes and its kernels' faults.
//!
//! Verdicts come from the order that the program asked for, never from what happened to run first.
//! So operations are judged in the order in which they were submitted: each waits in a queue until
//! the launches before it have ended and told what they touched.

mod blocks;
mod history;
#[cfg(test)]
mod history_tests;
mod launch;
mod memory;
mod order;
mod pieces;
mod quarantine;

pub use blocks::{Block, Blocks, Origin};
pub use launch::Ticket;
pub use order::{Clock, Order, StreamId};
pub use pieces::Pieces;
pub use quarantine::Quarantine;

use crate::call::Site;
use history::{Conflict, History, Operation};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use wavescope_findings::{
    AllocationId, ApiMisuse, Checks, Dialect, Footprint, HostFault, HostProblem, Reporter,
    StoredValues, Transfer,
};

/// When this many operations wait behind a launch that does not end, they are judged without it.
const MAX_WAITING: usize = 1 << 16;

pub struct Tracker {
    reporter: &'static Reporter,
    dialect: Dialect,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    blocks: Blocks,
    pieces: Pieces,
    order: Order,
    history: History,
    /// None stands for a launch that has not ended.
    waiting: VecDeque<Option<Step>>,
    /// How many steps have left `waiting`.
    judged: usize,
    /// With the `leak` check, the blocks that the program has yet to free.
    unfreed: HashSet<AllocationId>,
}

enum Step {
    Used(Arc<Operation>, Vec<Footprint>),
    Freed(Arc<Operation>, AllocationId),
    Forgotten(AllocationId),
}

impl Tracker {
    pub fn new(reporter: &'static Reporter, dialect: Dialect) -> Tracker {
        Tracker { reporter, dialect, state: Mutex::default() }
    }

    pub fn reporter(&self) -> &'static Reporter {
        self.reporter
    }

    pub fn checks(&self) -> &'static Checks {
        &self.reporter.config().checks
    }

    /// Streams and events. The tracker is locked for as long as the guard lives.
    pub fn order(&self) -> MappedMutexGuard<'_, Order> {
        MutexGuard::map(self.state.lock(), |state| &mut state.order)
    }

    /// All allocations. The tracker is locked for as long as the guard lives.
    pub fn blocks(&self) -> MappedMutexGuard<'_, Blocks> {
        MutexGuard::map(self.state.lock(), |state| &mut state.blocks)
    }

    /// The tracker is locked for as long as the guard lives.
    pub fn pieces(&self) -> MappedMutexGuard<'_, Pieces> {
        MutexGuard::map(self.state.lock(), |state| &mut state.pieces)
    }

    /// The pieces that the call under way is judged against.
    pub fn visible_pieces(&self) -> Pieces {
        pieces::RESUMED.with(|it| it.borrow().clone()).unwrap_or_else(|| self.pieces().clone())
    }

    /// The piece at `address`, or else the allocation.
    pub fn object_at(&self, address: u64) -> Option<Block> {
        self.visible_pieces().object_at(&self.blocks(), address)
    }

    /// The call under way failed through the program's fault.
    pub fn misuse(&self, misuse: ApiMisuse) {
        if self.checks().api {
            self.report(Site::current(), HostProblem::Api(misuse));
        }
    }

    pub fn report(&self, site: Site, problem: HostProblem) {
        site.test().inspect(|test| test.note(problem.kind()));
        self.reporter.host_fault(HostFault { dialect: self.dialect, call: site.call(), problem });
    }

    /// Queues a step, and judges all that no running launch holds up.
    fn enqueue(&self, state: &mut State, step: Option<Step>) {
        state.waiting.push_back(step);
        self.advance(state, MAX_WAITING);
    }

    /// Judges what still waits behind launches that will never end.
    pub fn flush(&self) {
        self.advance(&mut self.state.lock(), 0);
    }

    fn advance(&self, state: &mut State, max_waiting: usize) {
        while let Some(first) = state.waiting.front()
            && (first.is_some() || state.waiting.len() > max_waiting)
        {
            state.judged += 1;
            if let Some(Some(step)) = state.waiting.pop_front() {
                self.judge(state, step);
            }
        }
    }

    fn judge(&self, State { blocks, history, .. }: &mut State, step: Step) {
        let report = |conflict: Conflict<'_>| self.report_conflict(blocks, conflict);
        match step {
            Step::Used(operation, mut footprints) => {
                for footprint in footprints.iter_mut().filter(|_| self.checks().race_strict) {
                    footprint.values = StoredValues::Unknown;
                }
                history.add_uses(&operation, footprints, report)
            }
            Step::Freed(operation, id) => history.add_free(id, operation, report),
            Step::Forgotten(id) => history.forget(id),
        }
    }

    fn report_conflict(&self, blocks: &Blocks, conflict: Conflict<'_>) {
        match conflict {
            Conflict::Race { earlier, later, .. }
                if later.operation.moment.may_be_ordered_with(&earlier.operation.moment) => {}
            Conflict::Race { earlier, later, offset } if self.checks().race => {
                let Some(block) = blocks.get(later.footprint.allocation) else { return };
                let (sides, allocation) = ([earlier.side(), later.side()], block.describe());
                self.report(later.operation.site, HostProblem::Race { sides, allocation, offset });
            }
            Conflict::Freed { user, free } if self.checks().memory => {
                let Some(block) = blocks.get(user.footprint.allocation) else { return };
                let bytes = user.footprint.bytes.ranges().first().cloned().unwrap_or(0..block.size);
                let transfer = Transfer {
                    kind: user.footprint.kind,
                    address: block.base + bytes.start,
                    bytes: bytes.end - bytes.start,
                    allocation: Some(block.describe()),
                };
                self.report(
                    free.site,
                    HostProblem::UseAfterFree { transfer, user: Some(user.side()) },
                );
            }
            Conflict::Race { .. } | Conflict::Freed { .. } => {}
        }
    }
}
