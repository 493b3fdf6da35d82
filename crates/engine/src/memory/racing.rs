//! Runs an access under the race check. Data moves while the record's lock is held, so that
//! stores on different cores compare their values in one order.

use super::access::Batch;
use super::retarget::describe;
use super::{Bank, Object};
use crate::code::{Class, MemoryStep, Strength, Synchrony, first_lane, lanes_of, lanes_where};
use crate::exec::{Core, Key};
use crate::race::{Conflict, Lock, Page, Pages, Segment, Stamp, View, Visit, surroundings};
use wavescope_findings::{AccessKind, Distance, MemoryAccess, Missing, Problem, Race};
use wavescope_ir::{Instruction, Op, Queue};

/// Elements are counted from the aligned address before an object, so that lines split no aligned access.
const LINE_ALIGNMENT: u64 = 32;

/// A group with more first touches than this uses its table for all.
const MOST_FIRST_TOUCHES: usize = 1 << 16;

/// A group's accesses to global elements that nothing had touched. They cannot race with anything
/// earlier, and most groups end before anything touches those elements again. So they are just
/// listed, and go into the group's table only then.
#[derive(Default)]
pub(crate) struct FirstTouches {
    list: Vec<(u64, Segment, u32, Stamp)>,
    closed: bool,
}

impl FirstTouches {
    pub fn reopen(&mut self) {
        self.list.clear();
        self.closed = false;
    }
}

fn key(object: &Object, segment: &Segment) -> u64 {
    object.number << 40 | segment.line
}

#[inline]
fn page(object: &Object, line: u64) -> &Lock<Page> {
    let lines = || ((object.size + LINE_ALIGNMENT + 4) >> object.usage.element_shift()) / 32 + 1;
    object.pages.get_or_init(|| Pages::new(lines())).page(line)
}

impl Core<'_> {
    /// Checks and records the lanes' accesses, and makes them if `commits`.
    pub(super) fn commit_tracked(&mut self, batch: &Batch<'_>, lanes: u32, commits: bool) {
        let (step, object) = (batch.step, &batch.aim.object);
        if let Some(as_read) = step.as_read.as_ref().filter(|_| commits) {
            return self.commit_compare_exchange(batch, lanes, as_read);
        }
        let shift = object.usage.element_shift();
        let width = step.access.bytes() >> shift;
        let origin = object.address % LINE_ALIGNMENT + batch.aim.start;
        let is_used = |element: usize| {
            step.used >> (((element as u32 % width) << shift) / step.access.ty.bytes()) & 1 == 1
        };
        // An unaligned access comes alone, and counts from the element that it starts in. That
        // makes no two accesses meet that are apart.
        let start = (origin + u64::from(batch.pattern.offsets[first_lane(lanes)])) >> shift;
        let skew = start as u32 & (width - 1);
        let used = if step.has_unused() { lanes_where(u32::MAX, is_used) } else { u32::MAX };
        let used = used.rotate_left(skew);
        let trim = |segment: Segment| Segment { elements: segment.elements & used, ..segment };
        // Only a store to memory that another core can reach has to move its data piecemeal.
        let piecemeal = commits && step.kind == AccessKind::Write;
        let in_step_until = self.wave.clock.in_step_until;
        if in_step_until != 0 && step.kind == AccessKind::Write {
            let until = self.store_follows.unwrap_or_else(|| self.begin_store_in_step(step.class));
            (self.wave.clock.in_step_until, self.store_follows) = (until, Some(until));
        }
        let is_scattered = ((batch.pattern.follows & lanes).count_ones() < 8)
            && batch.pattern.repeats & lanes == 0;
        if let spill @ 1.. = (start as u32 % 32 + width).saturating_sub(32) {
            let next_line = Segment::shared_by(lanes, start.next_multiple_of(32), spill);
            self.visit(batch, &trim(next_line), false);
        }
        let rest = match piecemeal && is_scattered && self.uses_pages() && !step.is_strong_vector()
        {
            true => self.store_first_touches(batch, lanes, origin),
            false => lanes,
        };
        for row in batch.pattern.rows(rest, 16 << shift) {
            let mut element = (origin + u64::from(row.offset)) >> shift;
            if row.stride == 0 {
                let mut rest = row.lanes();
                while rest != 0 {
                    let alike = if row.count == 1 { rest } else { self.lanes_alike(batch, rest) };
                    self.visit(batch, &trim(Segment::shared_by(alike, element, width)), piecemeal);
                    rest &= !alike;
                }
                continue;
            }
            let apart = row.stride.trailing_zeros() - shift;
            let (mut lane, end) = (row.lane, row.lane + row.count);
            while lane < end {
                let segment = Segment::strided(lane, end - lane, element, width, apart);
                self.visit(batch, &trim(segment), piecemeal);
                let done = 32 - segment.lanes.leading_zeros() - lane;
                (lane, element) = (lane + done, element + (u64::from(done) << apart));
            }
        }
        self.wave.clock.in_step_until = in_step_until;
        if commits && !piecemeal {
            self.commit(batch, lanes);
        }
        if commits
            && step.tested
            && self.kernel.classes[step.class as usize].strength != Strength::Plain
        {
            self.observe(batch, lanes);
        }
    }

    /// Stores lane after lane for as long as each is a first touch, and returns those that are left.
    fn store_first_touches(&mut self, batch: &Batch<'_>, mut lanes: u32, origin: u64) -> u32 {
        let (step, object, group) = (batch.step, &batch.aim.object, &mut *self.group);
        let touches = &mut group.first_touches;
        let is_open = !touches.closed && touches.list.len() < MOST_FIRST_TOUCHES;
        let Some(buffer) = object.buffer().filter(|_| is_open) else { return lanes };
        // Taking a lock waits for the stores before it.
        lanes_of(lanes).for_each(|lane| buffer.prefetch(batch.position(lane, 0)));
        let now = View { group: &group.clock, wave: &self.wave.clock, in_shared: false }.stamp();
        let (shift, mut held) = (object.usage.element_shift(), None);
        for lane in lanes_of(lanes) {
            let element = (origin + u64::from(batch.pattern.offsets[lane])) >> shift;
            let segment = Segment::shared_by(1 << lane, element, step.access.bytes() >> shift);
            let lock = page(object, segment.line);
            held.take_if(|(known, _)| !std::ptr::eq(*known, lock));
            if !held.get_or_insert_with(|| (lock, lock.lock())).1.claim(&segment, step.class) {
                break;
            }
            for (element, &slot) in step.operands.iter().enumerate() {
                let value = self.wave.registers.get(slot, lane);
                buffer.set(batch.position(lane, element), step.access.ty.bytes(), value);
            }
            touches.list.push((key(object, &segment), segment, step.class, now));
            lanes &= lanes - 1;
        }
        lanes
    }

    /// In lockstep, a wave's lanes race only within one store. It gets a time of its own, and this
    /// gives the time before which all is ordered.
    fn begin_store_in_step(&mut self, class: u32) -> u32 {
        self.wave.clock.advance(&mut self.group.clock);
        let now = self.wave.clock.stamp(&self.group.clock);
        let (last_class, last) = std::mem::replace(&mut self.last_store, (class, now));
        let follows_lower_half = self.kernel.halves() == 2
            && (last_class, last.group, last.wave | 1) == (class, now.group, now.wave)
            && last.wave != now.wave
            && self.gang.members().iter().any(|it| it.wave == usize::from(last.wave));
        if follows_lower_half { last.time } else { now.time }
    }

    pub(super) fn observe(&mut self, batch: &Batch<'_>, lanes: u32) {
        let (group, object) = (&mut *self.group, &batch.aim.object);
        let view = View {
            group: &group.clock,
            wave: &self.wave.clock,
            in_shared: object.buffer().is_none(),
        };
        for row in batch.pattern.rows(lanes, 0) {
            // Of lanes that update one word, only the last has seen what the others did.
            let last = (row.lane + row.count - 1) as usize;
            let lanes = if batch.step.kind == AccessKind::Read { row.lanes() } else { 1 << last };
            let value = object
                .buffer()
                .unwrap_or(&group.shared)
                .get(batch.position(last, 0), batch.step.access.ty.bytes());
            group.observations.note(batch.address(last), value, lanes, &view);
        }
    }

    #[inline(always)]
    fn uses_pages(&self) -> bool {
        self.run.groups > 1 && self.kernel.synchrony != Synchrony::Grid
    }

    /// Whether the step's stores do not race with others of the same value.
    #[inline]
    fn excuses_equal(&self, step: &MemoryStep) -> bool {
        let only_stores = self.kernel.classes[step.class as usize].reads.is_none()
            && step.kind == AccessKind::Write;
        only_stores && !self.run.launch.checks.race_strict && step.asynchronous.is_none()
    }

    /// Of lanes at one address, those that cannot race with the first.
    fn lanes_alike(&self, batch: &Batch<'_>, lanes: u32) -> u32 {
        let (step, first, registers) = (batch.step, first_lane(lanes), &self.wave.registers);
        if step.kind != AccessKind::Write || step.access.ordering != wavescope_ir::Ordering::Weak {
            return lanes;
        }
        let bits = step.access.ty.mask();
        let same = |lane| {
            step.operands
                .iter()
                .all(|&it| (registers.get(it, lane) ^ registers.get(it, first)) & bits == 0)
        };
        if self.excuses_equal(step) { lanes_where(lanes, same) } else { 1 << first }
    }

    #[inline(always)]
    fn visit(&mut self, batch: &Batch<'_>, segment: &Segment, commits: bool) {
        let object = &batch.aim.object;

        if let Some(buffer) =
            object.buffer().filter(|_| self.uses_pages() && !self.group.first_touches.closed)
        {
            let mut page = page(object, segment.line).lock();
            if self.group.first_touches.list.len() < MOST_FIRST_TOUCHES
                && page.claim(segment, batch.step.class)
            {
                if commits {
                    batch.commit(segment.lanes, self.wave.live, buffer, &mut self.wave.registers);
                }
                let now =
                    View { group: &self.group.clock, wave: &self.wave.clock, in_shared: false }
                        .stamp();
                return self.group.first_touches.list.push((
                    key(object, segment),
                    *segment,
                    batch.step.class,
                    now,
                ));
            }
            drop(page);
            self.close_first_touches();
        }
        self.visit_fully(batch, segment, commits);
    }

    #[cold]
    fn close_first_touches(&mut self) {
        let group = &mut *self.group;
        group.first_touches.closed = true;
        let view = View { group: &group.clock, wave: &self.wave.clock, in_shared: false };
        for (key, segment, class, now) in group.first_touches.list.drain(..) {
            let visit = Visit {
                view,
                classes: &self.kernel.classes,
                class,
                now,
                private: true,
                coarse: false,
                changing: None,
                records: true,
            };
            group.table.visit(key, &segment, &visit, &mut self.conflicts);
        }
    }

    fn visit_fully(&mut self, batch: &Batch<'_>, segment: &Segment, commits: bool) {
        let (step, object, run) = (batch.step, &batch.aim.object, self.run);
        let in_shared = matches!(object.bank, Bank::Shared(_));
        let private = self.is_private(object);
        let excuses_equal = self.excuses_equal(step);
        let (group, wave) = (&mut *self.group, &mut *self.wave);
        let buffer = object.buffer().unwrap_or(&group.shared);
        let changing = |lanes: u32| {
            let bytes = step.access.ty.bytes();
            let differs = |lane, (element, &slot)| {
                let new = wave.registers.get(slot, lane) & step.access.ty.mask();
                new != buffer.get(batch.position(lane, element), bytes)
            };
            lanes_where(lanes, |lane| {
                step.operands.iter().enumerate().any(|value| differs(lane, value))
            })
        };

        let view = View { group: &group.clock, wave: &wave.clock, in_shared };
        let visit = Visit {
            view,
            now: self.completing.unwrap_or(view.stamp()),
            // Nothing orders a unit's access, not even what its lane does next.
            records: self.completing.is_some()
                || matches!(step.asynchronous, None | Some(Queue::Copies)),
            classes: &self.kernel.classes,
            class: step.class,
            private,
            coarse: self.kernel.synchrony == Synchrony::Barriers,
            changing: excuses_equal.then_some(&changing),
        };
        let key = match object.bank {
            Bank::Shared(index) if !private => {
                1 << 63 | group.owner << 32 | (index as u64) << 16 | segment.line
            }
            _ => key(object, segment),
        };
        let (mut table, mut bits) = (None, None);
        if !private {
            table.insert(run.tables.lock(key / 8)).visit(key, segment, &visit, &mut self.conflicts);
        } else {
            let (line, new) = group.table.visit(key, segment, &visit, &mut self.conflicts);
            if !in_shared && run.groups > 1 && (new != 0 || step.kind == AccessKind::Write) {
                let ours = |class| group.table.ever(line, class);
                bits.insert(page(object, segment.line).lock()).visit(
                    segment,
                    new,
                    &visit,
                    ours,
                    &mut self.conflicts,
                );
            }
        }
        if self.completing.is_some() {
            // It was checked when it began, and all that came since against its marks.
            return self.conflicts.clear();
        }
        self.conflicts.retain_mut(|conflict| {
            let other = &self.kernel.classes[conflict.other_class as usize];
            if other.kind != AccessKind::Read
                && other.strength != Strength::Plain
                && step.access.ordering == wavescope_ir::Ordering::Weak
            {
                let value = |lane| buffer.get(batch.position(lane, 0), step.access.ty.bytes());
                conflict.lanes = lanes_where(conflict.lanes, |lane| {
                    !group.observations.has_seen(batch.address(lane), || value(lane), lane, &view)
                });
            }
            conflict.lanes != 0
        });
        if commits {
            batch.commit(segment.lanes, wave.live, buffer, &mut wave.registers);
        }
        drop((table, bits));
        if !self.conflicts.is_empty() {
            self.report_conflicts(batch, segment);
        }
    }

    #[cold]
    fn report_conflicts(&mut self, batch: &Batch<'_>, segment: &Segment) {
        for mut conflict in std::mem::take(&mut self.conflicts) {
            let by_unit =
                conflict.other.take_if(|(_, lane)| *lane >= self.run.lanes_per_group).is_some();
            let classes = &self.kernel.classes;
            let (earlier, later) =
                (&classes[conflict.other_class as usize], &classes[batch.step.class as usize]);
            let unfenced =
                self.group.unfenced[usize::from(!matches!(batch.aim.object.bank, Bank::Shared(_)))];
            let missing = match conflict.distance {
                _ if by_unit => self.missing_wait(conflict.other_class),
                Distance::SameWave | Distance::SameGroup if unfenced => Missing::FenceFlag,
                distance => surroundings::missing(earlier, later, distance),
            };
            let named = segment.who.at(conflict.element as usize) & conflict.lanes;
            let lane = first_lane(if named == 0 { conflict.lanes } else { named });
            self.report_race(batch, lane, conflict, missing);
        }
    }

    pub(super) fn missing_wait(&self, class: u32) -> Missing {
        match self.kernel.classes[class as usize].asynchronous {
            Some(Queue::Products) => Missing::ProductWait,
            _ => Missing::CopyWait,
        }
    }

    /// Whether no other group can be ordered with this one's accesses to the object.
    #[inline(always)]
    fn is_private(&self, object: &Object) -> bool {
        self.kernel.synchrony != Synchrony::Grid
            || matches!(object.bank, Bank::Shared(_)) && !self.kernel.has_clusters
    }

    pub(super) fn commit_maybe_tracked(&mut self, batch: &Batch<'_>, lanes: u32, races: bool) {
        if races { self.commit_tracked(batch, lanes, true) } else { self.commit(batch, lanes) }
    }

    /// `lane` is the one that races with the conflict's other lane.
    pub(super) fn report_race(
        &mut self,
        batch: &Batch<'_>,
        lane: usize,
        conflict: Conflict,
        missing: Missing,
    ) {
        let classes = &self.kernel.classes;
        let parts = |class: u32| [class].into_iter().chain(classes[class as usize].reads);
        for (own, other) in parts(batch.step.class)
            .flat_map(|own| parts(conflict.other_class).map(move |other| (own, other)))
        {
            let key = Key::between(classes[own.min(other) as usize].site, "race", own.max(other));
            let (own, other) = (&classes[own as usize], &classes[other as usize]);
            if own.kind == AccessKind::Read && other.kind == AccessKind::Read {
                continue;
            }
            let count = conflict.lanes.count_ones().into();
            self.report_widest(key, Some(conflict.distance), own.site, lane, count, |core| {
                let access = describe(batch.step, Some(&batch.aim.object), batch.address(lane));
                // A compare-and-swap that only read is still shown as an atomic operation.
                let get_kind = |class: &Class| match core.kernel.sites.instruction(class.site) {
                    Some(Instruction { op: Op::Atomic(..), .. }) => AccessKind::Atomic,
                    _ => class.kind,
                };
                Problem::Race(Box::new(Race {
                    access: MemoryAccess { kind: get_kind(own), ..access },
                    other_kind: get_kind(other),
                    other_trace: core.kernel.sites.trace(other.site),
                    other_thread: conflict
                        .other
                        .map(|(group, lane)| core.run.thread(group.into(), lane)),
                    distance: conflict.distance,
                    missing,
                }))
            });
        }
    }

    /// Runs a strong access a lane at a time, each together with what it releases and acquires.
    pub(super) fn commit_flags(&mut self, batch: &Batch<'_>, races: bool) {
        let (step, run) = (batch.step, self.run);
        if self.use_barrier(batch, races) {
            return;
        }
        let wide = !self.is_private(&batch.aim.object);
        let (acquires, releases) = match self.kernel.hides_fences {
            true => (step.kind != AccessKind::Write, step.kind != AccessKind::Read),
            false => surroundings::roles(step, &self.kernel.classes[step.class as usize]),
        };
        // Most strong accesses meet no release at all.
        let carries = wide
            || self.group.clock.has_flags()
            || releases && (self.wave.clock.has_flags() || step.access.ordering.releases());
        if !(acquires || releases) || !carries {
            return self.commit_maybe_tracked(batch, batch.lanes, races);
        }
        if self.kernel.lockstep.is_some() && step.access.ordering.releases() {
            self.share_knowledge();
        }
        for lane in lanes_of(batch.lanes) {
            let address = match batch.aim.object.bank {
                Bank::Shared(_) if wide => {
                    1 << 63 | self.group.owner << 32 | batch.position(lane, 0)
                }
                _ => batch.address(lane),
            };
            let mut flags = wide.then(|| run.flags.lock(address / 32));
            if acquires {
                self.wave.clock.read_flag(
                    &self.group.clock,
                    flags.as_deref(),
                    lane,
                    address,
                    &step.access,
                );
            }
            self.commit_maybe_tracked(batch, 1 << lane, races);
            if releases {
                let flags = flags.as_deref_mut();
                self.wave.clock.write_flag(
                    &mut self.group.clock,
                    flags,
                    (lane, address),
                    &step.access,
                    step.kind,
                );
            }
        }
    }
}
