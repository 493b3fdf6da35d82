//! The steps that have no lane kernel, or that theirs gave up on.

use super::run::Stop;
use super::stall::Activity;
use super::{Core, Key, SUSPENDED};
use crate::Ending;
use crate::address::{ARGUMENTS, FUNCTIONS, LOCAL, SHARED, peer_rank};
use crate::code::{Action, LANES, Pc, Step, lanes_of};
use crate::lanes::evaluate;
use wavescope_findings::Problem;
use wavescope_ir::{Space, Special};

/// The shared memory that the driver of an H100 reserves for each group.
const DRIVER_SHARED_BYTES: u64 = 1024;
/// As on an H100.
const PROCESSORS: u64 = 132;
const WAVES_PER_PROCESSOR: u64 = 64;

impl Core<'_> {
    /// Runs one step, and returns the running lanes' next.
    #[inline(never)]
    pub(crate) fn interpret(&mut self, pc: Pc) -> Pc {
        let step = &self.kernel.steps[pc as usize];
        let lanes = self.wave.lanes;
        match step.action {
            Action::Exit => self.exit(lanes),
            Action::ExitIf { when, otherwise, bypassed } => {
                let leaving = self.wave.lanes_that(step, when);
                if leaving == 0 {
                    return otherwise;
                } else if leaving != lanes {
                    self.wave.park(otherwise, lanes & !leaving);
                }
                self.group.bypassed |= bypassed;
                self.exit(leaving)
            }
            Action::Branch { when, taken, otherwise } => {
                self.wave.branch(step, when, taken, otherwise)
            }
            Action::Barrier(barrier) => self.arrive(pc, step, barrier.kind),
            Action::Memory(index) => {
                self.access(index, &mut Default::default());
                pc + 1
            }
            _ => self.interpret_rare(pc, step),
        }
    }

    #[inline]
    fn exit(&mut self, lanes: u32) -> Pc {
        self.wave.live &= !lanes;
        self.group.live -= lanes.count_ones();
        self.schedule.activity = Activity::Advanced;
        if !self.wave.meetings.is_empty() {
            self.review_meetings();
        }
        SUSPENDED
    }

    /// The running lanes go no further. Other waves finish their turns, so they may fault too.
    pub(super) fn end_launch(&mut self, ending: Ending) -> Pc {
        self.run.stop(Stop::Ended(ending));
        self.wave.meetings.clear();
        SUSPENDED
    }

    #[inline(never)]
    fn interpret_rare(&mut self, pc: Pc, step: &Step) -> Pc {
        let lanes = self.wave.lanes;
        match &step.action {
            Action::Arith(arith) => self.each_lane(step, |_, _, inputs| evaluate(arith, inputs)),
            Action::Pack(ty) => {
                self.each_lane(step, |_, _, parts| pack(&parts[..step.inputs.len()], *ty))
            }
            Action::Unpack(ty) => {
                for lane in lanes_of(lanes) {
                    let whole = self.wave.registers.get(step.inputs[0], lane);
                    for (&slot, shift) in
                        step.outputs.iter().zip((0..).step_by(8 * ty.bytes() as usize))
                    {
                        self.wave.registers.set(slot, lane, whole >> shift & ty.mask());
                    }
                }
            }
            Action::Special(special @ (Special::Clock | Special::Nanoseconds)) => {
                let now = self.read_clock(*special);
                self.wave.registers.fill(step.outputs[0], lanes, now);
            }
            &Action::Special(Special::ThreadId(axis)) => {
                let size = self.run.launch.invocation.group;
                let mut id = self.run.thread(0, (self.wave.index * LANES) as u32).local;
                for lane in 0..LANES {
                    if lanes >> lane & 1 == 1 {
                        self.wave.registers.set(
                            step.outputs[0],
                            lane,
                            id[usize::from(axis)].into(),
                        );
                    }
                    id = match id {
                        [x, y, z] if x + 1 < size[0] => [x + 1, y, z],
                        [_, y, z] if y + 1 < size[1] => [0, y + 1, z],
                        [_, _, z] => [0, 0, z + 1],
                    };
                }
            }
            &Action::Special(special)
                if let Some(value) = self.run.launch.invocation.special(special) =>
            {
                self.wave.registers.fill(step.outputs[0], lanes, value)
            }
            Action::Special(special) => {
                self.each_lane(step, |core, lane, _| core.special(*special, lane))
            }
            Action::Argument { offset, ty } => {
                let value = ty.extend(self.run.objects.argument(*offset, ty.bytes()));
                self.wave.registers.fill(step.outputs[0], lanes, value);
            }
            Action::IsInSpace(space) => self.each_lane(step, |core, _, [address, ..]| {
                (core.space_of(address) == *space).into()
            }),
            &Action::Fence(ordering, scope) => {
                std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
                if self.run.has_flags && ordering.acquires() {
                    self.wave.clock.acquire_fence(&self.group.clock, lanes, scope);
                }
                if self.run.has_flags && self.kernel.lockstep.is_some() {
                    self.share_knowledge();
                }
                if self.run.has_flags && ordering.releases() {
                    self.wave.clock.release_fence(&mut self.group.clock, lanes, scope);
                }
            }
            Action::Mark => {}
            &Action::BypassIf { when, bypassed } => {
                self.group.bypassed |=
                    if self.wave.lanes_that(step, when) == 0 { 0 } else { bypassed };
            }
            Action::Bypass(barriers) => self.group.bypassed |= barriers,
            Action::Wave(_) => return self.meet(pc, step),
            Action::Whole(op) => return self.exchange_alone(pc, step, op),
            Action::ActiveMask => self.wave.registers.fill(step.outputs[0], lanes, lanes.into()),
            Action::AsyncCommit(_) | Action::AsyncWait(..) if !self.run.launch.checks.race => {}
            Action::AsyncCommit(queue) => self.commit_copies(*queue),
            Action::AsyncWait(queue, still_pending) => self.wait_for_copies(*queue, *still_pending),
            Action::Jump(target) => return *target,
            Action::BranchTable(targets) => {
                let index =
                    |wave: &super::Wave, lane| wave.registers.get(step.inputs[0], lane) as usize;
                let astray = crate::code::lanes_where(lanes, |lane| {
                    index(&self.wave, lane) >= targets.len()
                });
                return if astray == 0 {
                    self.wave.scatter(|wave, lane| targets[index(wave, lane)])
                } else {
                    self.trap(step, astray)
                };
            }
            Action::EnterPoll => self.enter_poll(pc + 1),
            Action::Poll { reads_flag } => return self.poll(pc, step, *reads_flag),
            Action::Call(call) => return self.call(pc, step, call),
            Action::Return => return self.return_from_call(),
            Action::Trap => return self.trap(step, lanes),
            Action::Intrinsic(intrinsic) => return self.intrinsic(pc, step, intrinsic),
            Action::Exit
            | Action::ExitIf { .. }
            | Action::Branch { .. }
            | Action::Barrier(_)
            | Action::Memory(_) => {
                return self.interpret(pc);
            }
        }
        pc + 1
    }

    fn trap(&mut self, step: &Step, lanes: u32) -> Pc {
        self.report(Key::at(step.site, "trap"), lanes, |_| Problem::Trap);
        self.end_launch(Ending::Trapped)
    }

    /// Sets each running lane's output from its inputs.
    #[inline(always)]
    pub(super) fn each_lane(
        &mut self,
        step: &Step,
        mut result: impl FnMut(&mut Self, usize, [u64; 4]) -> u64,
    ) {
        for lane in lanes_of(self.wave.lanes) {
            let value = result(self, lane, self.wave.inputs(step, lane));
            if let Some(&slot) = step.outputs.first() {
                self.wave.registers.set(slot, lane, value);
            }
        }
    }

    fn space_of(&self, address: u64) -> Space {
        match address {
            _ if SHARED.contains(&address) => Space::Shared,
            _ if LOCAL.contains(&address) => Space::Local,
            _ if ARGUMENTS.contains(&address) => Space::Param,
            _ if FUNCTIONS.contains(&address) || peer_rank(address).is_some() => Space::Generic,
            _ if self.kernel.layout.constants.iter().any(|it| it.contains(&address)) => {
                Space::Constant
            }
            _ => Space::Global,
        }
    }

    /// Real time, so that kernels can wait for it. A seeded run must repeat, so it counts steps.
    fn read_clock(&mut self, special: Special) -> u64 {
        const CYCLES_PER_NANOSECOND: u64 = 2;
        self.schedule.clock_readings += 1;
        self.wave.read_clock = true;
        let nanoseconds = match self.run.launch.seed {
            Some(_) => 100 * self.schedule.clock_readings,
            None => std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64),
        };
        let nanoseconds = nanoseconds.wrapping_add(self.run.stall.skipped_nanoseconds());
        if special == Special::Clock {
            nanoseconds.wrapping_mul(CYCLES_PER_NANOSECOND)
        } else {
            nanoseconds
        }
    }

    fn special(&self, special: Special, lane: usize) -> u64 {
        let own = 1u32 << lane;
        let axis = |values: [u32; 3], axis: u8| u64::from(values[usize::from(axis) % 3]);
        match special {
            Special::GroupId(at) => axis(self.group.id, at),
            Special::ClusterId(at) => {
                axis(self.group.id, at) / axis(self.run.launch.invocation.cluster_size(), at)
            }
            Special::IdInCluster(at) => {
                axis(self.group.id, at) % axis(self.run.launch.invocation.cluster_size(), at)
            }
            Special::RankInCluster => self.group.index % self.run.cluster_groups,
            Special::LaneId => lane as u64,
            Special::WaveId => self.wave.index as u64,
            Special::WavesPerProcessor => WAVES_PER_PROCESSOR,
            Special::ProcessorId => self.group.index % PROCESSORS,
            Special::Processors => PROCESSORS,
            Special::LaunchId => 1,
            Special::LanesEq => own.into(),
            Special::LanesLt => (own - 1).into(),
            Special::LanesLe => (own | (own - 1)).into(),
            Special::LanesGt => (!(own | (own - 1))).into(),
            Special::LanesGe => (!(own - 1)).into(),
            Special::TotalSharedSize => self.run.objects.shared_bytes,
            Special::AggregateSharedSize => self.run.objects.shared_bytes + DRIVER_SHARED_BYTES,
            _ => unreachable!("it is read for the whole wave at once"),
        }
    }
}

impl super::Wave {
    #[inline(always)]
    pub(super) fn inputs(&self, step: &Step, lane: usize) -> [u64; 4] {
        let mut values = [0; 4];
        values
            .iter_mut()
            .zip(&step.inputs)
            .for_each(|(value, &slot)| *value = self.registers.get(slot, lane));
        values
    }
}

pub(super) fn pack(parts: &[u64], ty: wavescope_ir::Type) -> u64 {
    parts
        .iter()
        .rev()
        .fold(0, |whole: u64, part| whole.unbounded_shl(8 * ty.bytes()) | part & ty.mask())
}
