//! Replaces instructions of a lifted function.

use wavescope_ir::{Function, Guard, Instruction, Label, Op, Operand, Register, RegisterId, Type};

/// The new body of a function.
pub struct Rewriter<'a> {
    registers: &'a mut Vec<Register>,
    body: Vec<Instruction>,
    /// New instructions get its span and location.
    original: &'a Instruction,
}

impl Rewriter<'_> {
    pub fn add_register(&mut self, ty: Type) -> RegisterId {
        self.registers.push(Register { name: None, ty });
        RegisterId(self.registers.len() as u32 - 1)
    }

    pub fn push(
        &mut self,
        guard: Option<Guard>,
        op: Op,
        outputs: &[RegisterId],
        inputs: &[Operand],
    ) {
        let Instruction { location, span, .. } = *self.original;
        let (outputs, inputs) = (outputs.into(), inputs.into());
        self.body.push(Instruction { op, outputs, inputs, guard, location, span });
    }

    pub fn push_copy(&mut self, instruction: &Instruction, guard: Option<Guard>) {
        self.body.push(Instruction { guard, ..instruction.clone() });
    }

    /// Returns the result of `op`, in a new register of type `ty`.
    pub fn compute(&mut self, op: Op, ty: Type, inputs: &[Operand]) -> RegisterId {
        let output = self.add_register(ty);
        self.push(None, op, &[output], inputs);
        output
    }
}

/// Calls `replace` with each run of IR instructions that belong to one machine instruction and that
/// no branch leads into. `replace` pushes the instructions that take its place.
pub fn rewrite_function(
    function: &mut Function,
    mut replace: impl FnMut(&[Instruction], &mut Rewriter<'_>),
) {
    let old_body = std::mem::take(&mut function.body);
    let mut is_target = vec![false; old_body.len() + 1];
    for instruction in &old_body {
        if let Op::Branch(label) = instruction.op {
            is_target[label.index()] = true;
        }
    }
    let (mut new_labels, mut start) = (vec![Label(0); old_body.len() + 1], 0);
    while let Some(original) = old_body.get(start) {
        let is_boundary =
            |&index: &usize| is_target[index] || old_body[index].span != original.span;
        let end = (start + 1..old_body.len()).find(is_boundary).unwrap_or(old_body.len());
        let body = std::mem::take(&mut function.body);
        let mut rewriter = Rewriter { registers: &mut function.registers, body, original };
        replace(&old_body[start..end], &mut rewriter);
        function.body = rewriter.body;
        (new_labels[end], start) = (Label(function.body.len() as u32), end);
    }
    for instruction in &mut function.body {
        if let Op::Branch(label) = &mut instruction.op {
            *label = new_labels[label.index()];
        }
    }
}
