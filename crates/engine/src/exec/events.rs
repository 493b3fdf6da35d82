//! Runs the probes that have no handler: events for plug-ins, and the counts of machine code.
//!
//! A probe observes a wave as the program sees it, so the two halves of a wave of 64 count as one.

use super::Core;
use crate::address::{FUNCTIONS, function_address};
use crate::code::{LANES, MemoryStep, Pc, Step, lanes_of};
use crate::lanes::{count_bank_conflicts, space_reached};
use crate::probing::{Duty, MET_LANES, MET_WAVES, OTHER_LANES, OTHER_WAVES, Probe, SPLITS};
use wavescope_findings::AccessKind;
use wavescope_ir::{FunctionId, Space};
use wavescope_plugin::{self as api, Action, Events, Wave};
use wavescope_probes::{Plan, Tally, traffic};

const OBSERVED_SPACES: [(Space, api::Space); 3] = [
    (Space::Global, api::Space::Global),
    (Space::Shared, api::Space::Shared),
    (Space::Constant, api::Space::Constant),
];

/// A value for each lane of each half.
type LaneValues = [[u64; LANES]; 2];

/// Lanes of one of the program's waves.
#[derive(Clone, Copy)]
struct ProbedLanes {
    /// The index of its first half among the engine's waves.
    first_half: usize,
    mask: u64,
}

impl ProbedLanes {
    /// Returns the position in the wave, the engine's wave index and the lanes of each nonempty half.
    fn list_halves(self) -> impl Iterator<Item = (usize, usize, u32)> {
        let halves = [self.mask as u32, (self.mask >> LANES) as u32].into_iter().enumerate();
        let nonempty = halves.filter(|&(_, lanes)| lanes != 0);
        nonempty.map(move |(half, lanes)| (half, self.first_half + half, lanes))
    }
}

impl Core<'_> {
    pub(super) fn run_probe(&mut self, pc: Pc, step: &Step, probe: &Probe) {
        let Some(plan) = &self.kernel.probes.plan else { return };
        let Some(present) = self.collect_probed_lanes(pc) else { return };
        let mask = probe.when.map_or(present.mask, |when| {
            present.list_halves().fold(0, |mask, (half, wave, lanes)| {
                let holds = self.wave_at(wave).registers.mask(step.inputs[0]);
                mask | u64::from(lanes & if when { holds } else { !holds }) << (half * LANES)
            })
        });
        let selected = ProbedLanes { mask, ..present };
        let is_recorded = mask != 0 && plan.subscription.has_group(self.group.index);
        match probe.duty {
            Duty::Tally(ref credits) => {
                self.count_lanes(probe, present.mask, mask, credits[0].kind == Tally::Case)
            }
            Duty::Event { action, address } if is_recorded => {
                let callees = match action {
                    Action::Call => self.find_callees(plan, step, selected),
                    _ => [[0; LANES]; 2],
                };
                let time = self.run.started.elapsed().as_nanos() as u64;
                self.record(Wave { time, ..self.make_event(address, action, selected) }, &callees);
            }
            Duty::Event { .. } => {}
            Duty::Access { step, address, word, bytes } => {
                let step = &self.kernel.accesses[step as usize];
                let (addresses, masks) = self.find_addresses(step, selected);
                if word.is_some() && probe.is_interpreted {
                    self.count_traffic(probe, &addresses, masks, bytes);
                }
                let action = match step.kind {
                    AccessKind::Read => Action::Read,
                    AccessKind::Write => Action::Write,
                    AccessKind::Atomic => Action::Atomic,
                };
                let is_recorded = is_recorded && plan.subscription.events.any(Events::ACCESSES);
                for (lanes, (_, space)) in masks.into_iter().zip(OBSERVED_SPACES) {
                    if is_recorded && lanes != 0 {
                        let event = self.make_event(address, action, selected);
                        self.record(Wave { lanes, space, bytes, ..event }, &addresses);
                    }
                }
            }
        }
    }

    /// Returns the lanes of the running wave that are at `pc`. The lower half of a wave of 64 runs
    /// each step first, and takes the upper one along, which then gets `None`.
    fn collect_probed_lanes(&mut self, pc: Pc) -> Option<ProbedLanes> {
        let (index, halves) = (self.wave.index, self.halves_of(self.wave.index));
        if self.probing.probed_half.take() == Some(index) {
            return None;
        }
        let mut mask = u64::from(self.wave.lanes) << ((index - halves.start) * LANES);
        if halves.contains(&(index + 1)) {
            let member = self.gang.members().iter().find(|member| member.wave == index + 1);
            let ready = self.wave_at(index + 1).ready.last().filter(|strand| strand.pc == pc);
            let upper = member.map(|member| member.lanes).or(ready.map(|strand| strand.lanes));
            self.probing.probed_half = upper.map(|_| index + 1);
            mask |= u64::from(upper.unwrap_or(0)) << LANES;
        }
        Some(ProbedLanes { first_half: halves.start, mask })
    }

    /// `met` are those of the `present` lanes that meet the probe's condition.
    fn count_lanes(&mut self, probe: &Probe, present: u64, met: u64, is_case: bool) {
        let leads = if is_case { met >> present.trailing_zeros() & 1 == 1 } else { met != 0 };
        let counter = &mut self.probing.counters[probe.number as usize];
        counter[MET_LANES] += u64::from(met.count_ones());
        counter[MET_WAVES] += u64::from(met != 0);
        counter[OTHER_LANES] += u64::from((present ^ met).count_ones());
        counter[OTHER_WAVES] += u64::from(met != present);
        counter[SPLITS] += u64::from(leads && met != present);
    }

    /// `masks` has the lanes for each of [`OBSERVED_SPACES`].
    fn count_traffic(
        &mut self,
        probe: &Probe,
        addresses: &LaneValues,
        masks: [u64; 3],
        bytes: u32,
    ) {
        let counter = &mut self.probing.counters[probe.number as usize];
        let [global, shared, _] = masks.map(|mask| ProbedLanes { first_half: 0, mask });
        let mut sectors = Vec::new();
        for (half, _, lanes) in global.list_halves() {
            for start in lanes_of(lanes).map(|lane| addresses[half][lane]) {
                let ends = [start, start.saturating_add(u64::from(bytes) - 1)];
                let [first, last] = ends.map(|address| address / u64::from(traffic::SECTOR_BYTES));
                sectors.extend(first..=last);
            }
        }
        sectors.sort_unstable();
        sectors.dedup();
        counter[traffic::GLOBAL_REQUESTS] += u64::from(global.mask != 0);
        counter[traffic::GLOBAL_BYTES] += u64::from(global.mask.count_ones() * bytes);
        counter[traffic::SECTORS] += sectors.len() as u64;
        counter[traffic::SHARED_REQUESTS] += u64::from(shared.mask != 0);
        for (half, _, lanes) in shared.list_halves() {
            counter[traffic::CONFLICTS] +=
                u64::from(count_bank_conflicts(&addresses[half], lanes, bytes));
        }
    }

    /// Returns each lane's address, and the lanes that reach each of [`OBSERVED_SPACES`].
    fn find_addresses(&mut self, step: &MemoryStep, lanes: ProbedLanes) -> (LaneValues, [u64; 3]) {
        let (mut addresses, mut masks) = ([[0; LANES]; 2], [0; 3]);
        for (half, wave, lanes) in lanes.list_halves() {
            self.with_wave(wave, |core| {
                lanes_of(lanes).for_each(|lane| addresses[half][lane] = core.address(step, lane).0)
            });
            for lane in lanes_of(lanes) {
                let reached = space_reached(step.access.space, addresses[half][lane]);
                if let Some(index) = OBSERVED_SPACES.iter().position(|&(space, _)| space == reached)
                {
                    masks[index] |= 1 << (half * LANES + lane);
                }
            }
        }
        (addresses, masks)
    }

    /// Returns the entry address of each lane's callee, or zero if the pointer is no function's.
    fn find_callees(&self, plan: &Plan, step: &Step, lanes: ProbedLanes) -> LaneValues {
        let (mut entries, slot) = ([[0; LANES]; 2], step.inputs[step.inputs.len() - 1]);
        let stride = function_address(FunctionId(0)) - FUNCTIONS.start;
        for (half, wave, lanes) in lanes.list_halves() {
            for lane in lanes_of(lanes) {
                let pointer = self.wave_at(wave).registers.get(slot, lane);
                let id =
                    FunctionId((pointer.wrapping_sub(FUNCTIONS.start + stride) / stride) as u32);
                let entry = plan.entries.get(&id).filter(|_| function_address(id) == pointer);
                entries[half][lane] = entry.map_or(0, |&offset| plan.base + u64::from(offset));
            }
        }
        entries
    }

    fn make_event(&self, address: u64, action: Action, lanes: ProbedLanes) -> Wave {
        let (group, wave) = (self.group.index, (lanes.first_half / self.kernel.halves()) as u32);
        let (lanes, space) = (lanes.mask, api::Space::None);
        Wave { address, lanes, group, time: 0, values: 0, wave, bytes: 0, action, space }
    }

    fn record(&mut self, event: Wave, values: &LaneValues) {
        let half_count = if event.action.has_values() { self.kernel.halves() } else { 0 };
        self.probing.recording.push(event, values[..half_count].as_flattened());
        if self.probing.recording.is_full() {
            self.probing.recording.flush(|batch| self.run.host.record(batch));
        }
    }
}
