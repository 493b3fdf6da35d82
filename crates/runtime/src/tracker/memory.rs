//! The host's dealings with memory: allocations, frees, copies, fills and leaks.

use super::history::Operation;
use super::{Block, Origin, State, Step, StreamId, Tracker};
use crate::Area;
use crate::call::Site;
use std::sync::Arc;
use wavescope_findings::{
    AccessKind, AllocationId, Footprint, HostProblem, Pending, StoredValues, Transfer,
};

/// A copy of one word can set or read a flag that a running kernel shares.
const MAX_FLAG_BYTES: u64 = 8;

fn footprint(block: &Block, kind: AccessKind, area: Area) -> Footprint {
    Footprint {
        allocation: block.id,
        trace: Vec::new(),
        kind,
        strong: area.length() <= MAX_FLAG_BYTES,
        bytes: area.flattened().rows(block.base).collect(),
        values: StoredValues::Unknown,
    }
}

impl Tracker {
    /// A block that is allocated in a stream counts as written there, so that a use which is not
    /// ordered after the allocation is a race.
    pub fn allocated(&self, block: Block, stream: Option<StreamId>) {
        crate::plugins::allocated(&block);
        let state = &mut *self.state.lock();
        if self.is_leak(&block) && state.unfreed.insert(block.id) {
            self.reporter.began(Pending::LeakCheck);
        }
        let first_use = stream.zip(block.allocated).map(|(stream, site)| {
            let operation = Operation { moment: state.order.submit(stream), site, kernel: None };
            let all = footprint(&block, AccessKind::Write, Area::linear(block.base, block.size));
            Step::Used(Arc::new(operation), vec![Footprint { strong: false, ..all }])
        });
        let replaced = state.blocks.insert(block);
        replaced.iter().for_each(|&id| self.settle_leak_check(state, id));
        let replaced = replaced.into_iter().map(Step::Forgotten);
        replaced.chain(first_use).for_each(|step| self.enqueue(state, Some(step)));
    }

    /// Whether it would be reported if it stayed as it is.
    fn is_leak(&self, block: &Block) -> bool {
        self.checks().leak && block.allocated.is_some() && block.freed.is_none() && block.can_leak()
    }

    fn settle_leak_check(&self, state: &mut State, id: AllocationId) {
        if state.unfreed.remove(&id) {
            self.reporter.ended(Pending::LeakCheck);
        }
    }

    fn gone(&self, id: AllocationId) {
        crate::plugins::freed(id);
        self.settle_leak_check(&mut self.state.lock(), id);
    }

    /// The live block that starts at `address`, if the call under way may free it. If not, that
    /// is reported.
    pub fn check_free(&self, address: u64, may_free: impl Fn(&Origin) -> bool) -> Option<Block> {
        match self.blocks().at(address).cloned() {
            Some(it) if it.base == address && it.freed.is_none() && may_free(&it.origin) => {
                Some(it)
            }
            block => {
                if self.checks().memory {
                    let allocation = block.as_ref().map(Block::describe);
                    self.report(Site::current(), HostProblem::InvalidFree { address, allocation });
                }
                None
            }
        }
    }

    /// The call under way frees the block: in a stream, or else at once.
    pub fn freed(&self, id: AllocationId, stream: Option<StreamId>) {
        self.gone(id);
        let site = Site::current();
        let state = &mut *self.state.lock();
        state.blocks.mark_freed(id, site);
        let moment = match stream {
            Some(stream) => state.order.submit(stream),
            None => state.order.host_moment(),
        };
        let operation = Arc::new(Operation { moment, site, kernel: None });
        self.enqueue(state, Some(Step::Freed(operation, id)));
    }

    /// The call under way ends a block that the work submitted so far may still use.
    pub fn retired(&self, id: AllocationId) {
        self.gone(id);
        self.blocks().mark_freed(id, Site::current());
    }

    /// The block's addresses may now be used for anything.
    pub fn forget(&self, id: AllocationId) {
        self.gone(id);
        let state = &mut *self.state.lock();
        state.blocks.remove(id);
        self.enqueue(state, Some(Step::Forgotten(id)));
    }

    /// Whether a copy or fill may go ahead, which it may in memory that is not tracked. If not,
    /// that is reported.
    pub fn check_transfer(&self, kind: AccessKind, area: Area) -> bool {
        self.check_transfer_in(area.address, kind, area)
    }

    /// The same for an area that is meant to lie in the block at `origin`.
    pub fn check_transfer_in(&self, origin: u64, kind: AccessKind, area: Area) -> bool {
        let (address, bytes) = (area.address, area.length());
        let is_bad = |it: &Block| bytes > 0 && (it.freed.is_some() || !it.holds(address, bytes));
        let pieces = self.visible_pieces();
        let Some(whole) = self.blocks().at(origin).cloned() else { return true };
        // A pool may itself clear or move all its memory, or what it has not handed out.
        let is_users = |it: &&Block| it.freed.is_none() && bytes != whole.size;
        let piece = pieces.at(origin).filter(is_users).cloned();
        let Some(block) = piece.into_iter().chain([whole]).find(is_bad) else { return true };
        if self.checks().memory {
            let transfer = Transfer { kind, address, bytes, allocation: Some(block.describe()) };
            let problem = match block.freed {
                Some(_) => HostProblem::UseAfterFree { transfer, user: None },
                None => HostProblem::OutOfBounds { transfer },
            };
            self.report(Site::current(), problem);
        }
        false
    }

    /// The call under way has submitted a copy or fill that passed [`Tracker::check_transfer`].
    /// `fill_pattern` has the bytes that a fill repeats, and is empty for a copy.
    pub fn transferred(
        &self,
        stream: StreamId,
        accesses: &[(AccessKind, Area)],
        fill_pattern: &[u8],
    ) {
        let site = Site::current();
        let state = &mut *self.state.lock();
        let operation = Operation { moment: state.order.submit(stream), site, kernel: None };
        let footprints = accesses.iter().filter_map(|&(kind, area)| {
            let block = state.blocks.at(area.address)?;
            block.holds(area.address, area.length()).then(|| Footprint {
                values: StoredValues::from_pattern(fill_pattern, area.address - block.base),
                ..footprint(block, kind, area)
            })
        });
        let step = Step::Used(Arc::new(operation), footprints.collect());
        self.enqueue(state, Some(step));
    }

    /// The copy made at `site` took never-written bytes, from `address` on, to the host.
    pub fn copied_unwritten(&self, site: Site, address: u64, bytes: u64) {
        let allocation = self.object_at(address).as_ref().map(Block::describe);
        let transfer = Transfer { kind: AccessKind::Read, address, bytes, allocation };
        self.report(site, HostProblem::UninitializedCopy(transfer));
    }

    /// Drops the blocks of a context or module that goes, or of all at exit. Those that the
    /// program should have freed are leaks.
    pub fn release_owner(&self, owner: Option<u64>) -> Vec<Block> {
        let is_owned = |block: &&Block| owner.is_none_or(|owner| owner == block.owner);
        let mut owned: Vec<_> = self.blocks().iter().filter(is_owned).cloned().collect();
        owned.sort_by_key(|block| block.id);
        for block in &owned {
            if let Some(site) = block.allocated.filter(|_| self.is_leak(block)) {
                self.report(site, HostProblem::Leak(block.describe()));
            }
            self.forget(block.id);
        }
        owned
    }
}
