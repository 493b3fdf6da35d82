//! Lets one probe count for all the tallies whose lanes follow from its own.
//!
//! Mostly that is a branch's, which then stands for its block and for both arms. Short arms are
//! left with no probe, so they can still become selections.

use super::flat::Flat;
use super::simplify::{is_pure, remove_dead};
use crate::code::Intrinsic;
use crate::probing::{Credit, Duty, Lanes};
use wavescope_analysis::Cfg;
use wavescope_ir::{Instruction, Op, Operand};
use wavescope_probes::Tally;

/// The probe, by its instruction, that counts the very lanes that are here.
#[derive(Clone, Copy)]
struct Open {
    probe: usize,
    lanes: Lanes,
}

struct Merger<'a> {
    flat: &'a mut Flat,
    body: Vec<Instruction>,
}

impl Merger<'_> {
    fn tally(&mut self, index: usize) -> Option<(&mut Vec<Credit>, &mut Option<bool>)> {
        let Intrinsic::Probe(probe) = self.flat.intrinsics.called_by_mut(&self.body[index])? else {
            return None;
        };
        let Duty::Tally(credits) = &mut probe.duty else { return None };
        Some((credits, &mut probe.when))
    }

    /// Removes a probe, and gives its credits to another.
    fn fold(&mut self, index: usize, Open { probe, lanes }: Open) {
        let moved = self.tally(index).map(|it| std::mem::take(it.0)).unwrap_or_default();
        self.tally(probe).into_iter().for_each(|(credits, _)| {
            credits.extend(moved.iter().map(|&credit| Credit { lanes, ..credit }))
        });
        self.body[index].op = Op::Nop;
        self.body[index].inputs.clear();
    }

    /// Whether all lanes that start it go on together.
    fn keeps_lanes(&self, instruction: &Instruction) -> bool {
        use Intrinsic::{Probe, ResetLocal, Undefined};
        let intrinsic = self.flat.intrinsics.called_by(instruction);
        is_pure(instruction)
            || matches!(instruction.op, Op::Arith(_) | Op::Nop | Op::Branch(_))
            || matches!(instruction.op, Op::Load(_) | Op::Store(_) | Op::Atomic(..))
            || matches!(intrinsic, Some(Probe(_) | ResetLocal | Undefined { .. }))
    }

    /// Drops a condition that has turned out to be a constant.
    fn settle_condition(&mut self, index: usize) {
        if let Some(&Operand::Immediate(bits)) = self.body[index].inputs.get(1)
            && let Some((credits, when)) = self.tally(index)
        {
            let holds = when.take() == Some(bits & 1 == 1);
            credits.iter_mut().for_each(|credit| credit.holds = Some(holds));
            self.body[index].inputs.truncate(1);
        }
    }

    /// Returns what is open for the lanes that go on to the next block, and for those that jump.
    fn block(
        &mut self,
        range: std::ops::Range<usize>,
        mut open: Option<Open>,
    ) -> [Option<Open>; 2] {
        for index in range.clone() {
            self.settle_condition(index);
            match (self.tally(index).map(|(credits, when)| (credits[0].kind, *when)), open) {
                (Some((_, None)), Some(open)) => self.fold(index, open),
                (Some((_, None)), None) => open = Some(Open { probe: index, lanes: Lanes::Met }),
                (Some((Tally::Branch, Some(when))), _) if index + 2 == range.end => {
                    let (probe, branch) = (index, &self.body[index + 1]);
                    let is_same = |it: &wavescope_ir::Guard| {
                        it.when == when
                            && Operand::Register(it.predicate) == self.body[probe].inputs[1]
                    };
                    let is_its_own = branch.guard.filter(is_same).is_some();
                    if let Some(earlier) = open.filter(|it| range.contains(&it.probe)) {
                        self.fold(earlier.probe, Open { probe, lanes: Lanes::All });
                    }
                    return [Lanes::Other, Lanes::Met]
                        .map(|lanes| is_its_own.then_some(Open { probe, lanes }));
                }
                _ => open = open.filter(|_| self.keeps_lanes(&self.body[index])),
            }
        }
        [open.filter(|_| self.body[range].last().is_some_and(|it| it.guard.is_none())); 2]
    }
}

pub(super) fn merge(flat: &mut Flat, routine: usize) {
    if flat.plan.is_none() {
        return;
    }
    let body = std::mem::take(&mut flat.module.functions[routine].body);
    let (cfg, mut merger) = (Cfg::new(&body), Merger { flat, body });
    let mut ends = vec![[None; 2]; cfg.blocks.len()];
    for block in cfg.reverse_postorder() {
        let open = match cfg.blocks[block].predecessors[..] {
            [from] if block != 0 => {
                let [next, jumping] = ends[from];
                let is_both = cfg.blocks[from].successors.len() == 1
                    && merger.body[cfg.blocks[from].instructions.end - 1].guard.is_some();
                (if block == from + 1 { next } else { jumping }).filter(|_| !is_both)
            }
            _ => None,
        };
        ends[block] = merger.block(cfg.blocks[block].instructions.clone(), open);
    }
    let Merger { flat, body } = merger;
    flat.module.functions[routine].body = body;
    remove_dead(&mut flat.module.functions[routine], &flat.intrinsics, flat.module.lockstep);
}
