//! Which barriers and wave operations some lanes could go round, and the work that shows they did.

use crate::survey::{Routine, Survey};
use std::collections::HashMap;
use wavescope_findings::AccessKind;
use wavescope_ir::{Function, Instruction, Op, Operand, Space, Special};

#[derive(Default)]
pub struct Meetings {
    /// By the kernel's instruction: a meeting that not all lanes need reach, or a call there.
    /// Past 32 of them, the bit is zero.
    pub bits: HashMap<usize, u32>,
    /// By the kernel's instruction: the bits of the meetings that a store has left behind.
    pub work: HashMap<usize, u32>,
    /// The bits of the barriers that can come twice in a row. A lane that ends after one has run
    /// out of rounds.
    pub repeated: u32,
    /// Whether lanes could wait at different barriers, or go round one.
    pub barriers_diverge: bool,
    pub waves_diverge: bool,
}

/// For each block, the nearest other one that every path from it passes; `blocks.len()` is the end.
fn rejoining(routine: &Routine) -> Vec<usize> {
    let (blocks, end) = (&routine.cfg.blocks, routine.cfg.blocks.len());
    let exits = (0..end).filter(|&block| blocks[block].successors.is_empty());
    let mut stack: Vec<_> = exits.map(|block| (block, false)).collect();
    let (mut seen, mut order) = (vec![false; end], Vec::new());
    while let Some((block, is_leaving)) = stack.pop() {
        if is_leaving {
            order.push(block);
        } else if !std::mem::replace(&mut seen[block], true) {
            stack.push((block, true));
            stack.extend(blocks[block].predecessors.iter().map(|&before| (before, false)));
        }
    }
    let mut rank = vec![end; end + 1];
    order.iter().enumerate().for_each(|(position, &block)| rank[block] = position);
    let mut after: Vec<Option<usize>> = vec![None; end];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in order.iter().rev() {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    let lower = if rank[a] < rank[b] { &mut a } else { &mut b };
                    *lower = after[*lower].unwrap_or(end);
                }
                a
            };
            let known = blocks[block].successors.iter().copied().filter(|&it| after[it].is_some());
            let found = Some(known.reduce(common).unwrap_or(end));
            changed |= std::mem::replace(&mut after[block], found) != found;
        }
    }
    after.into_iter().map(|it| it.unwrap_or(end)).collect()
}

fn is_alike_in_group(instruction: &Instruction, kernel: &Function) -> bool {
    use Special::*;
    let is_own = |input: &Operand| {
        matches!(input, Operand::Special(it)
            if !matches!(it, GroupId(_) | GroupSize(_) | GridSize(_) | DynamicSharedSize))
    };
    match (&instruction.op, instruction.inputs.first()) {
        (Op::Load(_), Some(Operand::Variable(id))) => kernel.parameters.contains(id),
        (Op::Arith(_) | Op::Pack(_) | Op::Unpack(_), _) => !instruction.inputs.iter().any(is_own),
        _ => false,
    }
}

/// For each block, whether some lanes of a group can run it while others do not.
fn divergent_blocks(kernel: &Function, routine: &Routine) -> Vec<bool> {
    let (blocks, after) = (&routine.cfg.blocks, rejoining(routine));
    let mut varies = vec![false; kernel.registers.len()];
    let (mut divergent, mut splits) = (vec![false; blocks.len()], vec![false; blocks.len()]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, instruction) in kernel.body.iter().enumerate() {
            let block = routine.cfg.block_of(index);
            let reads_varying = instruction.reads().any(|register| varies[register.index()]);
            if reads_varying || divergent[block] || !is_alike_in_group(instruction, kernel) {
                for output in &instruction.outputs {
                    changed |= !std::mem::replace(&mut varies[output.index()], true);
                }
            }
            let is_last = index + 1 == blocks[block].instructions.end;
            if is_last && reads_varying && !std::mem::replace(&mut splits[block], true) {
                let leaves = matches!(instruction.op, Op::Return | Op::Exit);
                let until = if leaves { blocks.len() } else { after[block] };
                let (mut seen, mut pending) =
                    (vec![false; blocks.len()], blocks[block].successors.to_vec());
                while let Some(next) = pending.pop() {
                    if next != until && !std::mem::replace(&mut seen[next], true) {
                        changed |= !std::mem::replace(&mut divergent[next], true);
                        pending.extend(&blocks[next].successors);
                    }
                }
            }
        }
    }
    divergent
}

impl Meetings {
    pub fn new(survey: &Survey) -> Meetings {
        let (kernel, routine) = (survey.function(survey.kernel), &survey.routines[&survey.kernel]);
        let in_callees = |is_it: fn(&Op) -> bool| {
            let callees = survey.routines.keys().filter(|&&id| id != survey.kernel);
            callees.flat_map(|&id| &survey.function(id).body).any(|it| is_it(&it.op))
        };
        let called = (
            in_callees(|op| matches!(op, Op::Barrier { .. })),
            in_callees(|op| matches!(op, Op::Wave(_))),
        );
        let divergent = divergent_blocks(kernel, routine);
        let mut meetings =
            Meetings { barriers_diverge: called.0, waves_diverge: called.1, ..Meetings::default() };
        for statement in &routine.statements {
            let instruction = &kernel.body[statement.main];
            let diverges =
                divergent[routine.cfg.block_of(statement.main)] || instruction.guard.is_some();
            let is_external =
                instruction.get_direct_callee().is_some_and(|it| survey.externals.contains(&it));
            match instruction.op {
                Op::Barrier { .. } if diverges => meetings.barriers_diverge = true,
                Op::Wave(_) if diverges && statement.is_single() => meetings.waves_diverge = true,
                Op::Call(_) if (called.0 || called.1) && !is_external => {}
                _ => continue,
            }
            let bit = 1u32.checked_shl(meetings.bits.len() as u32).unwrap_or(0);
            meetings.bits.insert(statement.main, bit);
        }
        let bit = |index| u64::from(meetings.bits.get(&index).copied().unwrap_or(0));
        let before = routine.cfg.flow_forward(0, |index, bits| bits | bit(index));
        let ahead = routine.cfg.flow_backward(|index, bits| bits | bit(index));
        let is_barrier =
            |index: usize| matches!(kernel.body[index].op, Op::Barrier { aligned: true, .. });
        let last = routine
            .cfg
            .flow_forward(0, |index, bits| if is_barrier(index) { bit(index) } else { bits });
        let repeated = meetings.bits.keys().filter(|&&index| is_barrier(index));
        meetings.repeated = repeated.map(|&index| (last[index] & bit(index)) as u32).sum();
        let behind = |index: usize| (before[index] & !ahead[index]) as u32;
        for statement in routine.statements.iter().filter(|it| behind(it.main) != 0) {
            let is_work = |it: &crate::statement::Touch| {
                it.kind != AccessKind::Read && it.space != Space::Local
            };
            if statement.touches.iter().any(is_work) {
                meetings.work.insert(statement.main, behind(statement.main));
            }
        }
        meetings
    }
}
