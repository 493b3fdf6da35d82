//! Replaces branches around a little arithmetic by selections, which keep a wave's lanes together.

use super::edit::{arith, bits_of, instruction, new_register, rewrite};
use super::simplify::is_pure;
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use wavescope_analysis::{Cfg, Liveness};
use wavescope_ir::{ArithOp, Function, Guard, Instruction, Label, Op, Operand, RegisterId, Type};

/// Every lane then runs both arms.
const LONGEST_ARMS: usize = 10;

fn is_cheap(instruction: &Instruction) -> bool {
    use ArithOp::*;
    is_pure(instruction)
        && matches!(instruction.op, Op::Arith(arith) if matches!(arith.op,
            Move | Add | Sub | Mul | MulAdd | MulWide | Neg | Abs | Min | Max | And | Or | Xor | Not
                | ShiftLeft | ShiftRight | Select | Compare(_) | Convert { .. }))
}

/// The instructions of the arm that starts at `block`, and the block where it ends.
fn arm(function: &Function, cfg: &Cfg, mut block: usize) -> (Vec<Instruction>, usize) {
    let mut instructions = Vec::new();
    loop {
        let body = function.body[cfg.blocks[block].instructions.clone()].iter();
        let body = body.filter(|it| !matches!(it.op, Op::Branch(_)));
        match (&cfg.blocks[block].predecessors[..], &cfg.blocks[block].successors[..]) {
            ([_], &[next])
                if instructions.len() <= LONGEST_ARMS
                    && next != block
                    && body.clone().all(is_cheap) =>
            {
                instructions.extend(body.cloned());
                block = next;
            }
            _ => return (instructions, block),
        }
    }
}

struct Choice {
    /// Where the predicate holds, and where it does not.
    arms: [Vec<Instruction>; 2],
    results: Vec<RegisterId>,
    join: Label,
}

fn choice(
    function: &Function,
    cfg: &Cfg,
    liveness: &Liveness,
    block: usize,
) -> Option<(usize, Choice)> {
    let last = cfg.blocks[block].instructions.clone().next_back()?;
    let (Op::Branch(target), Some(guard)) = (&function.body[last].op, function.body[last].guard)
    else {
        return None;
    };
    let [(taken, join), (other, end)] =
        [cfg.block_of(target.index()), block + 1].map(|start| arm(function, cfg, start));
    let is_live = |block: usize, register: &RegisterId| {
        liveness.live_in(block).binary_search(register).is_ok()
    };
    let mut results: Vec<_> =
        taken.iter().chain(&other).map(|it| it.outputs[0]).filter(|it| is_live(join, it)).collect();
    results.sort_unstable();
    results.dedup();
    // Selecting a register that may never have been written would slow the wave down.
    let suits = |register: &RegisterId| {
        !is_live(0, register) && function.registers[register.index()].ty != Type::Pred
    };
    let fits = join == end
        && taken.len() + other.len() <= LONGEST_ARMS
        && !results.is_empty()
        && results.iter().all(suits);
    let arms = if guard.when { [taken, other] } else { [other, taken] };
    fits.then(|| {
        (last, Choice { arms, results, join: Label(cfg.blocks[join].instructions.start as u32) })
    })
}

/// A selection keeps its branch's site, by which the `init` check still knows it for a branch.
pub(super) fn select(function: &mut Function) {
    let cfg = Cfg::new(&function.body);
    let liveness = Liveness::new(function, &cfg);
    let choices = cfg
        .reverse_postorder()
        .into_iter()
        .filter_map(|block| choice(function, &cfg, &liveness, block));
    let mut choices: FxHashMap<usize, Choice> = choices.collect();
    rewrite(function, |index, old, new| {
        let (Some(choice), Some(Guard { predicate, .. })) = (choices.remove(&index), old.guard)
        else {
            return new.body.push(old);
        };
        let [yes, no] = choice.arms.map(|arm| {
            let mut names = FxHashMap::default();
            for mut step in arm {
                for input in &mut step.inputs {
                    *input = input
                        .register()
                        .and_then(|it| names.get(&it))
                        .map_or(*input, |&it| Operand::Register(it));
                }
                let ty = new.registers[step.outputs[0].index()].ty;
                let fresh = new_register(&mut new.registers, ty);
                names.insert(std::mem::replace(&mut step.outputs[0], fresh), fresh);
                new.body.push(step);
            }
            names
        });
        let site = SiteId::from(&old);
        for result in choice.results {
            let inputs = [
                *yes.get(&result).unwrap_or(&result),
                *no.get(&result).unwrap_or(&result),
                predicate,
            ];
            let op = arith(ArithOp::Select, bits_of(new.registers[result.index()].ty));
            new.body.push(instruction(op, &[result], &inputs.map(Operand::Register), site));
        }
        new.body.push(instruction(Op::Branch(choice.join), &[], &[], site));
    });
}
