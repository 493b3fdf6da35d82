//! Finds where the result of an asynchronous product may be used before it is waited for.

use crate::Cfg;
use std::collections::{BTreeMap, BTreeSet};
use wavescope_ir::{ArithOp, Instruction, Op, Queue, RegisterId, Space};

/// For each register that may be in flight: the fewest commits since its product, and that product.
type InFlight = BTreeMap<RegisterId, (u32, usize)>;

/// Compilers copy results that are in flight, and unoptimised code keeps them on its stack.
fn only_moves(op: &Op) -> bool {
    match op {
        Op::Arith(arith) => arith.op == ArithOp::Move,
        Op::Store(access) => !matches!(access.space, Space::Global | Space::Shared),
        op => matches!(op, Op::Pack(_) | Op::Unpack(_)),
    }
}

/// Returns the product whose result the instruction uses, if one is in flight.
fn step(state: &mut InFlight, index: usize, instruction: &Instruction) -> Option<usize> {
    let (op, is_sure) = (&instruction.op, instruction.guard.is_none());
    let inputs = match op {
        Op::Product(it) if it.is_asynchronous() => &instruction.inputs[..it.first_addend()],
        _ => &instruction.inputs[..],
    };
    let read = inputs.iter().filter_map(|input| state.get(&input.register()?)).min().copied();
    let written = match op {
        Op::Product(it) if it.is_asynchronous() => Some((0, index)),
        _ => read.filter(|_| only_moves(op)),
    };
    for &output in &instruction.outputs {
        match written {
            Some(flight) => state.insert(output, flight),
            None => state.remove(&output),
        };
    }
    match *op {
        Op::AsyncCommit(Queue::Products) if is_sure => state.values_mut().for_each(|it| it.0 += 1),
        Op::AsyncWait(Queue::Products, pending) if is_sure => state.retain(|_, it| it.0 <= pending),
        _ => {}
    }
    read.filter(|_| !only_moves(op)).map(|(_, product)| product)
}

/// Maps instructions to the products whose results they may use too early. Whether they do shows
/// only when they run. Further uses by the same source line, up to the next branch, are left out.
pub fn early_uses(body: &[Instruction]) -> BTreeMap<usize, usize> {
    if !body.iter().any(|it| matches!(&it.op, Op::Product(it) if it.is_asynchronous())) {
        return BTreeMap::new();
    }
    let cfg = Cfg::new(body);
    let mut entering = vec![InFlight::new(); cfg.blocks.len()];
    let mut stale: BTreeSet<usize> = (0..cfg.blocks.len()).collect();
    let mut uses = BTreeMap::new();
    while let Some(block) = stale.pop_first() {
        let (mut state, mut seen) = (entering[block].clone(), BTreeSet::new());
        for index in cfg.blocks[block].instructions.clone() {
            let product = step(&mut state, index, &body[index]);
            uses.extend(
                product.filter(|&it| seen.insert((it, body[index].location))).map(|it| (index, it)),
            );
        }
        for &next in &cfg.blocks[block].successors {
            for (&register, &flight) in &state {
                if entering[next].get(&register).is_none_or(|&known| flight < known) {
                    entering[next].insert(register, flight);
                    stale.insert(next);
                }
            }
        }
    }
    uses
}
