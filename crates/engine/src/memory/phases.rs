//! The order that barriers in shared memory give: what arrives in a phase is known to those that
//! see the phase over, and so are the copies that were tied to it.

use super::Bank;
use super::access::Batch;
use super::copies::{Mark, Pending, take};
use crate::code::{first_lane, lanes_of, lanes_where};
use crate::exec::Core;
use crate::race::{Knowledge, Unit};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_findings::AccessKind;
use wavescope_ir::phase_word::PARITY;
use wavescope_ir::{AtomicOp, Queue};

#[derive(Default)]
struct Phases {
    open: Knowledge,
    over: Knowledge,
}

/// Copies, with the offsets of their barriers and whether the phase there is over.
pub(super) struct Tie {
    barriers: SmallVec<[(u64, bool); 1]>,
    copies: Vec<Pending>,
}

/// What is under way in one group's shared memory.
#[derive(Default)]
pub(crate) struct InFlight {
    /// For each word.
    pub(super) marks: Vec<Mark>,
    /// How many lanes' accesses have left those.
    pub(super) marked: u32,
    ties: Vec<Tie>,
    /// By the barrier's offset.
    phases: FxHashMap<u64, Phases>,
}

impl InFlight {
    pub fn clear(&mut self) {
        self.marks.clear();
        self.marked = 0;
        self.ties.clear();
        self.phases.clear();
    }
}

impl Core<'_> {
    /// The lane's copies so far complete with the barrier's present phase.
    pub(crate) fn tie_copies(&mut self, queue: Queue, lane: usize, barrier: u64) {
        let (wave, accesses) = (self.wave.index, &self.kernel.accesses);
        let is_own =
            |it: &Pending| (it.wave, it.queue) == (wave, queue) && it.lanes >> lane & 1 == 1;
        let is_inbound = |it: &Pending| accesses[it.step].kind == AccessKind::Write;
        let copies =
            take(&mut self.group.copies.list, |it| u32::from(is_own(it) && is_inbound(it)) << lane);
        let Some(object) = self.run.objects.near(barrier).filter(|it| it.holds(barrier)) else {
            return;
        };
        let phase = (object.offset + (barrier - object.address), false);
        let complete = self.group.copies.of(wave).tied.clone();
        self.with_memory_of(object.peer, |core| {
            let memory = &mut core.group.in_flight;
            if queue == Queue::Copies {
                memory.phases.entry(phase.0).or_default().open.join(&complete);
                let earlier = memory.ties.iter_mut().filter(|tie| tie.copies.iter().any(is_own));
                earlier
                    .filter(|tie| !tie.barriers.contains(&phase))
                    .for_each(|tie| tie.barriers.push(phase));
            }
            // A copy into one group's memory cannot be counted in another's.
            let copies: Vec<_> =
                copies.into_iter().filter(|it| it.aim.object.peer == object.peer).collect();
            if !copies.is_empty() {
                memory.ties.push(Tie { barriers: [phase].into(), copies });
            }
        });
    }

    /// Completes the lanes that `due` gives of each tied copy.
    pub(super) fn complete_tied(&mut self, due: impl Fn(&Tie, &Pending) -> u32) {
        let mut ties = std::mem::take(&mut self.group.in_flight.ties);
        for tie in &mut ties {
            let mut copies = std::mem::take(&mut tie.copies);
            let complete = take(&mut copies, |it| due(tie, it));
            tie.copies = copies;
            let Some(&Pending { wave, queue, .. }) = complete.first() else { continue };
            let (stamp, known) = self.group.clock.complete(Unit::Barrier(tie.barriers[0].0));
            self.complete(complete, Some(stamp));
            for &(offset, is_over) in &tie.barriers {
                let phases = self.group.in_flight.phases.entry(offset).or_default();
                if is_over { &mut phases.over } else { &mut phases.open }.join(&known);
            }
            if queue == Queue::Copies {
                self.group.copies.of(wave).tied.join(&known);
            }
        }
        ties.retain(|tie| !tie.copies.is_empty());
        self.group.in_flight.ties = ties;
    }

    /// Deals with a strong access to a barrier. Tells whether that is all there is to it.
    pub(super) fn use_barrier(&mut self, batch: &Batch<'_>, races: bool) -> bool {
        let (step, arrives) = (batch.step, batch.step.atomic == Some(AtomicOp::Arrive));
        if !matches!(batch.aim.object.bank, Bank::Shared(_)) || step.access.bytes() != 8 {
            return false;
        }
        let mut rest = if arrives || step.kind == AccessKind::Read { batch.lanes } else { 0 };
        while rest != 0 {
            let offset = batch.position(first_lane(rest), 0);
            let lanes = lanes_where(rest, |lane| batch.position(lane, 0) == offset);
            rest &= !lanes;
            if arrives {
                self.arrive_at_word(batch, offset, lanes, races);
                continue;
            }
            if self.group.in_flight.ties.iter().any(|tie| tie.barriers.contains(&(offset, true))) {
                self.complete_tied(|tie, _| {
                    if tie.barriers.contains(&(offset, true)) { u32::MAX } else { 0 }
                });
            }
            if let Some(phases) = self.group.in_flight.phases.get(&offset) {
                self.wave.clock.learn(lanes, step.access.ordering.acquires(), &phases.over);
            }
        }
        arrives
    }

    fn arrive_at_word(&mut self, batch: &Batch<'_>, offset: u64, lanes: u32, races: bool) {
        let mut phase_ended = false;
        for lane in lanes_of(lanes) {
            let before = self.group.shared.get(offset, 8);
            self.commit_maybe_tracked(batch, 1 << lane, races);
            phase_ended |= (before ^ self.group.shared.get(offset, 8)) >> PARITY & 1 == 1;
        }
        let released = self.wave.clock.arrive(
            &mut self.group.clock,
            lanes,
            batch.step.access.ordering.releases(),
        );
        let memory = &mut self.group.in_flight;
        let phases = memory.phases.entry(offset).or_default();
        phases.open.join(&released);
        if phase_ended {
            phases.over.join(&phases.open);
            let tied = memory.ties.iter_mut().flat_map(|tie| &mut tie.barriers);
            tied.filter(|it| it.0 == offset).for_each(|it| it.1 = true);
        }
    }
}
