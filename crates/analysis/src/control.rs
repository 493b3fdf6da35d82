//! Which values decide where lanes go. This tells waiting from working, and flags from data.

use crate::{Cfg, Definitions, Liveness};
use std::collections::HashSet;
use wavescope_ir::{AtomicOp, Function, Op, Ordering, RegisterId, Type};

/// What decides whether a loop goes round again.
#[derive(Clone, Debug, Default)]
pub struct Steering {
    /// The registers that carry such values from one round to the next.
    pub carried: Vec<RegisterId>,
    /// The volatile and atomic reads among its inputs.
    pub polls: Vec<usize>,
    /// Whether the loop has any volatile or atomic read.
    pub reads_strongly: bool,
}

fn reads_strongly(op: &Op) -> bool {
    !matches!(op, Op::Store(_)) && op.access().is_some_and(|it| it.ordering != Ordering::Weak)
}

impl Steering {
    /// `blocks` are the loop's, header first.
    pub fn new(
        function: &Function,
        cfg: &Cfg,
        liveness: &Liveness,
        definitions: &Definitions,
        blocks: &[usize],
    ) -> Steering {
        let inside: HashSet<usize> = blocks.iter().copied().collect();
        let mut steering = Steering::default();
        let mut pending = Vec::new();
        for index in blocks.iter().flat_map(|&block| cfg.blocks[block].instructions.clone()) {
            let instruction = &function.body[index];
            steering.reads_strongly |= reads_strongly(&instruction.op);
            match instruction.op {
                Op::BranchTable(_) | Op::Barrier { .. } | Op::Atomic(..) => {
                    pending.extend(instruction.reads());
                }
                _ => pending.extend(instruction.guard.map(|guard| guard.predicate)),
            }
        }
        let mut seen = HashSet::new();
        while let Some(register) = pending.pop() {
            if !seen.insert(register) {
                continue;
            }
            let mut changes = false;
            for index in definitions.of(register).filter(|&at| inside.contains(&cfg.block_of(at))) {
                changes = true;
                pending.extend(function.body[index].reads());
                steering.polls.extend(reads_strongly(&function.body[index].op).then_some(index));
            }
            if changes && liveness.live_in(blocks[0]).binary_search(&register).is_ok() {
                steering.carried.push(register);
            }
        }
        steering
    }
}

/// For each register, whether its value ends up in predicates alone, and never in memory, an
/// address or a call.
pub fn only_steers(function: &Function, definitions: &Definitions) -> Vec<bool> {
    let mut steers = vec![true; function.registers.len()];
    let escapes = |op: &Op| op.access().is_some() || matches!(op, Op::Call(_) | Op::AsyncCopy(_));
    // No other call takes a predicate, and a probe changes nothing.
    let is_probe = |it: &wavescope_ir::Instruction| {
        let mut inputs = it.inputs.iter().filter_map(|input| input.register());
        matches!(it.op, Op::Call(_))
            && inputs.any(|id| function.registers[id.index()].ty == Type::Pred)
    };
    let sinks = function.body.iter().filter(|instruction| escapes(&instruction.op));
    let mut pending: Vec<RegisterId> =
        sinks.filter(|it| !is_probe(it)).flat_map(|sink| sink.reads()).collect();
    while let Some(register) = pending.pop() {
        let is_predicate = function.registers[register.index()].ty == Type::Pred;
        if !is_predicate && std::mem::take(&mut steers[register.index()]) {
            pending.extend(definitions.of(register).flat_map(|index| function.body[index].reads()));
        }
    }
    steers
}

/// The plain loads whose value a compare-exchange goes on to verify, by instruction. Such a load
/// is only a first guess, so it counts as a relaxed atomic one.
pub fn guesses(function: &Function, definitions: &Definitions) -> HashSet<usize> {
    let verifiers =
        function.body.iter().filter(|it| matches!(it.op, Op::Atomic(AtomicOp::CompareExchange, _)));
    let mut pending: Vec<RegisterId> = verifiers.filter_map(|it| it.inputs[1].register()).collect();
    let (mut seen, mut loads) = (HashSet::new(), HashSet::new());
    while let Some(register) = pending.pop() {
        for index in definitions.of(register).filter(|&index| seen.insert(index)) {
            match &function.body[index].op {
                Op::Load(access) if access.ordering == Ordering::Weak => loads.extend([index]),
                Op::Arith(_) | Op::Pack(_) | Op::Unpack(_) => {
                    pending.extend(function.body[index].reads())
                }
                _ => {}
            }
        }
    }
    loads
}
