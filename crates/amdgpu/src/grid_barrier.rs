//! The barrier for a whole grid, which some targets have in hardware, as a function that waits on memory.

use crate::Lifter;
use crate::image::add_variable;
use wavescope_ir::Operand::{Immediate, Register as In, Variable};
use wavescope_ir::{
    Access, Arith, ArithOp, AtomicOp, Comparison, Function, FunctionId, Guard, Instruction,
};
use wavescope_ir::{Label, Op, Operand, Ordering, Register, RegisterId, Scope, Space, Type};

const NAME: &str = "ds_gws_barrier";

/// One lane of each group calls it, with the number of groups less one.
pub fn function(lifter: &mut Lifter<'_>) -> FunctionId {
    if let Some(id) = lifter.module.function_named(NAME) {
        return id;
    }
    let parameter = add_variable(&mut lifter.module, "", Space::Param, 4);
    let state = Variable(add_variable(&mut lifter.module, NAME, Space::Global, 8));
    let word = |space, offset, ordering| Access {
        space,
        ty: Type::U32,
        count: 1,
        offset,
        ordering,
        scope: Scope::Device,
    };
    let [arrivals, round] =
        [0, 4].map(|offset| word(Space::Global, offset, Ordering::AcquireRelease));
    let read_round = Op::Load(Access { ordering: Ordering::Acquire, ..round });
    let equal = Op::Arith(Arith::new(ArithOp::Compare(Comparison::Eq), Type::U32));
    let [last, first_round, seen, holds] = [0, 1, 2, 3].map(RegisterId);
    let step = |op, outputs: &[RegisterId], inputs: &[Operand], is_guarded: bool| Instruction {
        op,
        outputs: outputs.into(),
        inputs: inputs.into(),
        guard: is_guarded.then_some(Guard { predicate: holds, when: true }),
        location: None,
        span: Default::default(),
    };
    let mut body = vec![
        step(
            Op::Load(word(Space::Param, 0, Ordering::Weak)),
            &[last],
            &[Variable(parameter)],
            false,
        ),
        step(read_round.clone(), &[first_round], &[state], false),
        step(Op::Atomic(AtomicOp::Increment, arrivals), &[seen], &[state, In(last)], false),
        step(equal.clone(), &[holds], &[In(seen), In(last)], false),
        step(Op::Atomic(AtomicOp::Add, round), &[], &[state, Immediate(1)], true),
    ];
    body.extend([
        step(read_round, &[seen], &[state], false),
        step(equal, &[holds], &[In(seen), In(first_round)], false),
        step(Op::Branch(Label(body.len() as u32)), &[], &[], true),
    ]);
    let registers =
        [Type::U32, Type::U32, Type::U32, Type::Pred].map(|ty| Register { name: None, ty }).into();
    let id = lifter.reserve_function();
    lifter.module.functions[id.index()] = Function {
        name: NAME.into(),
        parameters: vec![parameter],
        registers,
        body,
        ..Function::default()
    };
    id
}

/// Other targets count in memory that the runtime gives them. ROCm 6 makes those accesses relaxed, and
/// counts on the caches being empty after its one fence, so here they become what they are meant as.
pub fn order_counter(function: &mut Function) {
    const COUNTER: i64 = 32;
    const GROUPS: i64 = 40;
    let word = |instruction: &Instruction| {
        let access =
            instruction.op.access().filter(|it| it.space == Space::Global && it.bytes() == 4)?;
        Some((instruction.inputs[0], access.offset, access.ordering))
    };
    let is_whole = function.name == "__ockl_grid_sync";
    let words: Vec<_> = function.body.iter().filter_map(word).collect();
    // Where it is inlined, it reads the number of groups and polls the counter through one pointer.
    let is_state = |base| {
        words.contains(&(base, GROUPS, Ordering::Weak))
            && words.contains(&(base, COUNTER, Ordering::Relaxed))
    };
    for instruction in &mut function.body {
        let is_counter = word(instruction).is_some_and(|(base, offset, ordering)| {
            ordering != Ordering::Weak && (is_whole || offset == COUNTER && is_state(base))
        });
        match &mut instruction.op {
            Op::Load(access) if is_counter => access.ordering = Ordering::Acquire,
            Op::Atomic(_, access) if is_counter => access.ordering = Ordering::AcquireRelease,
            _ => {}
        }
    }
}
