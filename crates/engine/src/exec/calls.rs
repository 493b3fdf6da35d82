//! Calls that were not inlined: recursion and function pointers. Each lane has its own stack.

use super::run::{Stop, out_of_memory};
use super::taint::Cause;
use super::{Core, Key, SUSPENDED, Wave};
use crate::code::{
    Action, CallSite, Kernel, LANES, Pc, Routine, Step, first_lane, lanes_of, lanes_where,
};
use crate::site::SiteId;
use crate::{Buffer, Ending};
use smallvec::SmallVec;
use wavescope_findings::{Problem, Trace};

/// A report shows no more of a deep recursion than this.
const CALLS_IN_A_TRACE: usize = 16;

pub(super) struct Frame {
    pub call: Pc,
    callee: u64,
    pub saved: SmallVec<[u64; 8]>,
    /// By index into `saved`.
    taints: Vec<(usize, (u64, Cause))>,
}

impl Wave {
    pub(super) fn depth(&self, lane: usize) -> u64 {
        self.stacks.get(lane).map_or(0, |stack| stack.len() as u64)
    }

    pub(super) fn trace(&self, kernel: &Kernel, site: SiteId, lane: usize) -> Trace {
        let frames = self.stacks.get(lane).into_iter().flatten().rev().take(CALLS_IN_A_TRACE);
        let callers = frames.map(|frame| kernel.steps[frame.call as usize].site);
        [site].into_iter().chain(callers).flat_map(|site| kernel.sites.trace(site)).collect()
    }

    /// Copies local variables, each given with its call depth.
    fn pass(&self, kernel: &Kernel, lanes: u32, from: (&[usize], u64), to: (&[usize], u64)) {
        for (&source, &target) in from.0.iter().zip(to.0) {
            if let Some((source, target)) =
                kernel.layout.local(source, from.1).zip(kernel.layout.local(target, to.1))
            {
                let size = source.size.min(target.size);
                self.locals.copy_locals(lanes, source.offset, target.offset, size);
            }
        }
    }

    /// Sends on the running lanes, together those that have one key.
    fn send_alike<K: PartialEq + Copy>(
        &mut self,
        key: impl Fn(&Wave, usize) -> K,
        mut send: impl FnMut(&mut Wave, K, u32) -> Pc,
    ) -> Pc {
        let mut rest = self.lanes;
        while rest != 0 {
            let first = key(self, first_lane(rest));
            let lanes = lanes_where(rest, |lane| key(self, lane) == first);
            let pc = send(self, first, lanes);
            self.park(pc, lanes);
            rest &= !lanes;
        }
        SUSPENDED
    }
}

impl Core<'_> {
    /// Makes room for this many bytes in each lane. Failing that, it ends the launch.
    #[inline]
    pub(crate) fn reserve_stack(&mut self, bytes: u64) -> bool {
        let (old, needed) = (&self.wave.locals, bytes.next_multiple_of(8) * LANES as u64);
        if needed > old.size() {
            let Some(new) = Buffer::new(needed.max(2 * old.size()), old.tracks_writes()) else {
                self.run.stop(Stop::Ended(out_of_memory()));
                return false;
            };
            new.copy_from(0, old, 0..old.size());
            self.wave.locals = new;
        }
        true
    }

    pub(super) fn call(&mut self, pc: Pc, step: &Step, call: &CallSite) -> Pc {
        let (kernel, wave) = (self.kernel, &self.wave);
        let target = |wave: &Wave, lane| wave.registers.get(step.inputs[0], lane);
        let fits = |it: &&Routine| {
            it.parameters.len() == call.arguments.len() && it.results.len() >= call.results.len()
        };
        let astray = lanes_where(wave.lanes, |lane| {
            kernel.routines.get(&target(wave, lane)).filter(fits).is_none()
        });
        let too_deep =
            lanes_where(wave.lanes, |lane| wave.depth(lane) >= kernel.layout.deepest_call());
        if astray != 0 {
            let address = target(wave, first_lane(astray));
            self.report(Key::at(step.site, "call"), astray, |_| Problem::BadCall { address });
            return self.end_launch(Ending::Trapped);
        }
        if too_deep != 0 {
            self.report(Key::at(step.site, "stack"), too_deep, |_| Problem::StackOverflow);
            return self.end_launch(Ending::Trapped);
        }
        let deepest = lanes_of(wave.lanes).map(|lane| wave.depth(lane)).max().unwrap_or(0);
        if !self.reserve_stack(kernel.layout.stack_bytes(deepest + 1)) {
            return SUSPENDED;
        }
        self.wave.stacks.resize_with(LANES, Vec::new);
        self.effects += 1;
        let key = |wave: &Wave, lane| (target(wave, lane), wave.depth(lane));
        self.wave.send_alike(key, |wave, (callee, depth), lanes| {
            let routine = &kernel.routines[&callee];
            wave.pass(kernel, lanes, (&call.arguments, depth), (&routine.parameters, depth + 1));
            let tainted = call.saved.iter().fold(0, |all, &slot| all | wave.tainted(slot));
            for lane in lanes_of(lanes) {
                let saved = call.saved.iter().map(|&slot| wave.registers.get(slot, lane)).collect();
                let mut taints = Vec::new();
                if tainted >> lane & 1 == 1 {
                    let all = call.saved.iter().map(|&slot| wave.taint_of(slot, lane)).enumerate();
                    taints.extend(all.filter(|(_, (bits, _))| *bits != 0));
                }
                wave.stacks[lane].push(Frame { call: pc, callee, saved, taints });
            }
            routine.entry
        })
    }

    pub(super) fn return_from_call(&mut self) -> Pc {
        let kernel = self.kernel;
        let key = |wave: &Wave, lane: usize| {
            let frame = wave.stacks[lane].last().expect("only callees return");
            (frame.call, frame.callee, wave.depth(lane))
        };
        self.wave.send_alike(key, |wave, (pc, callee, depth), lanes| {
            let Action::Call(call) = &kernel.steps[pc as usize].action else {
                unreachable!("a call made the frame")
            };
            let results = &kernel.routines[&callee].results;
            wave.pass(kernel, lanes, (results, depth), (&call.results, depth - 1));
            call.saved.iter().for_each(|&slot| wave.untaint(slot, lanes));
            for lane in lanes_of(lanes) {
                let Some(frame) = wave.stacks[lane].pop() else { continue };
                for (&slot, &value) in call.saved.iter().zip(&frame.saved) {
                    wave.registers.set(slot, lane, value);
                }
                for (index, (bits, cause)) in frame.taints {
                    wave.taint(call.saved[index], lane, bits, cause);
                }
            }
            pc + 1
        })
    }
}
