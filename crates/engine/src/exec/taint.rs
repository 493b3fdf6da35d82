//! The `init` check's side in registers: follows undefined bits to where they are used.
//!
//! A wave pays for this only while it holds some. A value is *used* by a branch, an address, an
//! atomic operation, a call that the engine provides, or a store to global memory after
//! arithmetic. Copying is no use, so padding and discarded results raise no alarm. Memory keeps a
//! bit for each byte, so the rest of a partly written byte is missed.

mod rules;

use super::{Core, Key, Wave};
use crate::code::{Action, Intrinsic, LANES, Pc, Slot, Step, Width, lanes_of};
use crate::intrinsic::UnitCall;
use crate::memory::watch;
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_findings::{AccessKind, MemoryAccess, Problem, Space, Use, WaveMisuse};
use wavescope_ir::Op;

/// What has been done to undefined bits since they were read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Derived {
    #[default]
    Copied,
    /// Some were set or cleared, as in writing a bit field.
    Masked,
    Computed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cause {
    /// An index into [`Sources`].
    pub source: u32,
    /// In the source's object, or the absent lane.
    pub offset: u64,
    pub derived: Derived,
    /// The bits that would flip if memory had held other leftovers. This shows when a sum loses its
    /// undefined term again, as in a scan that subtracts each lane's own input.
    pub flips: u64,
}

impl Cause {
    pub fn new(source: u32, offset: u64, derived: Derived) -> Cause {
        let flips = fastrand::Rng::with_seed(offset ^ u64::from(source) << 32).u64(..);
        Cause { source, offset, derived, flips }
    }
}

pub(crate) enum Source {
    /// `access` is to the start of the object.
    Memory {
        load: SiteId,
        access: MemoryAccess,
    },
    /// A local variable that lives in registers.
    Variable(MemoryAccess),
    Register,
    AbsentLane {
        shuffle: SiteId,
        members: u32,
    },
}

#[derive(Default)]
pub(crate) struct Sources {
    list: Vec<Source>,
    known: FxHashMap<(SiteId, u64), u32>,
}

impl Sources {
    pub fn intern(&mut self, key: (SiteId, u64), source: impl FnOnce() -> Source) -> u32 {
        *self.known.entry(key).or_insert_with(|| {
            self.list.push(source());
            self.list.len() as u32 - 1
        })
    }

    /// Whether storing such a value to this global address uses it.
    pub fn is_used_by_storing(&self, cause: Cause, address: u64) -> bool {
        match (cause.derived, &self.list[cause.source as usize]) {
            (Derived::Computed, _) => true,
            (Derived::Masked, Source::Memory { access, .. }) if access.space != Space::Local => {
                !(access.address + cause.offset
                    ..access.address + cause.offset + u64::from(access.bytes))
                    .contains(&address)
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Taint {
    lanes: u32,
    bits: [u64; LANES],
    causes: [Cause; LANES],
}

impl Wave {
    /// The lanes in which the slot has undefined bits.
    #[inline]
    pub fn tainted(&self, slot: Slot) -> u32 {
        self.taints.get(&slot.offset).map_or(0, |taint| taint.lanes)
    }

    pub fn taint_of(&self, slot: Slot, lane: usize) -> (u64, Cause) {
        let taint = self.taints.get(&slot.offset).filter(|taint| taint.lanes >> lane & 1 == 1);
        taint.map_or(Default::default(), |taint| (taint.bits[lane], taint.causes[lane]))
    }

    pub fn taint(&mut self, slot: Slot, lane: usize, bits: u64, cause: Cause) {
        self.taint_lanes(slot, 1 << lane, bits, cause);
    }

    pub(super) fn taint_lanes(&mut self, slot: Slot, lanes: u32, bits: u64, cause: Cause) {
        let bits = match slot.width {
            Width::Pred => bits & 1,
            Width::Narrow => bits & 0xffff_ffff,
            Width::Wide => bits,
        };
        if bits != 0 && lanes != 0 {
            let taint = self.taints.entry(slot.offset).or_default();
            taint.lanes |= lanes;
            lanes_of(lanes).for_each(|lane| (taint.bits[lane], taint.causes[lane]) = (bits, cause));
            self.limit = 0;
        }
    }

    #[inline]
    pub(super) fn untaint(&mut self, slot: Slot, lanes: u32) {
        if let Some(taint) = self.taints.get_mut(&slot.offset) {
            taint.lanes &= self.live & !lanes;
            if taint.lanes == 0 {
                self.taints.remove(&slot.offset);
            }
        }
    }
}

impl Core<'_> {
    /// Runs one step of a wave that has undefined values, or lanes that wait for the running ones.
    pub(super) fn careful_step(&mut self, pc: Pc) -> Pc {
        let (kernel, lanes) = (self.kernel, self.wave.lanes);
        let step = &kernel.steps[pc as usize];
        let mut taints = SmallVec::<[_; LANES]>::new();
        match &step.action {
            Action::Arith(_) | Action::Pack(_) | Action::Unpack(_) | Action::IsInSpace(_) => {
                if step.inputs.len() == 3
                    && kernel
                        .sites
                        .instruction(step.site)
                        .is_some_and(|it| matches!(it.op, Op::Branch(_)))
                {
                    self.use_all(step, &step.inputs[2..], Use::Branch);
                }
                let tainted =
                    step.inputs.iter().fold(0, |all, &slot| all | self.wave.tainted(slot));
                for lane in lanes_of(tainted & lanes) {
                    taints.push((lane, rules::propagate(step, &self.wave, lane)));
                }
            }
            &Action::Memory(index) => {
                let access = &kernel.accesses[index as usize];
                self.use_all(step, &step.inputs, Use::Address);
                if access.kind == AccessKind::Atomic && !access.widened {
                    self.use_all(step, &access.operands, Use::Atomic);
                }
                if access.kind != AccessKind::Read
                    && !matches!(access.access.space, Space::Local | Space::Param)
                {
                    self.note_bypass(pc);
                }
            }
            Action::Wave(_) => {
                self.use_all(step, &step.inputs[..1], Use::Branch);
                self.use_all(step, step.inputs.get(2..).unwrap_or_default(), Use::Address);
                return self.step_some(pc, 1);
            }
            Action::Whole(_) | Action::Intrinsic(Intrinsic::Unit(UnitCall::Multiply(_))) => {
                return self.step_some(pc, 1);
            }
            Action::Poll { .. }
            | Action::Intrinsic(Intrinsic::EitherOrigin | Intrinsic::Probe(_)) => {}
            Action::Intrinsic(_) => self.use_all(step, &step.inputs, Use::Argument),
            _ => self.use_all(step, &step.inputs, Use::Branch),
        }
        step.outputs.iter().for_each(|&slot| self.wave.untaint(slot, lanes));
        let stores_taint = match step.action {
            Action::Memory(index) => kernel.accesses[index as usize]
                .operands
                .iter()
                .any(|&it| self.wave.tainted(it) & lanes != 0),
            _ => false,
        };
        self.attention |= if stores_taint { watch::CAREFUL } else { 0 };
        let next = kernel.code.run_one(pc, self);
        self.attention &= !watch::CAREFUL;
        for (lane, (bits, cause)) in taints {
            match step.action {
                Action::Unpack(ty) => {
                    for (&slot, shift) in
                        step.outputs.iter().zip((0..).step_by(8 * ty.bytes() as usize))
                    {
                        let cause = Cause { flips: cause.flips >> shift, ..cause };
                        self.wave.taint(slot, lane, bits >> shift & ty.mask(), cause);
                    }
                }
                _ => self.wave.taint(step.outputs[0], lane, bits, cause),
            }
        }
        if next == pc + 1 {
            step.spent.iter().for_each(|&slot| self.wave.untaint(slot, lanes));
        }
        next
    }

    fn use_all(&mut self, step: &Step, slots: &[Slot], how: Use) {
        for &slot in slots {
            let lanes = self.wave.tainted(slot) & self.wave.lanes;
            lanes_of(lanes).for_each(|lane| {
                self.report_use(step.site, lane, self.wave.taint_of(slot, lane).1, how)
            });
            self.wave.untaint(slot, lanes);
        }
    }

    pub(crate) fn report_use(&mut self, site: SiteId, lane: usize, cause: Cause, used_as: Use) {
        let (key, load) = match self.sources.list[cause.source as usize] {
            Source::Memory { load, .. } => (Key::between(site, "undefined", load.0), load),
            Source::Variable(_) | Source::Register => (Key::at(site, "undefined"), site),
            Source::AbsentLane { shuffle, .. } => (Key::at(shuffle, "absent"), shuffle),
        };
        self.report(key, 1 << lane, |core| match &core.sources.list[cause.source as usize] {
            Source::Memory { access, .. } | Source::Variable(access) => {
                let mut access = access.clone();
                access.address += cause.offset;
                access.place.iter_mut().for_each(|place| place.offset = cause.offset as i64);
                Problem::Uninitialized {
                    used_as,
                    load: core.kernel.sites.trace(load),
                    source: Some(access),
                }
            }
            Source::Register => Problem::Uninitialized {
                used_as,
                load: core.kernel.sites.trace(load),
                source: None,
            },
            &Source::AbsentLane { members, .. } => Problem::WaveSync {
                members: members.into(),
                misuse: WaveMisuse::AbsentSource { lane: cause.offset as u8 },
            },
        });
    }
}
