//! The functions that the engine provides.

use super::external::CallingLane;
use super::taint::{Cause, Derived, Source};
use super::{Core, Key};
use crate::code::{Intrinsic, LANES, Pc, Step, first_lane, lanes_of};
use crate::{Caller, Ending};
use std::sync::Arc;
use wavescope_analysis::PLAUSIBLE_ADDRESSES;
use wavescope_findings::{AccessKind, MemoryAccess, Place, Problem, Space, Trace};

const LONGEST_STRING: usize = 1 << 20;

impl Core<'_> {
    pub(super) fn intrinsic(&mut self, pc: Pc, step: &Step, intrinsic: &Intrinsic) -> Pc {
        let (lanes, init) = (self.wave.lanes, self.run.launch.checks.init);
        match intrinsic {
            Intrinsic::ResetLocal => {
                let mut rest = lanes;
                while rest != 0 {
                    let address = |lane| self.wave.registers.get(step.inputs[0], lane);
                    let same = crate::code::lanes_where(rest, |lane| {
                        address(lane) == address(first_lane(rest))
                    });
                    self.reset_local(address(first_lane(rest)), same);
                    rest &= !same;
                }
            }
            Intrinsic::Undefined { variable, size, offset, bytes } => {
                self.wave.registers.fill(step.outputs[0], lanes, 0);
                let source = self.sources.intern((step.site, pc.into()), || {
                    let place = Some(Place { object: variable.clone(), size: *size, offset: 0 });
                    Source::Variable(MemoryAccess {
                        kind: AccessKind::Read,
                        bytes: *bytes,
                        space: Space::Local,
                        address: 0,
                        place,
                    })
                });
                let cause = Cause::new(source, *offset, Derived::Copied);
                self.wave.taint_lanes(
                    step.outputs[0],
                    if init { lanes } else { 0 },
                    u64::MAX >> (64 - 8 * bytes),
                    cause,
                );
            }
            Intrinsic::Barrier => unreachable!("lowering makes it an instruction"),
            Intrinsic::Unset => {
                self.wave.registers.fill(step.outputs[0], lanes, 0);
                let source = self.sources.intern((step.site, pc.into()), || Source::Register);
                self.wave.taint_lanes(
                    step.outputs[0],
                    if init { lanes } else { 0 },
                    u64::MAX,
                    Cause::new(source, 0, Derived::Copied),
                );
            }
            Intrinsic::InOwnFrame => {
                let span = self.kernel.layout.depth_span();
                let wave = &mut *self.wave;
                let mut addresses = wave.registers.get_all(step.inputs[0]);
                lanes_of(lanes).for_each(|lane| addresses[lane] += wave.depth(lane) * span);
                wave.registers.set_all(step.outputs[0], wave.live & !lanes, addresses);
            }
            Intrinsic::EitherOrigin => self.each_lane(step, |_, _, [a, b, ..]| either_origin(a, b)),
            Intrinsic::Agree => self.each_lane(step, |core, lane, [value, ..]| {
                core.agree(step.site, lane, value);
                0
            }),
            Intrinsic::NameCopies => {
                let given = self.wave.registers.get(step.inputs[0], first_lane(lanes));
                let event = self.name_copies(step.site, given);
                self.each_lane(step, |_, _, _| event);
            }
            Intrinsic::AwaitCopies => {
                self.await_copies(self.wave.registers.get(step.inputs[0], first_lane(lanes)));
            }
            &Intrinsic::Printf { counts } => {
                self.effects += 1;
                self.each_lane(step, |core, lane, [format, arguments, ..]| {
                    let count = core.printf(step, lane, format, arguments);
                    (if counts { count } else { count.min(0) }) as u64
                });
            }
            Intrinsic::Malloc => {
                self.effects += 1;
                self.each_lane(step, |core, lane, [size, alignment, ..]| {
                    let thread =
                        core.run.thread(core.group.index, (core.wave.index * LANES + lane) as u32);
                    let by = (core.shared_trace(pc, step, lane), thread);
                    core.run.launch.heap.allocate(size, alignment, init, by).unwrap_or(0)
                });
            }
            Intrinsic::Free => self.each_lane(step, |core, lane, [address, ..]| {
                core.free(pc, step, lane, address);
                0
            }),
            Intrinsic::AssertFail => {
                let (lane, objects) = (first_lane(lanes), &self.run.objects);
                let address = self.wave.registers.get(step.inputs[0], lane);
                let is_known = objects.near(address).is_some_and(|it| it.holds(address));
                let text = if is_known { self.string(step, lane, address) } else { Vec::new() };
                let condition = String::from_utf8_lossy(&text).into_owned();
                self.report(Key::at(step.site, "assert"), lanes, |_| Problem::Assertion {
                    condition,
                });
                return self.end_launch(Ending::AssertionFailed);
            }
            &Intrinsic::EarlyUse(function, load) if self.run.launch.checks.race => {
                self.report(Key::between(step.site, "wait", load), lanes, |core| {
                    let load = core.kernel.sites.module.frames(function, load as usize);
                    Problem::UnawaitedLoad { load }
                });
            }
            Intrinsic::EarlyUse(..) => {}
            Intrinsic::Unit(call) => self.unit_call(step, call),
            Intrinsic::Probe(probe) => self.run_probe(pc, step, probe),
            &Intrinsic::External(function) => return self.call_host(pc, step, function),
            Intrinsic::Unsupported(what) => {
                let trace = self.wave.trace(self.kernel, step.site, first_lane(lanes));
                return self.end_launch(Ending::Unsupported(what.clone(), trace));
            }
        }
        pc + 1
    }

    fn shared_trace(&mut self, pc: Pc, step: &Step, lane: usize) -> Arc<Trace> {
        let trace = || Arc::new(self.wave.trace(self.kernel, step.site, lane));
        if self.wave.depth(lane) == 0 {
            self.memos.traces.entry(pc).or_insert_with(trace).clone()
        } else {
            trace()
        }
    }

    fn free(&mut self, pc: Pc, step: &Step, lane: usize, address: u64) {
        if address == 0 {
            return;
        }
        self.effects += 1;
        let by = self.shared_trace(pc, step, lane);
        match self.run.launch.heap.free(address, by) {
            Ok(()) => self.run.objects.forget(address),
            Err(block) => {
                let object = || self.run.objects.near(address).filter(|it| it.holds(address));
                let place = block.or_else(|| object().map(|it| it.place(address)));
                self.report(Key::at(step.site, "free"), 1 << lane, |_| Problem::InvalidFree {
                    address,
                    place,
                });
            }
        }
    }

    /// Reads for a function such as `printf`, with a load's checks. None after a fault.
    pub(super) fn peek(
        &mut self,
        step: &Step,
        lane: usize,
        address: u64,
        bytes: u32,
    ) -> Option<u64> {
        let (mut caller, mut value) = (CallingLane { core: self, step, lane }, [0; 8]);
        caller.read(address, &mut value[..bytes as usize]).then(|| u64::from_le_bytes(value))
    }

    pub(super) fn string(&mut self, step: &Step, lane: usize, address: u64) -> Vec<u8> {
        self.string_of_at_most(step, lane, address, LONGEST_STRING)
    }

    pub(super) fn string_of_at_most(
        &mut self,
        step: &Step,
        lane: usize,
        address: u64,
        length: usize,
    ) -> Vec<u8> {
        let byte = |index: u64| {
            self.peek(step, lane, address.wrapping_add(index), 1).filter(|&byte| byte != 0)
        };
        (0..length as u64).map_while(byte).map(|byte| byte as u8).collect()
    }
}

#[inline(always)]
pub(crate) fn either_origin(a: u64, b: u64) -> u64 {
    // The software GPU's objects lie at higher addresses than the usual distance between two of them.
    let get_rank = |value: u64| {
        u8::from(PLAUSIBLE_ADDRESSES.contains(&value))
            * (1 + u8::from(value >= crate::address::RESERVED_ADDRESSES.start))
    };
    (if get_rank(a) > get_rank(b) { a } else { 0 })
        | (if get_rank(b) > get_rank(a) { b } else { 0 })
}
