//! Which values get further than being moved about, so that unused vector elements do not race.

use std::collections::HashSet;
use wavescope_analysis::{Definitions, frame_bases};
use wavescope_ir::{ArithOp, Function, Instruction, Module, Op, Operand, RegisterId};

fn is_move(instruction: &Instruction) -> bool {
    matches!(&instruction.op, Op::Arith(arith) if arith.op == ArithOp::Move)
}

/// Unoptimised code copies a vector to its stack frame, and then picks from that.
struct Frame<'a> {
    is_base: &'a dyn Fn(Operand) -> bool,
    /// The bytes that are loaded. None if the frame is also reached in other ways.
    loaded: Option<HashSet<i64>>,
}

impl<'a> Frame<'a> {
    fn new(function: &Function, is_base: &'a dyn Fn(Operand) -> bool) -> Self {
        let mut loaded = Some(HashSet::new());
        for instruction in function.body.iter().filter(|it| it.inputs.iter().any(|&it| is_base(it)))
        {
            let sets_up =
                instruction.outputs.first().is_some_and(|&it| is_base(Operand::Register(it)));
            match (&instruction.op, &mut loaded) {
                (Op::Load(it), Some(loaded)) => {
                    loaded.extend(it.offset..it.offset + i64::from(it.bytes()))
                }
                (Op::Store(_), _) if !instruction.inputs[1..].iter().any(|&it| is_base(it)) => {}
                _ if sets_up => {}
                _ => loaded = None,
            }
        }
        Frame { is_base, loaded }
    }

    fn is_dead_store(&self, instruction: &Instruction, input: usize) -> bool {
        let (Op::Store(store), Some(loaded), 1..) = (&instruction.op, &self.loaded, input) else {
            return false;
        };
        let bytes = i64::from(store.ty.bytes());
        let start = store.offset + bytes * (input as i64 - 1);
        (self.is_base)(instruction.inputs[0])
            && !(start..start + bytes).any(|it| loaded.contains(&it))
    }
}

pub fn used_registers(
    module: &Module,
    function: &Function,
    definitions: &Definitions,
) -> HashSet<RegisterId> {
    let bases = frame_bases(module, function);
    let is_base =
        |operand: Operand| operand.register().is_some_and(|it| bases[it.index()].is_some());
    let (frame, mut pending, mut used) =
        (Frame::new(function, &is_base), Vec::new(), HashSet::new());
    for user in function.body.iter().filter(|it| !is_move(it)) {
        let inputs = user.inputs.iter().enumerate().filter(|it| !frame.is_dead_store(user, it.0));
        pending.extend(inputs.filter_map(|it| it.1.register()));
    }
    while let Some(register) = pending.pop() {
        if used.insert(register) {
            let moves =
                definitions.of(register).map(|at| &function.body[at]).filter(|it| is_move(it));
            pending.extend(moves.flat_map(Instruction::reads));
        }
    }
    used
}
