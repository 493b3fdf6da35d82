//! The table of allocations, live and lately freed.

use crate::call::Site;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use wavescope_findings::{Allocation, AllocationId, AllocationKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Device,
    /// Allocated in a stream, from a pool.
    StreamOrdered,
    Managed,
    Pinned,
    /// The program's own memory, made known to the device.
    Registered,
    /// A range that something else owns or maps, such as another process.
    Foreign,
    /// Adjoining mappings in a reserved range.
    Mapped,
    /// Part of an allocation. Whether its bytes were written may be followed from its start.
    Piece {
        is_followed: bool,
    },
    /// A module's variable, by its mangled symbol.
    Variable(Arc<str>),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub id: AllocationId,
    pub origin: Origin,
    pub base: u64,
    pub size: u64,
    /// Bytes before and after it that nothing else can occupy.
    pub margins: [u64; 2],
    /// The context or module that takes it along when it goes.
    pub owner: u64,
    pub allocated: Option<Site>,
    pub freed: Option<Site>,
}

impl Block {
    pub fn holds(&self, address: u64, bytes: u64) -> bool {
        address.checked_sub(self.base).is_some_and(|at| at <= self.size && bytes <= self.size - at)
    }

    fn claims(&self, address: u64) -> bool {
        (self.base - self.margins[0]..self.base + self.size + self.margins[1]).contains(&address)
    }

    pub fn is_piece(&self) -> bool {
        matches!(self.origin, Origin::Piece { .. })
    }

    /// Whether the program has to free it.
    pub fn can_leak(&self) -> bool {
        matches!(
            self.origin,
            Origin::Device | Origin::StreamOrdered | Origin::Managed | Origin::Pinned
        )
    }

    pub fn describe(&self) -> Allocation {
        let kind = match &self.origin {
            Origin::Device
            | Origin::StreamOrdered
            | Origin::Foreign
            | Origin::Mapped
            | Origin::Piece { .. } => AllocationKind::Device,
            Origin::Managed => AllocationKind::Managed,
            Origin::Pinned | Origin::Registered => AllocationKind::Pinned,
            Origin::Variable(name) => AllocationKind::Variable(name.to_string()),
        };
        let [allocated, freed] = [self.allocated, self.freed].map(|site| site.map(Site::call));
        Allocation { id: self.id, kind, base: self.base, size: self.size, allocated, freed }
    }
}

#[derive(Default)]
pub struct Blocks {
    by_base: BTreeMap<u64, Block>,
    bases: FxHashMap<AllocationId, u64>,
}

impl Blocks {
    pub fn get(&self, id: AllocationId) -> Option<&Block> {
        self.by_base.get(self.bases.get(&id)?)
    }

    /// The block that holds `address`, or in whose margins it lies.
    pub fn at(&self, address: u64) -> Option<&Block> {
        let below = self.by_base.range(..=address).next_back();
        let above = || self.by_base.range(address..).next();
        let claims = |&(_, block): &(&u64, &Block)| block.claims(address);
        below.filter(claims).or_else(|| above().filter(claims)).map(|(_, block)| block)
    }

    /// In address order.
    pub fn iter(&self) -> impl Iterator<Item = &Block> {
        self.by_base.values()
    }

    /// Replaces the blocks that it overlaps, whose addresses were evidently given out again.
    pub(super) fn insert(&mut self, block: Block) -> Vec<AllocationId> {
        let earlier = self.by_base.range(..block.base + block.size.max(1)).rev().map(|(_, it)| it);
        let overlaps = |it: &&Block| it.base + it.size.max(1) > block.base;
        let replaced: Vec<_> = earlier.take_while(overlaps).map(|it| it.id).collect();
        replaced.iter().for_each(|&id| self.remove(id));
        self.bases.insert(block.id, block.base);
        self.by_base.insert(block.base, block);
        replaced
    }

    pub(super) fn mark_freed(&mut self, id: AllocationId, site: Site) {
        if let Some(block) = self.bases.get(&id).and_then(|base| self.by_base.get_mut(base)) {
            block.freed = Some(site);
        }
    }

    pub(super) fn remove(&mut self, id: AllocationId) {
        if let Some(base) = self.bases.remove(&id) {
            self.by_base.remove(&base);
        }
    }
}
