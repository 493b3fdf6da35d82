//! Asynchronous accesses to shared memory: copies, and the factors of products. The data moves at
//! once, but until somebody waits for the access, whatever conflicts with it races.
//!
//! From then on it counts as made by the lane that waited, or by a [`Unit`] if several can wait.

use super::access::Batch;
use super::{Aim, watch};
use crate::code::{LANES, first_lane, lanes_of, lanes_where};
use crate::exec::{Core, Key};
use crate::lanes::Pattern;
use crate::race::{Conflict, Knowledge, Stamp, Unit};
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use wavescope_findings::{AccessKind, Distance, Problem};
use wavescope_ir::{FunctionId, Queue, TEAM_WAVES};

/// One wave's access.
#[derive(Clone)]
pub(super) struct Pending {
    pub wave: usize,
    pub queue: Queue,
    pub step: usize,
    pub aim: Aim,
    offsets: [u32; LANES],
    pub lanes: u32,
    /// How often each lane had committed before.
    batches: [u32; LANES],
    /// Zero until it is given one.
    event: u64,
}

/// The class of an access, and the group and lane that made it.
type Maker = (u32, (u32, u32));

/// What is in flight at one word.
#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    writer: Option<Maker>,
    last_reader: Maker,
    readers: u32,
}

#[derive(Clone, Default)]
pub(super) struct WaveQueues {
    /// For each queue and lane.
    commits: [[u32; LANES]; 3],
    /// Its lanes' copies that were tied to a barrier and are complete.
    pub tied: Knowledge,
    /// The products of its team that are complete.
    products: Knowledge,
    /// How many of its batches of products it has waited for.
    awaited: u32,
    /// The site and batch of each product's last run, by its place in the module.
    issued: FxHashMap<(FunctionId, u32), (SiteId, u32)>,
}

/// What a group's lanes have started, and tied to no barrier.
#[derive(Default)]
pub(crate) struct PendingCopies {
    pub(super) list: Vec<Pending>,
    waves: Vec<WaveQueues>,
}

impl PendingCopies {
    pub fn clear(&mut self) {
        self.list.clear();
        self.waves.clear();
    }

    pub(super) fn of(&mut self, wave: usize) -> &mut WaveQueues {
        self.waves.resize_with(self.waves.len().max(wave + 1), Default::default);
        &mut self.waves[wave]
    }

    pub(super) fn name_latest(&mut self, wave: usize, lanes: u32, name: u64) {
        let is_latest =
            |it: &&mut Pending| it.wave == wave && it.event == 0 && it.lanes & lanes != 0;
        self.list.iter_mut().filter(is_latest).for_each(|copy| copy.event = name);
    }
}

/// Takes the lanes that `chosen` gives out of each access.
pub(super) fn take(list: &mut Vec<Pending>, chosen: impl Fn(&Pending) -> u32) -> Vec<Pending> {
    let mut taken = Vec::new();
    list.retain_mut(|it| {
        let lanes = chosen(it) & it.lanes;
        taken.extend((lanes != 0).then(|| Pending { lanes, ..it.clone() }));
        it.lanes &= !lanes;
        it.lanes != 0
    });
    taken
}

fn words(batch: &Batch<'_>, lane: usize) -> std::ops::Range<usize> {
    let start = batch.position(lane, 0) as usize;
    start / 4..(start + batch.step.access.bytes() as usize).div_ceil(4)
}

impl Core<'_> {
    /// `starts` is false once the access is complete.
    fn mark(&mut self, batch: &Batch<'_>, starts: bool) {
        let (group, first) = (self.group.index as u32, self.wave.index * LANES);
        let memory = &mut self.group.in_flight;
        for lane in lanes_of(batch.lanes) {
            let (words, maker) =
                (words(batch, lane), (batch.step.class, (group, (first + lane) as u32)));
            memory.marks.resize(memory.marks.len().max(words.end), Mark::default());
            for mark in &mut memory.marks[words] {
                match (batch.step.kind, starts) {
                    (AccessKind::Read, true) => {
                        (mark.last_reader, mark.readers) = (maker, mark.readers + 1)
                    }
                    (AccessKind::Read, false) => mark.readers -= 1,
                    _ => mark.writer = starts.then_some(maker),
                }
            }
        }
        let count = batch.lanes.count_ones();
        memory.marked = if starts { memory.marked + count } else { memory.marked - count };
        self.attention =
            self.attention & !watch::COPYING | if memory.marked > 0 { watch::COPYING } else { 0 };
    }

    pub(super) fn begin_copies(&mut self, batch: &Batch<'_>, step: usize, queue: Queue) {
        self.mark(batch, true);
        let (wave, copies) = (self.wave.index, &mut self.group.copies);
        let (aim, offsets, batches) =
            (batch.aim.clone(), batch.pattern.offsets, copies.of(wave).commits[queue as usize]);
        copies.list.push(Pending {
            wave,
            queue,
            step,
            aim,
            offsets,
            lanes: batch.lanes,
            batches,
            event: 0,
        });
    }

    pub(super) fn check_pending_copies(&mut self, batch: &Batch<'_>) {
        let writes = batch.step.kind != AccessKind::Read;
        let rival =
            |mark: &Mark| mark.writer.or((writes && mark.readers > 0).then_some(mark.last_reader));
        for lane in lanes_of(batch.lanes) {
            let found =
                words(batch, lane).find_map(|word| rival(self.group.in_flight.marks.get(word)?));
            let Some((other_class, (group, other))) = found else { continue };
            let distance =
                match (other as usize / LANES == self.wave.index, other as usize % LANES == lane) {
                    _ if group != self.group.index as u32 => Distance::OtherGroup,
                    (true, true) => Distance::SameLane,
                    (true, false) => Distance::SameWave,
                    _ => Distance::SameGroup,
                };
            let conflict = Conflict {
                lanes: 1 << lane,
                element: 0,
                other_class,
                other: Some((group, other)),
                distance,
            };
            self.report_race(batch, lane, conflict, self.missing_wait(other_class));
        }
    }

    /// Records the accesses as made now, by this unit or else by their own lanes.
    pub(super) fn complete(&mut self, accesses: Vec<Pending>, unit: Option<Stamp>) {
        for Pending { step, aim, offsets, lanes, .. } in accesses {
            let step = &self.kernel.accesses[step];
            let pattern = Pattern { offsets, stride: step.access.bytes(), follows: 0, repeats: 0 };
            let batch = Batch { step, aim: &aim, pattern: &pattern, lanes };
            self.mark(&batch, false);
            self.completing = Some(unit.unwrap_or(self.wave.clock.stamp(&self.group.clock)));
            self.commit_tracked(&batch, lanes, false);
            self.completing = None;
        }
    }

    pub(super) fn complete_named_copies(&mut self, name: u64) {
        let (wave, lanes) = (self.wave.index, self.wave.lanes);
        let named = take(&mut self.group.copies.list, |it| {
            if (it.wave, it.event) == (wave, name) { lanes } else { 0 }
        });
        self.complete(named, None);
    }

    pub(crate) fn commit_copies(&mut self, queue: Queue) {
        let commits = &mut self.group.copies.of(self.wave.index).commits[queue as usize];
        lanes_of(self.wave.lanes).for_each(|lane| commits[lane] += 1);
    }

    pub(crate) fn wait_for_copies(&mut self, queue: Queue, still_pending: u32) {
        let (wave, lanes) = (self.wave.index, self.wave.lanes);
        let awaited = self.group.copies.of(wave).commits[queue as usize]
            .map(|it| it.saturating_sub(still_pending));
        if queue == Queue::Products {
            return self.wait_for_products(awaited[first_lane(lanes)]);
        }
        let due = |it: &Pending| match (it.wave, it.queue) == (wave, queue) {
            true => lanes_where(it.lanes & lanes, |lane| it.batches[lane] < awaited[lane]),
            false => 0,
        };
        let own = take(&mut self.group.copies.list, due);
        self.complete(own, None);
        if queue == Queue::Copies {
            self.complete_tied(|_, it| due(it));
            self.wave.clock.learn(lanes, true, &self.group.copies.of(wave).tied);
        }
    }

    fn wait_for_products(&mut self, awaited: u32) {
        let (size, wave) = (TEAM_WAVES as usize, self.wave.index);
        let is_due = |it: &Pending| {
            (it.wave / size, it.queue) == (wave / size, Queue::Products)
                && it.batches[first_lane(it.lanes)] < awaited
        };
        let due = take(&mut self.group.copies.list, |it| if is_due(it) { u32::MAX } else { 0 });
        if !due.is_empty() {
            let (stamp, known) = self.group.clock.complete(Unit::Team(wave / size));
            self.complete(due, Some(stamp));
            (0..size).for_each(|member| {
                self.group.copies.of(wave / size * size + member).products = known.clone()
            });
        }
        let own = self.group.copies.of(wave);
        own.awaited = own.awaited.max(awaited);
        self.wave.clock.learn(self.wave.lanes, true, &own.products);
    }

    pub(crate) fn note_product(&mut self, site: SiteId) {
        let own = self.group.copies.of(self.wave.index);
        let batch = own.commits[Queue::Products as usize][first_lane(self.wave.lanes)];
        own.issued.insert(self.kernel.sites.place(site), (site, batch));
    }

    pub(crate) fn product_in_flight(&mut self, place: (FunctionId, u32)) -> Option<SiteId> {
        let own = self.group.copies.of(self.wave.index);
        own.issued.get(&place).filter(|(_, batch)| *batch >= own.awaited).map(|&(site, _)| site)
    }

    /// The group has ended, and its memory is gone. No copy may still be reading that.
    pub(super) fn report_unread_sources(&mut self) {
        for copy in std::mem::take(&mut self.group.copies.list) {
            let step = &self.kernel.accesses[copy.step];
            if copy.queue == Queue::BulkCopies && step.kind == AccessKind::Read {
                self.with_wave(copy.wave, |core| {
                    core.report(Key::at(step.site, "copy"), copy.lanes, |_| Problem::UnawaitedCopy)
                });
            }
        }
    }
}
