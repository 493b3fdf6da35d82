//! What a launch can do to an object, known before it runs.

use super::{Hazard, hazard};
use crate::code::{Class, MemoryStep};
use smallvec::SmallVec;
use wavescope_analysis::ownership::{Among, Proofs};

/// Further accesses to one object are not told apart by their addresses.
pub(crate) const MOST_ADDRESSES: usize = 512;

/// Accesses of one kind and strength.
#[derive(Clone, Copy, Debug)]
struct Use {
    class: u32,
    phases: u64,
    address: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    uses: SmallVec<[Use; 2]>,
    /// A bit for each size of access, in bytes.
    sizes: u32,
    /// Whether any access does more than count.
    pub is_looked_at: bool,
}

/// What an access has to fear from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Risk {
    None,
    /// Barriers keep it from them, as long as the group's lanes stay in one phase.
    OutOfPhase,
    Race,
}

impl Usage {
    pub fn add(&mut self, step: &MemoryStep, address: Option<u32>, classes: &[Class]) {
        self.sizes |= if step.has_unused() { step.access.ty.bytes() } else { step.access.bytes() };
        self.is_looked_at |= !step.only_counts();
        self.add_use(Use { class: step.class, phases: step.phases, address }, classes);
    }

    pub fn merge(&mut self, other: &Usage, classes: &[Class]) {
        self.sizes |= other.sizes;
        other.uses.iter().for_each(|&it| self.add_use(it, classes));
    }

    fn add_use(&mut self, mut new: Use, classes: &[Class]) {
        let kind =
            |it: &Use| (classes[it.class as usize].kind, classes[it.class as usize].strength);
        new.address = new.address.filter(|_| self.uses.len() < MOST_ADDRESSES);
        let is_alike = |known: &&mut Use| known.address == new.address && kind(known) == kind(&new);
        match self.uses.iter_mut().find(is_alike) {
            Some(known) => known.phases |= new.phases,
            None => self.uses.push(new),
        }
    }

    pub fn risk<'a>(
        &self,
        step: &MemoryStep,
        address: Option<u32>,
        classes: &[Class],
        in_shared: bool,
        proofs: impl Fn() -> &'a Proofs,
    ) -> Risk {
        let own = &classes[step.class as usize];
        let is_safe = |phases: u64, among: Among| {
            let is_rival = |it: &&Use| {
                it.phases & phases != 0
                    && hazard(own, &classes[it.class as usize], in_shared) != Hazard::Never
            };
            let rivals = || self.uses.iter().filter(is_rival).map(|it| it.address);
            let is_proved = |own| proofs().is_apart_from(own, rivals().flatten(), among);
            rivals().next().is_none()
                || rivals().all(|it| it.is_some()) && address.is_some_and(is_proved)
        };
        let has_phases = in_shared && step.phases != u64::MAX;
        match () {
            _ if is_safe(u64::MAX, if in_shared { Among::Group } else { Among::Launch }) => {
                Risk::None
            }
            _ if has_phases && is_safe(step.phases, Among::Phase) => Risk::OutOfPhase,
            _ => Risk::Race,
        }
    }

    /// No aligned access covers just part of an element of `1 << shift` bytes.
    pub fn element_shift(&self) -> u32 {
        self.sizes.trailing_zeros().min(5)
    }
}
