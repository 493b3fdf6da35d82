//! Runs a launch one instruction of one wave at a time, for a debugger.
//!
//! Nothing here depends on the time or on other threads. So the same moves, from the same memory,
//! always lead to the same state.
//!
//! Waves and lanes are those of the code. So the two halves of a wave of 64 count as one, and both run
//! an instruction before either starts the next.

mod inspect;

pub use inspect::{Activation, LaneState};

use super::run::{Run, Stop};
use super::stall::Activity;
use super::wave::Strand;
use super::{Core, Group, SUSPENDED, Wave};
use crate::address::LOCAL;
use crate::code::{Action, Kernel, LANES, Pc, lanes_of};
use crate::{Host, Launch, Outcome};
use std::ops::Range;
use wavescope_findings::{AccessKind, Fault};
use wavescope_ir::FunctionId;

/// The instructions in one wave's turn.
const TURN: u32 = 1 << 14;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct WaveId {
    pub group: u64,
    pub index: u32,
}

/// Lanes that are about to start an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Upcoming {
    pub function: FunctionId,
    pub instruction: u32,
    pub lanes: u64,
}

/// Bytes that one lane reached for.
#[derive(Clone, Debug)]
pub struct Touch {
    pub lane: u32,
    pub bytes: Range<u64>,
    pub kind: AccessKind,
}

pub struct Stepper<'a> {
    core: Core<'a>,
    /// The wave of the core's group whose turn it is.
    turn: usize,
    fuel: u32,
    /// Whether any wave has run in this round.
    ran: bool,
    has_ended: bool,
}

/// Lets `drive` run a launch, whose kernel comes from [`Program::stepped_kernel`]. What is left
/// of it afterwards does not run.
///
/// [`Program::stepped_kernel`]: crate::Program::stepped_kernel
pub fn step_through(
    launch: &Launch<'_>,
    host: &dyn Host,
    drive: impl FnOnce(&mut Stepper<'_>),
) -> Outcome {
    // A seed makes the clock count its readings.
    let launch = Launch { seed: Some(0), time_limit: None, ..*launch };
    let run = match Run::new(&launch, host) {
        Ok(run) => run,
        Err(ending) => return ending.into(),
    };
    if let Some(mut core) = Core::new(&run) {
        core.schedule.random = None;
        let mut stepper = Stepper { core, turn: 0, fuel: TURN, ran: false, has_ended: false };
        stepper.choose();
        drive(&mut stepper);
        stepper.core.retire();
    }
    run.finish()
}

impl Wave {
    fn take_back_yielded(&mut self) {
        while let Some(strand) = self.yielded.pop() {
            self.park(strand.pc, strand.lanes);
        }
    }
}

impl Kernel {
    #[inline]
    fn is_mark(&self, pc: Pc) -> bool {
        matches!(self.steps[pc as usize].action, Action::Mark)
    }

    /// In lockstep, lanes that poll hold up the others.
    #[inline]
    fn is_free(&self, wave: &Wave) -> bool {
        !wave.ready.is_empty() && (self.lockstep.is_none() || wave.yielded.is_empty())
    }

    /// Whether the wave's earliest lanes are ready, and have an instruction to finish.
    #[inline]
    fn is_inside(&self, wave: &Wave) -> bool {
        self.is_free(wave) && wave.ready.last().is_some_and(|strand| !self.is_mark(strand.pc))
    }

    #[inline]
    fn halves_in<'a>(&self, group: &'a Group, index: usize) -> &'a [Box<Wave>] {
        let rest = group.waves.get(index * self.halves()..).unwrap_or_default();
        &rest[..rest.len().min(self.halves())]
    }

    #[inline]
    fn can_move(&self, halves: &[Box<Wave>]) -> bool {
        match halves {
            [] => false,
            [whole] => self.is_free(whole),
            _ => {
                halves.iter().all(|it| self.is_free(it))
                    || halves.iter().any(|it| self.is_inside(it))
            }
        }
    }
}

/// Joins a mask of each half.
#[inline]
fn join(halves: &[Box<Wave>], mask: impl Fn(&Wave) -> u32) -> u64 {
    halves.iter().rev().fold(0, |all, half| all << LANES | u64::from(mask(half)))
}

impl Stepper<'_> {
    /// The wave whose turn it is. None once the launch can go no further.
    #[inline]
    pub fn next_wave(&self) -> Option<WaveId> {
        let wave = WaveId { group: self.core.group.index, index: self.turn as u32 };
        (!self.has_ended).then_some(wave)
    }

    /// The waves that have started and not ended.
    pub fn waves(&self) -> Vec<WaveId> {
        let live = self.groups().flat_map(|group| {
            let waves = group.waves.iter().filter(|wave| wave.live != 0);
            waves.map(|wave| WaveId {
                group: group.index,
                index: (wave.index / self.core.kernel.halves()) as u32,
            })
        });
        let mut live: Vec<_> = live.collect();
        live.sort_unstable();
        live.dedup();
        live
    }

    /// The deadlock that ended the launch, if one did.
    pub fn deadlock(&self) -> Option<Fault> {
        let stop = self.core.run.results().stop.clone()?;
        self.core.run.fault_of(&stop, self.core.waiters())
    }

    /// What the wave's next move runs. None if it waits, or has yet to reach an instruction.
    #[inline]
    pub fn upcoming(&self, wave: WaveId) -> Option<Upcoming> {
        let (kernel, halves) = (self.core.kernel, self.halves(wave));
        let Strand { pc, .. } = *halves.first()?.ready.last()?;
        let is_whole = halves[1..].iter().all(|it| it.ready.last().is_some_and(|it| it.pc == pc));
        let lanes = join(halves, |half| half.ready.last().map_or(0, |it| it.lanes));
        let site = (is_whole && kernel.is_mark(pc))
            .then(|| kernel.sites.get(kernel.steps[pc as usize].site));
        site.flatten().map(|it| Upcoming {
            function: it.function,
            instruction: it.instruction,
            lanes,
        })
    }

    /// Whether the wave has lanes that neither wait for others nor poll memory.
    pub fn is_ready(&self, wave: WaveId) -> bool {
        !self.has_ended && self.core.kernel.can_move(self.halves(wave))
    }

    /// Runs an instruction of a wave that [is ready](Self::is_ready), in or out of its turn.
    #[inline]
    pub fn advance(&mut self, wave: WaveId, touches: Option<&mut Vec<Touch>>) {
        let in_turn = self.next_wave() == Some(wave);
        let waited =
            self.in_group(wave.group, |core| core.run_halves(wave.index as usize, touches));
        self.ran = true;
        self.fuel -= u32::from(in_turn);
        // The last wave to reach a barrier is not the first to leave it.
        if in_turn && waited == Some(true) {
            self.pass_turn();
        }
        self.choose();
    }

    fn groups(&self) -> impl Iterator<Item = &Group> {
        [&self.core.group].into_iter().chain(&self.core.schedule.parked).map(|group| &**group)
    }

    /// Empty unless its group is resident.
    #[inline]
    fn halves(&self, wave: WaveId) -> &[Box<Wave>] {
        let own = Some(&*self.core.group).filter(|group| group.index == wave.group);
        let group = own.or_else(|| self.groups().find(|group| group.index == wave.group));
        group.map_or(&[], |group| self.core.kernel.halves_in(group, wave.index as usize))
    }

    /// Runs `work` with a resident group as the core's.
    #[inline]
    fn in_group<T>(&mut self, index: u64, work: impl FnOnce(&mut Core<'_>) -> T) -> Option<T> {
        let core = &mut self.core;
        if core.group.index == index {
            return Some(work(core));
        }
        let place = core.schedule.parked.iter().position(|group| group.index == index)?;
        let other = core.schedule.parked.remove(place)?;
        let own = core.switch_to(other);
        let result = work(core);
        let other = core.switch_to(own);
        core.schedule.parked.insert(place, other);
        Some(result)
    }

    /// Passes the turn on until a wave can use it.
    #[inline]
    fn choose(&mut self) {
        let can_go_on = |it: &Self| {
            let kernel = it.core.kernel;
            it.fuel > 0 && kernel.can_move(kernel.halves_in(&it.core.group, it.turn))
        };
        while !self.has_ended && (self.core.run.is_stopping() || !can_go_on(self)) {
            self.pass_turn();
        }
    }

    #[cold]
    fn pass_turn(&mut self) {
        let (halves, core) = (self.core.kernel.halves(), &mut self.core);
        if std::mem::replace(&mut self.fuel, TURN) == 0 && core.must_give_way(TURN) {
            for half in core.halves_of(self.turn * halves) {
                let wave = &mut core.group.waves[half];
                wave.yielded.extend(wave.ready.pop());
            }
            core.schedule.yielded = true;
        }
        self.turn += 1;
        if core.group.live == 0 || self.turn * halves >= core.group.waves.len() {
            self.turn = 0;
            let can_run = core.group.waves.chunks(halves).any(|halves| {
                core.kernel.can_move(halves) || halves.iter().any(|it| !it.yielded.is_empty())
            });
            if core.group.live == 0 {
                self.has_ended = core.run.is_stopping() || !core.next_group();
            } else if !std::mem::take(&mut self.ran) && !can_run {
                core.run.stop(Stop::Deadlock);
            } else if std::mem::take(&mut core.schedule.yielded) {
                core.rotate();
            }
        }
        self.has_ended |= core.run.is_stopping();
        let is_new = core.group.unstarted != 0;
        for group in [&mut core.group].into_iter().chain(&mut core.schedule.parked) {
            for index in lanes_of(std::mem::take(&mut group.unstarted)) {
                let wave = &mut group.waves[index];
                wave.park(core.kernel.entry, wave.live);
            }
        }
        // Machine code starts with its registers set.
        if is_new && (core.kernel.lockstep.is_some() || core.kernel.sites.module.scalar) {
            for first in (0..core.group.waves.len()).step_by(halves) {
                core.finish_instruction(core.halves_of(first), None);
            }
        }
        if !self.has_ended {
            core.halves_of(self.turn * halves)
                .for_each(|half| core.group.waves[half].take_back_yielded());
        }
    }
}

impl Core<'_> {
    /// Runs one instruction of a wave of the code. Tells whether it came to a barrier.
    #[inline]
    fn run_halves(&mut self, index: usize, touches: Option<&mut Vec<Touch>>) -> bool {
        if self.kernel.lockstep.is_none() {
            return self.run_instruction(index, touches);
        } else if !self.kernel.polls {
            return self.run_in_lockstep(index, touches);
        }
        // A loop that only rewrites its stack may still be stuck.
        let (effects, mut own) = (self.effects, Vec::new());
        let touches = touches.unwrap_or(&mut own);
        let waited = self.run_in_lockstep(index, Some(touches));
        let mut stores = touches.iter().filter(|it| it.kind != AccessKind::Read).peekable();
        if stores.peek().is_some() && stores.all(|it| LOCAL.contains(&it.bytes.start)) {
            self.effects = effects;
        }
        waited
    }

    fn run_in_lockstep(&mut self, index: usize, mut touches: Option<&mut Vec<Touch>>) -> bool {
        let (halves, mut waited) = (self.halves_of(index * self.kernel.halves()), false);
        if !halves.clone().any(|half| self.kernel.is_inside(&self.group.waves[half])) {
            halves
                .clone()
                .for_each(|half| waited |= self.run_instruction(half, touches.as_deref_mut()));
        }
        self.finish_instruction(halves, touches) || waited
    }

    fn finish_instruction(
        &mut self,
        halves: Range<usize>,
        mut touches: Option<&mut Vec<Touch>>,
    ) -> bool {
        let mut waited = false;
        while !self.run.is_stopping()
            && let Some(half) =
                halves.clone().find(|&half| self.kernel.is_inside(&self.group.waves[half]))
        {
            waited |= self.run_instruction(half, touches.as_deref_mut());
        }
        waited
    }

    /// Runs the wave until its earliest lanes stand before an instruction again. Tells whether it
    /// came to a barrier instead.
    #[inline]
    fn run_instruction(&mut self, index: usize, mut touches: Option<&mut Vec<Touch>>) -> bool {
        let (kernel, changes) = (self.kernel, self.changes);
        let is_mark = |pc: Pc| kernel.is_mark(pc);
        while let Some(start) = self.form_gang(index..index + 1) {
            let pc = start + Pc::from(is_mark(start));
            let next = if is_mark(pc) {
                pc
            } else if self.schedule.careful || touches.is_some() {
                self.run_step(index, pc, touches.as_deref_mut())
            } else {
                self.kernel.code.run(pc, self)
            };
            if next != SUSPENDED {
                self.disband(next);
            }
            if self.schedule.barrier_may_be_full {
                self.release_barriers();
            }
            if !kernel.is_inside(&self.group.waves[index]) {
                break;
            }
        }
        if self.changes != changes {
            self.schedule.activity = Activity::Advanced;
        }
        let waits = self.group.open_barriers != 0 && self.group.waves[index].ready.is_empty();
        if waits {
            self.release_barriers();
        }
        waits
    }

    fn run_step(&mut self, index: usize, pc: Pc, touches: Option<&mut Vec<Touch>>) -> Pc {
        let kernel = self.kernel;
        if let (Some(touches), &Action::Memory(access)) =
            (touches, &kernel.steps[pc as usize].action)
        {
            let step = &kernel.accesses[access as usize];
            self.with_wave(index, |core| {
                touches.extend(lanes_of(core.wave.lanes).map(|lane| {
                    let start = kernel.layout.as_generic(core.address(step, lane).0);
                    let bytes = start..start.saturating_add(step.access.bytes().into());
                    Touch {
                        lane: (index % kernel.halves() * LANES + lane) as u32,
                        bytes,
                        kind: step.kind,
                    }
                }))
            });
        }
        match self.schedule.careful {
            true => self.with_wave(index, |core| core.careful_step(pc)),
            false => kernel.code.run_one(pc, self),
        }
    }
}
