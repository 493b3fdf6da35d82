//! Puts a plan's probes into the code, before any pass can merge or remove what they stand for.

use super::{Copy, Flattener};
use crate::code::Intrinsic;
use crate::lower::edit::{arith, new_register};
use crate::probing::{Credit, Duty, Lanes, Probe};
use crate::site::SiteId;
use wavescope_ir::{ArithOp, Comparison, Operand, Type};
use wavescope_probes::{Condition, Effect};

impl Flattener<'_> {
    /// Those before an instruction, or else those at the function's entry.
    pub(super) fn probes(&mut self, copy: &mut Copy, before: Option<usize>, site: SiteId) {
        let Some(plan) = self.flat.plan.clone() else { return };
        let Some(all) = plan.functions.get(&copy.function) else { return };
        for probe in before.map_or(Some(&all.entry), |it| all.before.get(&it)).into_iter().flatten()
        {
            let (predicate, when) = self.predicate(copy, &probe.condition, site).unzip();
            let (duty, callee) = match probe.effect {
                Effect::Event { action, offset, callee } => {
                    (Duty::Event { action, address: plan.base + u64::from(offset) }, callee)
                }
                Effect::Tally { kind, word } => (
                    Duty::Tally(vec![Credit { kind, word, site, lanes: Lanes::Met, holds: None }]),
                    None,
                ),
                Effect::Add { .. } | Effect::Flush { .. } => {
                    unreachable!("only hardware has these")
                }
            };
            let callee = callee.map(|it| self.operand(copy, it));
            let probe =
                Intrinsic::Probe(Box::new(Probe { duty, when, number: 0, is_interpreted: false }));
            let (op, own) = self.flat.intrinsics.call(probe);
            let inputs: Vec<_> = [own].into_iter().chain(predicate).chain(callee).collect();
            self.push(op, &[], &inputs, site);
        }
    }

    /// The predicate that stands for a condition, and the value that it must have.
    fn predicate(
        &mut self,
        copy: &mut Copy,
        condition: &Condition,
        site: SiteId,
    ) -> Option<(Operand, bool)> {
        let guard = condition
            .guard
            .map(|it| (self.operand(copy, Operand::Register(it.predicate)), it.when));
        let Some((index, values)) = &condition.among else { return guard };
        let index = self.operand(copy, *index);
        let mut test = |op, ty, inputs: &[Operand]| {
            let output = new_register(&mut self.routine.registers, Type::Pred);
            self.push(arith(op, ty), &[output], inputs, site);
            Operand::Register(output)
        };
        let mut holds = Operand::Immediate(0);
        for &value in values {
            let equal = test(
                ArithOp::Compare(Comparison::Eq),
                Type::U32,
                &[index, Operand::Immediate(value.into())],
            );
            holds = test(ArithOp::Or, Type::Pred, &[holds, equal]);
        }
        if let Some((predicate, when)) = guard {
            let runs = if when { predicate } else { test(ArithOp::Not, Type::Pred, &[predicate]) };
            holds = test(ArithOp::And, Type::Pred, &[holds, runs]);
        }
        Some((holds, true))
    }
}
