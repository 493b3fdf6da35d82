//! Shuffles, votes and the other operations for which lanes of a wave meet, and the `sync` check
//! on them.
//!
//! A named lane may have ended, but may not go on without taking part. Reading a lane that is
//! absent gives an undefined value, which is reported where it is used.

use super::stall::Activity;
use super::taint::{Cause, Derived, Source};
use super::{Core, Key, SUSPENDED, Wave};
use crate::code::{Action, Kernel, LANES, Pc, Step, first_lane, lanes_of, lanes_where};
use crate::lanes::shuffle_source;
use smallvec::SmallVec;
use wavescope_findings::{Problem, WaveMisuse};
use wavescope_ir::{Space, VoteMode, WaveOp};

/// Lanes that wait for the other members.
#[derive(Clone, Copy)]
pub(super) struct Meeting {
    pub pc: Pc,
    pub lanes: u32,
    members: u32,
    /// Members that have been seen working on code that follows this.
    bypassed: u32,
}

fn op_at(kernel: &Kernel, pc: Pc) -> WaveOp {
    match kernel.steps[pc as usize].action {
        Action::Wave(op) => op,
        _ => unreachable!("only wave operations meet"),
    }
}

impl Meeting {
    /// Lanes may meet from different instructions.
    fn matches(&self, other: &Meeting, kernel: &Kernel) -> bool {
        self.members == other.members && op_at(kernel, self.pc) == op_at(kernel, other.pc)
    }
}

impl Wave {
    pub(super) fn missing_from(&self, meeting: &Meeting, kernel: &Kernel) -> u32 {
        let present = self.meetings.iter().filter(|other| meeting.matches(other, kernel));
        present.fold(meeting.members & self.live, |missing, other| missing & !other.lanes)
    }
}

/// One lane's results, and which bits of the first are undefined.
#[derive(Clone, Copy, Default)]
struct Share {
    values: [u64; 2],
    taint: Option<(u64, Cause)>,
}

impl Core<'_> {
    /// Votes and synchronises in the gang's waves whose running lanes all name just each other.
    /// Returns the other members.
    #[inline]
    pub(super) fn meet_at_once(&mut self, step: &Step, op: WaveOp) -> u32 {
        let mut left = 0;
        for (index, member) in self.gang.members().iter().enumerate() {
            let (wave, lanes) = (&mut *self.group.waves[member.wave], member.lanes);
            let together = lanes & !wave.registers.lanes_with(step.inputs[0], lanes) == 0;
            match op {
                WaveOp::Sync if together => {
                    if self.run.launch.checks.race {
                        wave.clock.synchronise(
                            &mut self.group.clock,
                            lanes,
                            self.run.lanes_of_wave(member.wave),
                        );
                    }
                }
                WaveOp::Vote(mode) if together => {
                    wave.clock.share_flags(lanes);
                    let result = vote(mode, wave.registers.mask(step.inputs[1]) & lanes, lanes);
                    wave.registers.fill(step.outputs[0], lanes, result.into());
                }
                _ => left |= 1 << index,
            }
        }
        left
    }

    pub(super) fn meet(&mut self, pc: Pc, step: &Step) -> Pc {
        let mut rest = self.wave.lanes;
        while rest != 0 {
            let named = self.wave.registers.get(step.inputs[0], first_lane(rest)) as u32;
            let lanes = self.wave.registers.lanes_with(step.inputs[0], named) & rest;
            if lanes & !named != 0 {
                self.report_misuse(step, lanes & !named, named, WaveMisuse::NotAMember);
            }
            let meeting = Meeting { pc, lanes, members: named, bypassed: 0 };
            let all_here = named & self.wave.live & !lanes == 0;
            if all_here || lanes & !named != 0 {
                self.exchange(&[meeting]);
                if lanes == self.wave.lanes {
                    return pc + 1;
                }
                self.wave.park(pc + 1, lanes);
            } else {
                self.wave.meetings.push(meeting);
                self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
            }
            rest &= !lanes;
        }
        self.review_meetings();
        SUSPENDED
    }

    /// Holds the meetings that nobody is missing from.
    pub(super) fn review_meetings(&mut self) {
        while let Some(&meeting) =
            self.wave.meetings.iter().find(|it| self.wave.missing_from(it, self.kernel) == 0)
        {
            self.hold(meeting, 0);
        }
    }

    /// No lane of the wave can run, so those that are missing will never come.
    #[cold]
    pub(super) fn abandon_meeting(&mut self) {
        let meeting = self.wave.meetings[0];
        self.hold(meeting, self.wave.missing_from(&meeting, self.kernel));
    }

    fn hold(&mut self, meeting: Meeting, missing: u32) {
        let parts: SmallVec<[Meeting; 2]> =
            self.wave.meetings.extract_if(.., |it| it.matches(&meeting, self.kernel)).collect();
        let present = parts.iter().fold(0, |lanes, part| lanes | part.lanes);
        let absent = parts.iter().fold(missing, |lanes, part| lanes | part.bypassed) & !present;
        if absent != 0 {
            let step = &self.kernel.steps[meeting.pc as usize];
            self.report_misuse(
                step,
                meeting.lanes,
                meeting.members,
                WaveMisuse::Mismatch { lanes: absent.into() },
            );
        }
        self.exchange(&parts);
        parts.iter().for_each(|part| self.wave.park(part.pc + 1, part.lanes));
    }

    fn report_misuse(&mut self, step: &Step, lanes: u32, members: u32, misuse: WaveMisuse) {
        if self.run.launch.checks.sync {
            self.report(Key::at(step.site, "members"), lanes, |_| Problem::WaveSync {
                members: members.into(),
                misuse,
            });
        }
    }

    /// The running lanes are about to write memory at `pc`, while others wait for them.
    pub(super) fn note_bypass(&mut self, pc: Pc) {
        for meeting in self.wave.meetings.iter_mut().filter(|it| it.members & self.wave.lanes != 0)
        {
            let follows = self
                .memos
                .reachable
                .entry(meeting.pc)
                .or_insert_with(|| self.kernel.reachable_from(meeting.pc));
            meeting.bypassed |=
                if follows[pc as usize] { meeting.members & self.wave.lanes } else { 0 };
        }
    }

    fn exchange(&mut self, parts: &[Meeting]) {
        let (kernel, op) = (self.kernel, op_at(self.kernel, parts[0].pc));
        let present = parts.iter().fold(0, |lanes, part| lanes | part.lanes);
        if op == WaveOp::Sync {
            if self.run.launch.checks.race {
                // Members that have ended count as present.
                let all = self.run.lanes_of_wave(self.wave.index);
                let members = present | parts[0].members & all & !self.wave.live;
                self.wave.clock.synchronise(&mut self.group.clock, members, all);
            }
            return;
        }
        self.wave.clock.share_flags(present);
        let mut offers = [Share::default(); LANES];
        for part in parts {
            let slot = kernel.steps[part.pc as usize].inputs[1];
            lanes_of(part.lanes)
                .for_each(|lane| offers[lane].values[0] = self.wave.registers.get(slot, lane));
            for lane in lanes_of(self.wave.tainted(slot) & part.lanes) {
                offers[lane].taint = Some(self.wave.taint_of(slot, lane));
            }
        }
        let common = combine(op, present, &offers);
        for part in parts {
            let step = &kernel.steps[part.pc as usize];
            for lane in lanes_of(part.lanes) {
                let share = match op {
                    WaveOp::Shuffle(_) => {
                        self.shuffled(op, step, lane, (part.members, present), &offers)
                    }
                    WaveOp::MatchAny(ty) => {
                        let same = lanes_where(present, |other| {
                            (offers[other].values[0] ^ offers[lane].values[0]) & ty.mask() == 0
                        });
                        Share { values: [same.into(), 0], ..common }
                    }
                    _ => common,
                };
                for (&slot, value) in step.outputs.iter().zip(share.values) {
                    self.wave.registers.set(slot, lane, value);
                    self.wave.untaint(slot, 1 << lane);
                }
                if let (Some((bits, cause)), Some(&slot)) = (share.taint, step.outputs.first()) {
                    self.wave.taint(slot, lane, bits, cause);
                }
            }
        }
    }

    fn shuffled(
        &mut self,
        op: WaveOp,
        step: &Step,
        lane: usize,
        (members, present): (u32, u32),
        offers: &[Share; LANES],
    ) -> Share {
        let WaveOp::Shuffle(mode) = op else { unreachable!("the caller matched on it") };
        let [operand, bounds] =
            [2, 3].map(|input| self.wave.registers.get(step.inputs[input], lane) as u32);
        let (source, in_range) = shuffle_source(mode, lane as u32, operand, bounds);
        let offer = offers[source as usize % LANES];
        let mut taint = offer.taint;
        if present >> source & 1 == 0 && self.run.launch.checks.sync {
            let id = self.sources.intern((step.site, members.into()), || Source::AbsentLane {
                shuffle: step.site,
                members,
            });
            taint = Some((u32::MAX.into(), Cause::new(id, source.into(), Derived::Computed)));
        }
        Share { values: [offer.values[0], in_range.into()], taint }
    }
}

fn vote(mode: VoteMode, ayes: u32, present: u32) -> u32 {
    match mode {
        VoteMode::Ballot => ayes,
        VoteMode::All => (ayes == present).into(),
        VoteMode::Any => (ayes != 0).into(),
        VoteMode::Uniform => (ayes == present || ayes == 0).into(),
    }
}

/// The results of an operation that gives every lane the same.
fn combine(op: WaveOp, present: u32, offers: &[Share; LANES]) -> Share {
    let value = |lane: usize| offers[lane].values[0];
    let undefined = lanes_where(present, |lane| offers[lane].taint.is_some());
    let mut bits = u64::MAX;
    let values = match op {
        WaveOp::Vote(mode) => {
            let ayes = lanes_where(present, |lane| value(lane) & 1 == 1);
            let (surely_aye, surely_no) =
                (ayes & !undefined != 0, present & !ayes & !undefined != 0);
            bits = match mode {
                VoteMode::Ballot => undefined.into(),
                VoteMode::All => (!surely_no).into(),
                VoteMode::Any => (!surely_aye).into(),
                VoteMode::Uniform => (!(surely_aye && surely_no)).into(),
            };
            [vote(mode, ayes, present).into(), 0]
        }
        WaveOp::MatchAll(ty) => {
            let same = lanes_of(present)
                .all(|lane| (value(lane) ^ value(first_lane(present))) & ty.mask() == 0);
            [if same { present.into() } else { 0 }, same.into()]
        }
        WaveOp::Reduce(op, ty) => {
            let step =
                |total, next| wavescope_arith::atomic(op, ty, Space::Shared, total, [next, 0]);
            [lanes_of(present).map(value).reduce(step).unwrap_or(0), 0]
        }
        WaveOp::Sync | WaveOp::Shuffle(_) | WaveOp::MatchAny(_) => [0; 2],
    };
    let cause =
        offers[first_lane(undefined)].taint.filter(|_| undefined != 0).map(|(_, cause)| cause);
    Share {
        values,
        taint: cause.map(|cause| (bits, Cause { derived: Derived::Computed, ..cause })),
    }
}

impl Kernel {
    fn reachable_from(&self, start: Pc) -> Vec<bool> {
        let mut reached = vec![false; self.steps.len()];
        let mut pending = vec![start];
        while let Some(pc) = pending.pop() {
            if !std::mem::replace(&mut reached[pc as usize], true) {
                match &self.steps[pc as usize].action {
                    Action::Jump(target) | Action::ExitIf { otherwise: target, .. } => {
                        pending.push(*target)
                    }
                    Action::Branch { taken, otherwise, .. } => pending.extend([taken, otherwise]),
                    Action::BranchTable(targets) => pending.extend(targets),
                    Action::Return | Action::Exit | Action::Trap => {}
                    _ => pending.push(pc + 1),
                }
            }
        }
        reached
    }
}
