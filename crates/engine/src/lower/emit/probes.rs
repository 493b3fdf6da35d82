//! The steps of probes.

use super::{Emitter, Facts};
use crate::code::{Action, Intrinsic, Slot, Width};
use crate::probing::{Duty, Probe};
use crate::site::{SiteId, Sites};
use wavescope_ir::{Access, Instruction, Operand, Space};
use wavescope_probes::traffic;

/// A machine instruction's access may be several in the IR, at rising offsets from one address.
/// Returns the bytes that they span if `site` is the first of them, and `None` for the others.
fn measure_split_access(sites: &Sites, site: SiteId) -> Option<u32> {
    let (function, index) = sites.place(site);
    let (before, rest) = sites.module.function(function).body.split_at(index as usize);
    let (own, after) = rest.split_first()?;
    let is_in_span = |other: &&Instruction| other.span == own.span;
    let get_part = |other: &Instruction| {
        let is_part = (other.guard, other.inputs.first()) == (own.guard, own.inputs.first());
        other.op.access().copied().filter(|_| is_part)
    };
    if before.iter().rev().take_while(is_in_span).any(|other| get_part(other).is_some()) {
        return None;
    }
    let first = *own.op.access()?;
    let last = after.iter().take_while(is_in_span).filter_map(get_part).last().unwrap_or(first);
    Some((last.offset - first.offset) as u32 + last.bytes())
}

impl Emitter {
    fn push_probe(&mut self, mut probe: Probe, facts: &Facts<'_>, inputs: &[Slot], site: SiteId) {
        probe.number = self.probes;
        probe.is_interpreted |= facts.flat.module.lockstep == Some(64);
        self.probes += 1;
        self.push(Action::Intrinsic(Intrinsic::Probe(Box::new(probe))), &[], inputs, site);
    }

    pub(super) fn probe(
        &mut self,
        facts: &Facts<'_>,
        probe: &Probe,
        operands: &[Operand],
        site: SiteId,
    ) {
        let widths = probe.when.map(|_| Width::Pred).into_iter().chain([Width::Wide]);
        let inputs = operands.iter().zip(widths).map(|(&it, width)| self.input(facts, it, width));
        let inputs: Vec<Slot> = inputs.collect();
        self.push_probe(probe.clone(), facts, &inputs, site);
    }

    /// The next memory step is about to be pushed. Its probe reads the address as that step does.
    pub(super) fn probe_access(&mut self, facts: &Facts<'_>, access: Access, site: SiteId) {
        let Some(plan) = facts.flat.plan.as_ref().filter(|_| traffic::is_observed(access.space))
        else {
            return;
        };
        let Some(offset) = facts.flat.sites.instruction(site).map(|it| it.span.start) else {
            return;
        };
        let is_machine_code = facts.flat.module.lockstep.is_some();
        let bytes = match is_machine_code && access.space != Space::Shared {
            true => measure_split_access(&facts.flat.sites, site),
            false => Some(access.bytes()),
        };
        if let (Some(&word), Some(bytes)) = (plan.accesses.get(&offset), bytes) {
            let (step, address) = (self.accesses.len() as u32, plan.base + u64::from(offset));
            let duty = Duty::Access { step, address, word, bytes };
            let probe = Probe { duty, when: None, number: 0, is_interpreted: is_machine_code };
            self.push_probe(probe, facts, &[], site);
        }
    }
}
