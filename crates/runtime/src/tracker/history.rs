//! Finds conflicts between operations that nothing orders: races, and uses that a free overtakes.
//!
//! Each allocation keeps its uses by stream, until the host has waited for them. A long run of
//! uses that nobody waits for is merged, pair by pair, under the earlier use's tick: so time stays
//! near linear, and a race with the later of two old uses can be missed but none is invented.
//! Two kernels of which one reads, atomically or volatile, what the other so writes are taken to
//! synchronise by themselves.

use super::order::{Moment, StreamId};
use crate::call::Site;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use wavescope_findings::{AccessKind, AllocationId, Footprint, Side};

/// This many of a stream's latest uses of an allocation are never merged.
const EXACT_USES: usize = 32;

/// A launch, copy, fill, allocation or free.
#[derive(Debug)]
pub struct Operation {
    pub moment: Moment,
    pub site: Site,
    pub kernel: Option<Arc<str>>,
}

pub struct Use {
    pub operation: Arc<Operation>,
    pub footprint: Footprint,
    /// How often it was merged. Only equals are, as in a binary counter.
    level: u8,
}

pub enum Conflict<'a> {
    Race { earlier: &'a Use, later: &'a Use, offset: u64 },
    Freed { user: &'a Use, free: &'a Operation },
}

struct StreamUses {
    stream: StreamId,
    uses: VecDeque<Use>,
    merge_at: usize,
}

#[derive(Default)]
struct Uses {
    streams: Vec<StreamUses>,
    free: Option<Arc<Operation>>,
}

/// Operations are added in the order in which they were submitted, or nearly so.
#[derive(Default)]
pub struct History(FxHashMap<AllocationId, Uses>);

impl Operation {
    fn follows(&self, other: &Operation) -> bool {
        self.moment.follows(other.moment.stream, other.moment.tick)
    }
}

impl Use {
    pub fn side(&self) -> Side {
        let Operation { moment, site, kernel } = &*self.operation;
        let kernel = kernel.as_ref().map(|name| (name.to_string(), self.footprint.trace.clone()));
        Side { kind: self.footprint.kind, call: site.call(), kernel, stream: moment.number }
    }

    /// Returns a byte that both access and at least one writes, unless both store one value there.
    fn find_conflicting_byte(&self, other: &Use) -> Option<u64> {
        let (own, other) = (&self.footprint, &other.footprint);
        let writes = own.kind != AccessKind::Read || other.kind != AccessKind::Read;
        writes.then(|| own.values.find_difference(&other.values, [&own.bytes, &other.bytes]))?
    }

    fn is_repeated_by(&self, later: &Use) -> bool {
        let (own, later) = (&self.footprint, &later.footprint);
        own.bytes == later.bytes && own.values == later.values
    }

    /// Whether both may touch one byte at once. A word that is copied may be a kernel's flag, but
    /// not its counter.
    fn tolerates(&self, other: &Use) -> bool {
        let is_flag =
            |it: &Use| it.operation.kernel.is_some() && it.footprint.kind != AccessKind::Atomic;
        let both_kernels = self.operation.kernel.is_some() && other.operation.kernel.is_some();
        self.footprint.strong
            && other.footprint.strong
            && (both_kernels || is_flag(self) || is_flag(other))
    }
}

impl Uses {
    fn unordered_with<'a>(&'a self, operation: &'a Operation) -> impl Iterator<Item = &'a Use> {
        let pending = move |it: &'a StreamUses| {
            it.uses.iter().rev().take_while(move |used| !operation.follows(&used.operation))
        };
        self.streams.iter().flat_map(pending).filter(|used| !used.operation.follows(operation))
    }

    fn push(&mut self, used: Use) {
        let Moment { stream, horizon, .. } = &used.operation.moment;
        self.streams.retain_mut(|it| {
            let done = horizon.get(it.stream);
            while it.uses.pop_front_if(|old| old.operation.moment.tick <= done).is_some() {}
            it.stream == *stream || !it.uses.is_empty()
        });
        let index = self.streams.iter().position(|it| it.stream == *stream).unwrap_or_else(|| {
            let merge_at = 2 * EXACT_USES;
            self.streams.push(StreamUses { stream: *stream, uses: VecDeque::new(), merge_at });
            self.streams.len() - 1
        });
        let own = &mut self.streams[index];
        own.uses.push_back(used);
        if own.uses.len() >= own.merge_at {
            own.merge_old();
        }
    }
}

impl StreamUses {
    fn merge_old(&mut self) {
        let recent = self.uses.split_off(self.uses.len() - EXACT_USES);
        let mut kept: Vec<Option<Use>> = Vec::new();
        let mut unpaired = FxHashMap::default();
        for used in self.uses.drain(..) {
            let Footprint { trace, kind, strong, .. } = &used.footprint;
            let key = (used.operation.site, trace.clone(), *kind, *strong, used.level);
            let earlier = unpaired.remove(&key).map(|index: usize| &mut kept[index]);
            match earlier {
                Some(Some(earlier)) if !earlier.is_repeated_by(&used) => {
                    let both = [&earlier.footprint.bytes, &used.footprint.bytes];
                    earlier.footprint.values =
                        earlier.footprint.values.merge(&used.footprint.values, both);
                    earlier.footprint.bytes =
                        both.iter().flat_map(|it| it.ranges()).cloned().collect();
                    earlier.level += 1;
                }
                _ => {
                    // A repetition makes the earlier use needless, and loses nothing.
                    earlier.map(Option::take);
                    unpaired.insert(key, kept.len());
                    kept.push(Some(used));
                }
            }
        }
        self.uses = kept.into_iter().flatten().chain(recent).collect();
        self.merge_at = self.uses.len() * 3 / 2 + EXACT_USES;
    }
}

impl History {
    pub fn add_uses(
        &mut self,
        operation: &Arc<Operation>,
        footprints: Vec<Footprint>,
        mut report: impl FnMut(Conflict<'_>),
    ) {
        let new_use = |footprint| Use { operation: operation.clone(), footprint, level: 0 };
        let new_uses: Vec<_> = footprints.into_iter().map(new_use).collect();
        let (mut races, mut partners) = (Vec::new(), Vec::new());
        for later in &new_uses {
            let Some(uses) = self.0.get(&later.footprint.allocation) else { continue };
            if let Some(free) = uses.free.as_ref().filter(|free| !free.follows(operation)) {
                report(Conflict::Freed { user: later, free });
            }
            for earlier in uses.unordered_with(operation) {
                let Some(offset) = earlier.find_conflicting_byte(later) else { continue };
                if !earlier.tolerates(later) {
                    races.push((earlier, later, offset));
                } else if [earlier, later].iter().any(|it| it.footprint.kind == AccessKind::Read) {
                    partners.push(earlier.operation.moment.stream);
                }
            }
        }
        for (earlier, later, offset) in races {
            if !partners.contains(&earlier.operation.moment.stream) {
                report(Conflict::Race { earlier, later, offset });
            }
        }
        for used in new_uses {
            self.0.entry(used.footprint.allocation).or_default().push(used);
        }
    }

    pub fn add_free(
        &mut self,
        allocation: AllocationId,
        free: Arc<Operation>,
        mut report: impl FnMut(Conflict<'_>),
    ) {
        let uses = self.0.entry(allocation).or_default();
        for user in uses.unordered_with(&free) {
            report(Conflict::Freed { user, free: &free });
        }
        *uses = Uses { streams: Vec::new(), free: Some(free) };
    }

    pub fn forget(&mut self, allocation: AllocationId) {
        self.0.remove(&allocation);
    }
}
