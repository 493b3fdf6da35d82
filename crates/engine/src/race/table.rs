//! The exact record: for each element and class, the accesses that no later one of that class
//! follows. Lanes in a row share one entry for a whole line.

use super::clocks::Stamp;
use super::{Conflict, Hazard, Segment, View, Who, hazard};
use crate::code::{Class, LANES, first_lane, lanes_of, lanes_where};
use rustc_hash::FxHashMap;
use wavescope_findings::{AccessKind, Distance};

const NONE: u32 = u32::MAX;
/// A list up to this long is pruned at every access, and a longer one when it doubles.
const SHORT_LIST: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    stamp: Stamp,
    lanes: u32,
}

/// An element's entries. With no lanes, `stamp.time` indexes [`Table::lists`].
type Cell = Entry;

#[derive(Clone, Copy)]
enum Holders {
    Row(Stamp, Who),
    /// Indexes [`Table::cells`].
    Cells(u32),
}

/// What one class did to one line.
#[derive(Clone, Copy)]
struct Layer {
    class: u32,
    next: u32,
    /// The elements that have holders.
    touched: u32,
    /// Those that have since been given another value.
    stale: u32,
    /// Those touched since the group began.
    ever: u32,
    /// The group's floor when `touched` was last emptied.
    floor: u32,
    holders: Holders,
}

#[derive(Default)]
pub(crate) struct Table {
    lines: FxHashMap<u64, u32>,
    layers: Vec<Layer>,
    cells: Vec<[Cell; LANES]>,
    lists: Vec<Vec<Entry>>,
    free_cells: Vec<u32>,
    free_lists: Vec<u32>,
}

/// One wave's access.
#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    pub view: View<'a>,
    pub classes: &'a [Class],
    pub class: u32,
    pub now: Stamp,
    /// Only this group uses the table, so a barrier makes all of it history.
    pub private: bool,
    /// Nothing but a barrier orders two waves, so two waves' accesses stand for all.
    pub coarse: bool,
    /// Of these lanes of a store, those that change memory. None if equal values race too.
    pub changing: Option<&'a dyn Fn(u32) -> u32>,
    /// If not, it is only checked.
    pub records: bool,
}

impl Visit<'_> {
    /// Those of `overlap` that may race, given that equal stores do not. Updates `stale`.
    #[inline]
    pub(super) fn differing(
        &self,
        other: &Class,
        segment: &Segment,
        overlap: u32,
        stale: &mut u32,
    ) -> u32 {
        match self.changing {
            Some(changing) if other.kind == AccessKind::Write && other.reads.is_none() => {
                *stale |= segment.elements_of(changing(segment.lanes_at(overlap))) & overlap;
                overlap & *stale
            }
            _ => overlap,
        }
    }

    /// The lanes of the entry that no lane of `by` comes after.
    fn unsuperseded(&self, entry: Entry, by: u32) -> u32 {
        let unknown = self.view.unknown_to_wave(entry.stamp, entry.lanes);
        lanes_of(by)
            .fold(unknown, |lanes, lane| self.view.unknown_to_lane(lane, entry.stamp, lanes))
    }
}

impl Table {
    pub fn clear(&mut self) {
        if !self.layers.is_empty() {
            self.lines.clear();
            self.layers.clear();
            self.cells.clear();
            self.lists.clear();
            self.free_cells.clear();
            self.free_lists.clear();
        }
    }

    /// The elements of a line that this class has touched, given what [`Table::visit`] returned.
    #[inline]
    pub fn ever(&self, mut index: u32, class: u32) -> u32 {
        while let Some(layer) = self.layers.get(index as usize) {
            if layer.class == class {
                return layer.ever;
            }
            index = layer.next;
        }
        0
    }

    /// Checks and records an access to the line `key`. Returns a handle on that line, and the
    /// elements that this class had not touched before.
    #[inline]
    pub fn visit(
        &mut self,
        key: u64,
        segment: &Segment,
        visit: &Visit<'_>,
        conflicts: &mut Vec<Conflict>,
    ) -> (u32, u32) {
        let (fresh, floor) = (self.layers.len() as u32, visit.view.floor());
        let mut index = match visit.records {
            true => *self.lines.entry(key).or_insert(fresh),
            false => self.lines.get(&key).copied().unwrap_or(NONE),
        };
        let first = index;
        let (mut own, mut last) = (NONE, NONE);
        while let Some(layer) = self.layers.get(index as usize) {
            if visit.private && layer.floor != floor {
                self.empty(index);
                self.layers[index as usize].floor = floor;
            } else if layer.touched & segment.elements != 0 {
                self.check(index, segment, visit, conflicts);
            }
            let layer = &self.layers[index as usize];
            own = if layer.class == visit.class { index } else { own };
            (last, index) = (index, layer.next);
        }
        if !visit.records {
            return (first, 0);
        }
        if own != NONE {
            let new = segment.elements & !self.layers[own as usize].ever;
            self.record(own, segment, visit);
            return (first, new);
        }
        if let Some(layer) = self.layers.get_mut(last as usize) {
            layer.next = fresh;
        }
        let (touched, holders) = (segment.elements, Holders::Row(visit.now, segment.who));
        self.layers.push(Layer {
            class: visit.class,
            next: NONE,
            touched,
            stale: 0,
            ever: touched,
            floor,
            holders,
        });
        (first, touched)
    }

    fn empty(&mut self, index: u32) {
        let layer = &mut self.layers[index as usize];
        if let Holders::Cells(cells) =
            std::mem::replace(&mut layer.holders, Holders::Row(Stamp::default(), Who::All(0)))
        {
            let held = lanes_of(layer.touched).map(|element| self.cells[cells as usize][element]);
            self.free_lists.extend(held.filter(|cell| cell.lanes == 0).map(|cell| cell.stamp.time));
            self.free_cells.push(cells);
        }
        (layer.touched, layer.stale) = (0, 0);
    }

    #[inline]
    fn check(
        &mut self,
        index: u32,
        segment: &Segment,
        visit: &Visit<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let layer = &mut self.layers[index as usize];
        let (view, other) = (&visit.view, &visit.classes[layer.class as usize]);
        let hazard = hazard(&visit.classes[visit.class as usize], other, view.in_shared);
        if hazard == Hazard::Never || hazard == Hazard::BetweenGroups && visit.private {
            return;
        }
        let overlap =
            visit.differing(other, segment, layer.touched & segment.elements, &mut layer.stale);
        if let Holders::Row(stamp, who) = layer.holders
            && (view.is_own_wave(stamp) && who == segment.who && who.is_one_lane_each()
                || view.unknown_to_wave(stamp, u32::MAX) == 0)
        {
            return;
        }
        self.check_elements(index, overlap, hazard, segment, visit, conflicts);
    }

    fn check_elements(
        &mut self,
        index: u32,
        overlap: u32,
        hazard: Hazard,
        segment: &Segment,
        visit: &Visit<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let (layer, view) = (self.layers[index as usize], &visit.view);
        let mut found: [Option<Conflict>; 3] = [None; 3];
        for element in lanes_of(overlap) {
            let cell = match layer.holders {
                Holders::Row(stamp, who) => Entry { stamp, lanes: who.at(element) },
                Holders::Cells(cells) => self.cells[cells as usize][element],
            };
            let entries = if cell.lanes == 0 {
                &self.lists[cell.stamp.time as usize]
            } else {
                std::slice::from_ref(&cell)
            };
            let mut ordered = true;
            for &Entry { stamp, lanes } in entries {
                let unknown = view.unknown_to_wave(stamp, lanes);
                let same_group = stamp.group == view.group.group;
                if unknown == 0 || same_group && hazard == Hazard::BetweenGroups {
                    ordered &= unknown == 0;
                    continue;
                }
                let racing = lanes_where(segment.who.at(element), |lane| {
                    view.unknown_to_lane(lane, stamp, unknown) != 0
                });
                if racing != 0 {
                    let other_lane =
                        first_lane(view.unknown_to_lane(first_lane(racing), stamp, unknown)) as u32;
                    let (slot, distance) = match (same_group, view.is_own_wave(stamp)) {
                        (false, _) => (0, Distance::OtherGroup),
                        (_, false) => (1, Distance::SameGroup),
                        _ => (2, Distance::SameWave),
                    };
                    let other =
                        Some((stamp.group, u32::from(stamp.wave) * LANES as u32 + other_lane));
                    let first = Conflict {
                        lanes: 0,
                        element: element as u32,
                        other_class: layer.class,
                        other,
                        distance,
                    };
                    found[slot].get_or_insert(first).lanes |= racing;
                    ordered = false;
                }
            }
            // A plain store that follows them all races with whatever they would.
            let supersedes = visit.classes[visit.class as usize].kind == AccessKind::Write
                && hazard == Hazard::Always;
            if entries.len() > LANES && ordered && supersedes {
                let list = &mut self.lists[cell.stamp.time as usize];
                *list = list.split_off(list.len() - 1);
            }
        }
        conflicts.extend(found.into_iter().flatten());
    }

    #[inline]
    fn record(&mut self, index: u32, segment: &Segment, visit: &Visit<'_>) {
        let (layer, now) = (&mut self.layers[index as usize], visit.now);
        layer.ever |= segment.elements;
        if let Holders::Row(stamp, who) = layer.holders {
            let covers = layer.touched & !segment.elements == 0;
            let same_lanes = who == segment.who && visit.view.is_own_wave(stamp);
            let who = match (who, segment.who) {
                _ if same_lanes && stamp == now => Some(who),
                (Who::All(old), Who::All(new))
                    if stamp == now && layer.touched == segment.elements =>
                {
                    Some(Who::All(old | new))
                }
                _ if layer.touched == 0
                    || covers
                        && (same_lanes || visit.view.unknown_to_wave(stamp, u32::MAX) == 0) =>
                {
                    layer.stale = 0;
                    Some(segment.who)
                }
                _ => None,
            };
            if let Some(who) = who {
                layer.holders = Holders::Row(now, who);
                layer.touched |= segment.elements;
                return;
            }
        }
        self.record_elements(index, segment, visit);
    }

    fn record_elements(&mut self, index: u32, segment: &Segment, visit: &Visit<'_>) {
        let (layer, now) = (&mut self.layers[index as usize], visit.now);
        let cells = match layer.holders {
            Holders::Cells(cells) => cells,
            Holders::Row(stamp, who) => {
                let cells = self.free_cells.pop().unwrap_or_else(|| {
                    self.cells.push(Default::default());
                    self.cells.len() as u32 - 1
                });
                let line = &mut self.cells[cells as usize];
                lanes_of(layer.touched)
                    .for_each(|element| line[element] = Entry { stamp, lanes: who.at(element) });
                layer.holders = Holders::Cells(cells);
                cells
            }
        };
        let line = &mut self.cells[cells as usize];
        for element in lanes_of(segment.elements & !layer.touched) {
            line[element] = Entry { stamp: now, lanes: segment.who.at(element) };
        }
        for element in lanes_of(segment.elements & layer.touched) {
            let (cell, new) =
                (&mut line[element], Entry { stamp: now, lanes: segment.who.at(element) });
            if cell.lanes != 0 && cell.stamp == now {
                cell.lanes |= new.lanes;
                continue;
            }
            let alone = if cell.lanes == 0 {
                add(&mut self.lists[cell.stamp.time as usize], new, visit)
            } else if let lanes @ 1.. = visit.unsuperseded(*cell, new.lanes) {
                let list = self.free_lists.pop().unwrap_or_else(|| {
                    self.lists.push(Vec::new());
                    self.lists.len() as u32 - 1
                });
                self.lists[list as usize].clear();
                self.lists[list as usize].extend([Entry { lanes, ..*cell }, new]);
                *cell = Entry { stamp: Stamp { time: list, ..now }, lanes: 0 };
                false
            } else {
                *cell = new;
                true
            };
            layer.stale &= !(u32::from(alone) << element);
        }
        layer.touched |= segment.elements;
    }
}

/// Tells whether the new entry replaced all the others.
fn add(list: &mut Vec<Entry>, new: Entry, visit: &Visit<'_>) -> bool {
    let (first, last) = (list[0], list.len() - 1);
    if visit.coarse && first.stamp.wave != list[last].stamp.wave {
        return false;
    }
    if list[last].stamp == new.stamp {
        list[last].lanes |= new.lanes;
        return false;
    }
    if list.len() <= SHORT_LIST || list.len() == list.capacity() {
        list.retain_mut(|entry| {
            entry.lanes = visit.unsuperseded(*entry, new.lanes);
            entry.lanes != 0
        });
        if list.len() > SHORT_LIST {
            keep_latest_of_each_lane(list);
            list.reserve(list.len());
        }
    }
    list.push(new);
    list.len() == 1
}

fn keep_latest_of_each_lane(list: &mut Vec<Entry>) {
    list.sort_unstable_by_key(|entry| std::cmp::Reverse(entry.stamp));
    let (mut wave, mut seen) = (None, 0);
    list.retain_mut(|entry| {
        if wave.replace((entry.stamp.group, entry.stamp.wave))
            != Some((entry.stamp.group, entry.stamp.wave))
        {
            seen = 0;
        }
        entry.lanes &= !seen;
        seen |= entry.lanes;
        entry.lanes != 0
    });
}
