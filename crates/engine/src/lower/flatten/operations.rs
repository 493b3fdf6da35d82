//! Brings each operation into the narrower form that the later passes expect.

use super::Flattener;
use crate::Unsupported;
use crate::code::{Intrinsic, Width};
use crate::intrinsic::UnitCall;
use crate::lower::edit::{arith, bits_of, convert, instruction, is, new_register};
use crate::site::SiteId;
use wavescope_ir::{Access, ArithOp, Instruction, Op, Operand, Queue, RegisterId, Type};

fn input_type(op: &Op, index: usize) -> Option<Type> {
    match op {
        Op::Arith(arith) => Some(arith.input_type(index)),
        Op::Store(access) | Op::Atomic(_, access) if index > 0 => Some(access.ty),
        Op::Pack(ty) => Some(*ty),
        _ => None,
    }
}

fn output_type(op: &Op) -> Option<Type> {
    match op {
        Op::Arith(arith) => Some(arith.output_type()),
        Op::Unpack(ty) => Some(*ty),
        _ => op.access().map(|access| access.ty),
    }
}

impl Flattener<'_> {
    pub(super) fn operation(&mut self, mut flat: Instruction) {
        let site = SiteId::from(&flat);
        self.flat.has_units |= match &flat.op {
            Op::Product(product) => product.is_asynchronous(),
            op => matches!(op, Op::AsyncCopy(_) | Op::Bulk(_)),
        };
        match (&flat.op, &flat.inputs[..]) {
            (Op::AsyncCopy(copy), &[to, from, read]) => {
                self.async_copy(*copy, [to, from, read], site)
            }
            (Op::Bulk(bulk), inputs) => self.bulk_copy(bulk, inputs, site),
            (&Op::AsyncTie(offset), &[barrier]) => {
                let barrier = self.wide_address(barrier, offset, site);
                self.unit_call(UnitCall::Tie(Queue::Copies), &[], &[barrier], site);
            }
            (&Op::EditTensorMap(access, field), _) => {
                flat.op = Op::Store(Access { offset: access.offset + i64::from(field), ..access });
                self.match_widths(flat);
            }
            (&Op::CopyTensorMap(offsets), &[to, from]) => {
                self.copy_tensor_map(offsets, [to, from], site)
            }
            (Op::Product(product), inputs) => self.product(product, &flat.outputs, inputs, site),
            (&Op::Cluster(op), inputs) => self.cluster_operation(op, &flat.outputs, inputs, site),
            (Op::Unsupported(instruction), _) => {
                let unsupported = Unsupported::Instruction(instruction.name.to_string());
                let (op, callee) = self.flat.intrinsics.call(Intrinsic::Unsupported(unsupported));
                self.push(op, &flat.outputs, &[callee], site);
            }
            // In a register of its own, it can be hoisted.
            (_, &[Operand::Special(_)]) => {
                let ty = self.type_of(flat.outputs[0]);
                let value = self.compute(arith(ArithOp::Move, ty), ty, &flat.inputs, site);
                flat.inputs[0] = value;
                self.match_widths(flat);
            }
            _ => self.match_widths(flat),
        }
    }

    pub(super) fn type_of(&self, register: RegisterId) -> Type {
        self.routine.registers[register.index()].ty
    }

    pub(super) fn compute(
        &mut self,
        op: Op,
        ty: Type,
        inputs: &[Operand],
        site: SiteId,
    ) -> Operand {
        let output = new_register(&mut self.routine.registers, ty);
        self.push(op, &[output], inputs, site);
        Operand::Register(output)
    }

    fn match_widths(&mut self, mut flat: Instruction) {
        let site = SiteId::from(&flat);
        for index in 0..flat.inputs.len() {
            if let (Some(wanted), Some(register)) =
                (input_type(&flat.op, index), flat.inputs[index].register())
                && Width::of(wanted) != Width::of(self.type_of(register))
            {
                let op = convert(bits_of(self.type_of(register)), bits_of(wanted));
                flat.inputs[index] = self.compute(op, wanted, &[flat.inputs[index]], site);
            }
        }
        let mut extensions = Vec::new();
        if let Some(ty) = output_type(&flat.op) {
            // Loads extend by themselves, up to 32 bits.
            let extends = matches!(flat.op, Op::Load(_));
            for output in &mut flat.outputs {
                let held = self.type_of(*output);
                if Width::of(held) != Width::of(ty) || held.bytes() > ty.bytes() && !extends {
                    let exact = new_register(&mut self.routine.registers, ty);
                    let op = convert(bits_of(ty), Type::unsigned(held.bytes()));
                    extensions.push(instruction(op, &[*output], &[Operand::Register(exact)], site));
                    *output = exact;
                }
            }
        }
        if is(&flat, ArithOp::Move) || is(&flat, ArithOp::Select) {
            // Their types only matter for their size, and pointers may pass through any.
            if let Op::Arith(arith) = &mut flat.op {
                arith.ty = bits_of(arith.ty);
            }
        }
        self.routine.body.push(flat);
        self.routine.body.append(&mut extensions);
    }
}
