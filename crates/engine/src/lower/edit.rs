//! Small tools for building and rewriting a function's body.

use crate::site::SiteId;
use wavescope_ir::{
    Arith, ArithOp, Function, Instruction, Label, Op, Operand, Register, RegisterId, Span, Type,
};

pub(super) fn instruction(
    op: Op,
    outputs: &[RegisterId],
    inputs: &[Operand],
    site: SiteId,
) -> Instruction {
    let (outputs, inputs) = (outputs.into(), inputs.into());
    Instruction { op, outputs, inputs, guard: None, location: site.into(), span: Span::default() }
}

pub(super) fn arith(op: ArithOp, ty: Type) -> Op {
    Op::Arith(Arith::new(op, ty))
}

pub(super) fn convert(from: Type, to: Type) -> Op {
    arith(ArithOp::Convert { from }, to)
}

/// The integer type with the same size, and the same way of extending.
pub(super) fn bits_of(ty: Type) -> Type {
    if ty.is_signed() || ty == Type::Pred { ty } else { Type::unsigned(ty.bytes()) }
}

pub(super) fn is(instruction: &Instruction, op: ArithOp) -> bool {
    matches!(instruction.op, Op::Arith(arith) if arith.op == op && !arith.saturate)
}

pub(super) fn new_register(registers: &mut Vec<Register>, ty: Type) -> RegisterId {
    registers.push(Register { name: None, ty });
    RegisterId(registers.len() as u32 - 1)
}

pub(super) fn labels_mut(op: &mut Op) -> &mut [Label] {
    match op {
        Op::Branch(target) => std::slice::from_mut(target),
        Op::BranchTable(targets) => targets,
        _ => &mut [],
    }
}

/// Replaces each instruction by what `expand` pushes for it. Labels follow.
pub(super) fn rewrite(
    function: &mut Function,
    mut expand: impl FnMut(usize, Instruction, &mut Function),
) {
    let old = std::mem::take(&mut function.body);
    let mut moved = Vec::with_capacity(old.len() + 1);
    function.body.reserve(old.len());
    for (index, instruction) in old.into_iter().enumerate() {
        moved.push(Label(function.body.len() as u32));
        expand(index, instruction, function);
    }
    moved.push(Label(function.body.len() as u32));
    for label in function.body.iter_mut().flat_map(|instruction| labels_mut(&mut instruction.op)) {
        *label = moved[label.index()];
    }
}

/// Puts instructions before the body, where no branch leads back to them.
pub(super) fn prepend(function: &mut Function, first: Vec<Instruction>) {
    for label in function.body.iter_mut().flat_map(|instruction| labels_mut(&mut instruction.op)) {
        label.0 += first.len() as u32;
    }
    function.body.splice(0..0, first);
}
