//! One wave's state. Its lanes go their own ways, and the earliest in the code always run first.

use super::SUSPENDED;
use super::calls::Frame;
use super::meeting::Meeting;
use super::polling::Round;
use super::taint::Taint;
use crate::Buffer;
use crate::code::{Pc, Step};
use crate::lanes::Registers;
use crate::memory::Causes;
use crate::race::WaveClock;
use rustc_hash::FxHashMap;

/// Lanes at one place in the code.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strand {
    pub pc: Pc,
    pub lanes: u32,
}

pub(crate) struct Wave {
    pub index: usize,
    pub registers: Registers,
    /// The lanes that are running.
    pub lanes: u32,
    /// Those that have not ended.
    pub live: u32,
    /// The earliest step at which a slow step has left lanes ready, or zero if the wave needs care.
    pub(super) limit: Pc,

    /// Latest first.
    pub(super) ready: Vec<Strand>,
    /// Lanes that gave way, until the wave's next turn.
    pub(super) yielded: Vec<Strand>,
    /// With the barrier's number.
    pub(super) at_barriers: Vec<(Strand, usize)>,
    pub(super) meetings: Vec<Meeting>,
    /// The lanes that wait for the whole wave.
    pub(super) gathered: Strand,
    pub(super) rounds: Vec<Round>,

    pub(super) read_clock: bool,
    /// The address of the last strong read, and whether the host could write one of them.
    pub polled: Option<u64>,
    pub polls_host: bool,
    pub clock: WaveClock,
    pub locals: Buffer,
    /// For each lane, once any has made a real call.
    pub(super) stacks: Vec<Vec<Frame>>,
    /// By slot offset.
    pub taints: FxHashMap<u32, Box<Taint>>,
    pub causes: Causes,
}

impl Wave {
    pub(super) fn new(index: usize, register_bytes: u32, locals: Buffer) -> Wave {
        Wave {
            index,
            registers: Registers::new(register_bytes),
            lanes: 0,
            live: 0,
            limit: SUSPENDED,

            ready: Vec::new(),
            yielded: Vec::new(),
            at_barriers: Vec::new(),
            meetings: Vec::new(),
            gathered: Strand { pc: SUSPENDED, lanes: 0 },
            rounds: Vec::new(),

            read_clock: false,
            polled: None,
            polls_host: false,
            clock: WaveClock::default(),
            locals,
            stacks: Vec::new(),
            taints: FxHashMap::default(),
            causes: Causes::default(),
        }
    }

    /// Every lane of the last group has ended.
    #[inline]
    pub(super) fn start(&mut self, lanes: u32) {
        (self.live, self.lanes, self.polled, self.polls_host) = (lanes, lanes, None, false);
        self.rounds.clear();
        self.stacks.iter_mut().for_each(Vec::clear);
        self.clock.start(self.index);
        if !self.taints.is_empty() || !self.causes.is_empty() {
            self.taints.clear();
            self.causes.clear();
        }
    }

    /// Makes lanes ready to run from `pc`, together with any that are there already.
    #[inline]
    pub(super) fn park(&mut self, pc: Pc, lanes: u32) {
        self.limit = self.limit.min(pc);
        let later = self.ready.iter().rposition(|strand| strand.pc >= pc);
        match later.map(|index| (index, self.ready[index].pc == pc)) {
            Some((index, true)) => self.ready[index].lanes |= lanes,
            Some((index, false)) => self.ready.insert(index + 1, Strand { pc, lanes }),
            None if self.ready.is_empty() => self.ready.push(Strand { pc, lanes }),
            None => self.ready.insert(0, Strand { pc, lanes }),
        }
    }

    pub(super) fn can_run(&self) -> bool {
        !self.ready.is_empty() || !self.yielded.is_empty()
    }

    /// Whether each step needs looking at before it runs.
    #[inline]
    pub(super) fn needs_care(&self) -> bool {
        !self.taints.is_empty() || !self.meetings.is_empty()
    }

    /// The running lanes whose predicate is `when`.
    #[inline]
    pub(super) fn lanes_that(&self, step: &Step, when: bool) -> u32 {
        let holds = self.registers.mask(step.inputs[0]);
        self.lanes & if when { holds } else { !holds }
    }

    /// The lanes that go to the earlier step run on, and the others wait.
    #[inline]
    pub(super) fn branch(&mut self, step: &Step, when: bool, taken: Pc, otherwise: Pc) -> Pc {
        let taking = self.lanes_that(step, when);
        let ways = [(taken, taking), (otherwise, self.lanes & !taking)];
        let [first, second] = if taken < otherwise && taking != 0 || taking == self.lanes {
            ways
        } else {
            [ways[1], ways[0]]
        };
        if second.1 != 0 {
            self.park(second.0, second.1);
        }
        self.lanes = first.1;
        first.0
    }

    /// Sends each of the running lanes to the step that `target` gives for it.
    pub(super) fn scatter(&mut self, mut target: impl FnMut(&mut Wave, usize) -> Pc) -> Pc {
        for lane in crate::code::lanes_of(self.lanes) {
            let pc = target(self, lane);
            self.park(pc, 1 << lane);
        }
        SUSPENDED
    }
}
