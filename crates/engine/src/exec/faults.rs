//! Collects faults: one for each mistake, with a count, described by its lowest lane.

use super::Core;
use crate::code::{LANES, first_lane};
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavescope_findings::{Distance, Fault, Problem};

/// What makes two faults the same mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    site: SiteId,
    what: &'static str,
    other: u32,
}

impl Key {
    pub fn at(site: SiteId, what: &'static str) -> Key {
        Key::between(site, what, u32::MAX)
    }

    /// `other` tells apart the places that the fault also involves.
    pub fn between(site: SiteId, what: &'static str, other: u32) -> Key {
        Key { site, what, other }
    }
}

struct Entry {
    fault: Fault,
    /// The distance of a race, then the group and lane that `fault` describes. The lowest is kept.
    priority: (Reverse<Option<Distance>>, u64, u32),
    suppressed: bool,
}

#[derive(Default)]
pub(super) struct FaultLog(FxHashMap<Key, Entry>);

impl FaultLog {
    pub fn merge(logs: Vec<FaultLog>) -> Vec<Fault> {
        let mut merged = BTreeMap::<Key, Entry>::new();
        for (key, mut entry) in logs.into_iter().flat_map(|log| log.0) {
            if let Some(other) = merged.remove(&key) {
                let count = entry.fault.count + other.fault.count;
                entry = if other.priority < entry.priority { other } else { entry };
                entry.fault.count = count;
            }
            merged.insert(key, entry);
        }
        merged.into_values().map(|entry| entry.fault).collect()
    }
}

impl Core<'_> {
    /// Counts a fault by these lanes of the running wave. Tells whether the user suppressed it.
    pub(crate) fn report(
        &mut self,
        key: Key,
        lanes: u32,
        problem: impl FnOnce(&Core<'_>) -> Problem,
    ) -> bool {
        self.report_at(key, key.site, first_lane(lanes), lanes.count_ones().into(), problem)
    }

    pub(crate) fn report_at(
        &mut self,
        key: Key,
        site: SiteId,
        lane: usize,
        count: u64,
        problem: impl FnOnce(&Core<'_>) -> Problem,
    ) -> bool {
        self.report_widest(key, None, site, lane, count, problem)
    }

    /// Like [`Core::report_at`], for a race between lanes at this `distance`. The widest one is
    /// described, since only the synchronisation that it lacks removes the others too.
    pub(crate) fn report_widest(
        &mut self,
        key: Key,
        distance: Option<Distance>,
        site: SiteId,
        lane: usize,
        count: u64,
        problem: impl FnOnce(&Core<'_>) -> Problem,
    ) -> bool {
        let (group, lane_in_group) = (self.group.index, (self.wave.index * LANES + lane) as u32);
        let priority = (Reverse(distance), group, lane_in_group);
        let known = self.faults.0.get_mut(&key).map(|entry| {
            entry.fault.count += count;
            (entry.priority, entry.fault.count, entry.suppressed)
        });
        if let Some((earlier, _, suppressed)) = known
            && earlier <= priority
        {
            return suppressed;
        }
        let trace = self.wave.trace(self.kernel, site, lane);
        let thread = self.run.thread(group, lane_in_group);
        let count = known.map_or(count, |(_, total, _)| total);
        let fault = Fault { problem: problem(self), trace, thread, count };
        let suppressed = known
            .map_or_else(|| self.run.host.is_suppressed(&fault), |(.., suppressed)| suppressed);
        let is_new = known.is_none_or(|(earlier, ..)| earlier.0 != priority.0);
        if is_new && self.run.results().noticed.insert((key, distance)) {
            self.run.host.notice(&fault);
        }
        self.faults.0.insert(key, Entry { fault, priority, suppressed });
        suppressed
    }
}
