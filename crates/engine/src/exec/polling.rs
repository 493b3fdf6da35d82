//! Lanes that loop until memory changes give way to those that could change it.

use super::stall::Activity;
use super::wave::Strand;
use super::{Core, SUSPENDED};
use crate::code::{Pc, Step, lanes_of};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A loop that reads a flag gives way after this many rounds in which it changed none.
const PATIENCE: u32 = 16;

/// How some lanes last began a round of a loop.
pub(super) struct Round {
    pc: Pc,
    lanes: u32,
    /// A hash of the values that steer the loop.
    steering: u64,
    effects: u64,
    changes: u64,
    quiet_rounds: u32,
}

impl Core<'_> {
    pub(super) fn enter_poll(&mut self, poll: Pc) {
        let lanes = self.wave.lanes;
        self.wave.rounds.retain(|round| round.pc != poll || round.lanes & lanes == 0);
    }

    pub(super) fn poll(&mut self, pc: Pc, step: &Step, reads_flag: bool) -> Pc {
        let wave = &mut *self.wave;
        let (lanes, effects, changes) = (wave.lanes, self.effects, self.changes);
        let values =
            step.inputs.iter().flat_map(|&slot| lanes_of(lanes).map(move |lane| (slot, lane)));
        let mix = |hash: u64, (slot, lane)| {
            (hash.rotate_left(23) ^ wave.registers.get(slot, lane))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let mut steering = values.fold(0, mix);
        if self.kernel.is_stepped_in_lockstep() {
            // Its variables stay on the stack, and stores to that are no effects.
            let mut stack = vec![0; wave.locals.size() as usize];
            wave.locals.read(0, &mut stack);
            steering = FxBuildHasher.hash_one((steering, stack));
        }
        let last = wave.rounds.iter().find(|round| round.pc == pc && round.lanes & lanes != 0);
        let last = last.filter(|round| round.changes == changes);
        // A loop that only watches the clock will end. One that watches a flag too may or may not.
        let timed = std::mem::take(&mut wave.read_clock);
        if timed && reads_flag {
            self.run.stall.note_timed_wait();
        }
        let stuck = (reads_flag || !timed)
            && last.is_some_and(|it| {
                (it.lanes, it.steering, it.effects) == (lanes, steering, effects)
            });
        let quiet_rounds = last.map_or(0, |round| round.quiet_rounds + 1);
        let gives_way = stuck || timed || reads_flag && quiet_rounds % PATIENCE == PATIENCE - 1;
        self.enter_poll(pc);
        self.wave.rounds.push(Round {
            pc,
            lanes,
            steering,
            effects,
            changes,
            quiet_rounds: quiet_rounds % PATIENCE,
        });
        if !stuck {
            self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
        }
        if !gives_way {
            return pc + 1;
        }
        self.schedule.yielded = true;
        if self.kernel.lockstep.is_some() {
            self.wave.limit = 0;
        }
        self.wave.yielded.push(Strand { pc: pc + 1, lanes });
        SUSPENDED
    }
}
