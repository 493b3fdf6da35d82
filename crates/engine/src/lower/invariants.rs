//! Moves arithmetic that is the same in every round of a loop to before that loop.

use super::edit::rewrite;
use super::simplify::is_pure;
use rustc_hash::FxHashMap;
use wavescope_analysis::{Cfg, Definitions, Liveness, Loops};
use wavescope_ir::{Function, Instruction, Op, Operand, RegisterId, Special};

pub(super) fn lift(function: &mut Function) {
    let cfg = Cfg::new(&function.body);
    let (liveness, definitions, loops) =
        (Liveness::new(function, &cfg), Definitions::new(function), Loops::new(&cfg));
    // By instruction, the block at whose end it now stands.
    let mut moved: FxHashMap<usize, usize> = FxHashMap::default();
    let mut order = Vec::new();
    // Outer loops first, so that a value goes as far as it can.
    for it in loops.loops.iter().rev() {
        let is_inside = |block: usize| it.positions.contains(&loops.position[block]);
        let blocks = loops.blocks(it);
        let mut entries = blocks
            .iter()
            .flat_map(|&block| &cfg.blocks[block].predecessors)
            .filter(|&&from| !is_inside(from));
        let (Some(&before), None) = (entries.next(), entries.next()) else { continue };
        for index in blocks.iter().flat_map(|&block| cfg.blocks[block].instructions.clone()) {
            let instruction = &function.body[index];
            let is_outside =
                |at: usize| !is_inside(moved.get(&at).copied().unwrap_or_else(|| cfg.block_of(at)));
            let is_fixed = |register: RegisterId| definitions.of(register).all(is_outside);
            if (is_pure(instruction) || is_coordinate(instruction))
                && !moved.contains_key(&index)
                && instruction.reads().all(is_fixed)
                && instruction
                    .outputs
                    .iter()
                    .all(|&it| liveness.sole_definition(&definitions, it).is_some())
            {
                moved.insert(index, before);
                order.push(index);
            }
        }
    }
    let mut additions: FxHashMap<usize, Vec<Instruction>> = FxHashMap::default();
    for index in order {
        additions
            .entry(cfg.blocks[moved[&index]].instructions.end - 1)
            .or_default()
            .push(function.body[index].clone());
    }
    rewrite(function, |index, old, new| {
        let (added, stays) = (
            additions.remove(&index).unwrap_or_default(),
            (!moved.contains_key(&index)).then_some(old),
        );
        match stays {
            Some(branch @ Instruction { op: Op::Branch(_) | Op::BranchTable(_), .. }) => {
                new.body.extend(added.into_iter().chain([branch]))
            }
            other => new.body.extend(other.into_iter().chain(added)),
        }
    });
}

fn is_coordinate(instruction: &Instruction) -> bool {
    matches!(instruction.inputs[..], [Operand::Special(special)] if !matches!(special, Special::Clock | Special::Nanoseconds))
}
