//! Checks an instruction's operands against its form, and emits the IR for it.
//!
//! An expansion reads all its operands before it writes any, so they may be the same register.

mod arith;
mod bulk;
mod control;
mod fragments;
mod launch_control;
mod memory;
mod multiply;
mod operands;
mod phased;
mod stack;
mod texture;
mod video;

pub use control::RegisterParameter;

use crate::body::Body;
use crate::decode::{Form, Matrix};
use crate::effects::describe_unsupported;
use crate::module::Parser;
use crate::operand::{Operands, Shape, Value, Written};
use smallvec::SmallVec;
use wavescope_ir::{
    Arith, ArithOp, ClusterOp, Guard, Instruction, Op, Operand, Queue, Register, RegisterId, Span,
    Type,
};

enum Failure {
    /// The operands are valid, but the IR cannot express them.
    Unsupported,
    Invalid(String),
}

type Result<T = ()> = std::result::Result<T, Failure>;

#[cold]
fn invalid<T>(why: impl std::fmt::Display) -> Result<T> {
    Err(Failure::Invalid(why.to_string()))
}

#[cold]
fn wrong_count<T>(operands: &[Written<'_, '_>]) -> Result<T> {
    invalid(format_args!("it cannot take {} operands", operands.len()))
}

fn exactly<'t, 'a, const N: usize>(operands: &[Written<'t, 'a>]) -> Result<[Written<'t, 'a>; N]> {
    operands.try_into().or_else(|_| wrong_count(operands))
}

pub struct Lowering<'l, 'a> {
    parser: &'l mut Parser<'a>,
    body: &'l mut Body<'a>,
    guard: Option<Guard>,
    span: Span,
    /// The fields of the instruction's texture that are loaded, by offset.
    texture_fields: Vec<(usize, Operand)>,
}

impl<'l, 'a> Lowering<'l, 'a> {
    pub fn new(
        parser: &'l mut Parser<'a>,
        body: &'l mut Body<'a>,
        guard: Option<Guard>,
        span: Span,
    ) -> Self {
        Lowering { parser, body, guard, span, texture_fields: Vec::new() }
    }

    pub fn instruction(
        mut self,
        mnemonic: &str,
        form: Option<Form>,
        operands: &Operands<'a>,
    ) -> std::result::Result<(), String> {
        let operands: SmallVec<[_; 6]> = operands.iter().collect();
        let first = self.body.instructions.len();
        match form.map_or(Err(Failure::Unsupported), |form| self.form(form, &operands)) {
            Ok(()) => self.protect_guard(first),
            Err(Failure::Invalid(why)) => return Err(why),
            Err(Failure::Unsupported) => {
                self.body.instructions.truncate(first);
                self.unsupported(mnemonic, &operands);
            }
        }
        Ok(())
    }

    fn form(&mut self, form: Form, operands: &[Written<'_, 'a>]) -> Result {
        match form {
            Form::Arith(arith) => self.arith(arith, operands),
            Form::Chain(first, second) => self.chain(first, second, operands),
            Form::InTurns(arith) => self.lower_angle_in_turns(arith, exactly(operands)?),
            Form::LaunchControl(op) => self.lower_launch_control(op, operands),
            Form::Move { ty, count, wide } => self.move_values(ty, count, wide, exactly(operands)?),
            Form::SetPredicate(condition) => self.set_predicate(condition, operands),
            Form::Set { condition, ty, truth } => self.set(condition, ty, truth, operands),
            Form::SelectBySign { compare, ty } => {
                self.select_by_sign(compare, ty, exactly(operands)?)
            }
            Form::TruthTableAnd(combine) => self.truth_table_and(combine, operands),
            Form::IsZero(ty) => self.is_zero(ty, exactly(operands)?),
            Form::Carrying(carrying) => self.carrying(carrying, operands),
            Form::PermuteByTable(table) => self.permute_by_table(table, exactly(operands)?),
            Form::PackClamped { bits, signed } => self.pack_clamped(bits, signed, operands),
            Form::Matrix(Matrix::Multiply(product)) => self.multiply(product, operands),
            Form::Matrix(Matrix::Rows { store, count, transpose, space }) => {
                self.move_rows(store, count, transpose, space, exactly(operands)?)
            }
            Form::Matrix(Matrix::Transpose) => self.transpose_register(exactly(operands)?),
            Form::Matrix(Matrix::Fragment { store, fragment, contiguous, space }) => {
                self.move_fragment(store, fragment, contiguous, space, operands)
            }
            Form::Sample(sample) => self.sample(sample, operands),
            Form::Surface(surface) => self.surface(surface, exactly(operands)?),
            Form::Video(video) => self.video(video, operands),
            Form::Load { access, cache_policy } => {
                self.load(access, exactly(without_last(operands, cache_policy))?)
            }
            Form::Store { access, cache_policy } => {
                self.store(access, exactly(without_last(operands, cache_policy))?)
            }
            Form::Atomic { op, access, cache_policy, returns } => {
                self.atomic(op, access, returns, without_last(operands, cache_policy))
            }
            Form::AsyncCopy { cache_policy } => {
                self.asynchronous_copy(without_last(operands, cache_policy))
            }
            Form::Bulk { bulk, cache_policy } => {
                let mut operands = SmallVec::<[_; 6]>::from_slice(operands);
                // Only a byte mask follows the cache policy.
                let policy_index = operands.len().checked_sub(1 + usize::from(bulk.has_byte_mask));
                policy_index.filter(|_| cache_policy).map(|index| operands.remove(index));
                self.bulk_copy(bulk, &operands)
            }
            Form::EditTensorMap(field) => self.edit_tensor_map(field, operands),
            Form::Stack(op, ty) => self.stack(op, ty, operands),
            Form::CopyTensorMap => self.copy_tensor_map(exactly(operands)?),
            Form::CountedStore(op, access) => self.counted_store(op, access, exactly(operands)?),
            Form::MapAddress(ty) => {
                self.typed(Op::Cluster(ClusterOp::Map), &[ty], &[ty, Type::U32], operands)
            }
            Form::RankOf(ty) => {
                self.typed(Op::Cluster(ClusterOp::RankOf), &[Type::U32], &[ty], operands)
            }
            Form::AsyncWait(queue) => {
                let [pending] = exactly(operands)?;
                self.bare(Op::AsyncWait(queue, pending.number()?), &[])
            }
            Form::AsyncWaitAll => {
                self.emit(Op::AsyncCommit(Queue::Copies), &[], &[]);
                self.bare(Op::AsyncWait(Queue::Copies, 0), operands)
            }
            Form::Phased(op, access) => self.phased(op, access, operands),
            Form::OnAddress(op, ty) => self.on_address(op, ty, exactly(operands)?),
            Form::Barrier { kind, aligned } => self.barrier(kind, aligned, operands),
            Form::Wave { op, members } => self.wave(op, members, operands),
            Form::ActiveMask => self.typed(Op::ActiveMask, &[Type::U32], &[], operands),
            Form::Elect => self.elect(exactly(operands)?),
            Form::Branch => self.branch(exactly(operands)?),
            Form::BranchTable => self.branch_table(exactly(operands)?),
            Form::Call => self.call(operands),
            Form::Return => {
                self.parser
                    .reserve(self.body.register_results.len())
                    .or_else(|error| invalid(error.message))?;
                self.store_results();
                self.bare(Op::Return, operands)
            }
            Form::Sleep => self.typed(Op::Sleep, &[], &[Type::U32], operands),
            Form::Bare(op) => self.bare(op, operands),
            Form::Hint => self.bare(Op::Nop, &[]),
            Form::CachePolicy => {
                let [policy] = exactly(operands.get(..1).unwrap_or_default())?;
                self.finish(Arith::new(ArithOp::Move, Type::U64), policy, &[Operand::Immediate(0)])
            }
        }
    }

    fn bare(&mut self, op: Op, operands: &[Written<'_, 'a>]) -> Result {
        self.typed(op, &[], &[], operands)
    }

    /// An operation whose operands are its outputs and then its inputs, of these types.
    fn typed(
        &mut self,
        op: Op,
        outputs: &[Type],
        inputs: &[Type],
        operands: &[Written<'_, 'a>],
    ) -> Result {
        if operands.len() != outputs.len() + inputs.len() {
            return wrong_count(operands);
        }
        let (written, read) = operands.split_at(outputs.len());
        let inputs = self.inputs(read, |index| inputs[index])?;
        let outputs =
            written.iter().zip(outputs).map(|(operand, &ty)| self.output(operand.term()?, ty));
        let outputs: SmallVec<[_; 2]> = outputs.collect::<Result<_>>()?;
        self.emit(op, &outputs, &inputs);
        Ok(())
    }

    /// Instructions write their first operand, unless that is an address.
    fn unsupported(&mut self, mnemonic: &str, operands: &[Written<'_, 'a>]) {
        let (mut outputs, mut inputs) = (Vec::new(), Vec::new());
        for (index, operand) in operands.iter().enumerate() {
            for term in operand.terms {
                let registers = match term.value {
                    Value::Register(id) => id.0..id.0 + 1,
                    Value::Wide(id) => id.0..id.0 + 2,
                    Value::Variable(id) => {
                        inputs.push(Operand::Variable(id));
                        continue;
                    }
                    _ => continue,
                };
                if index == 0 && operand.shape != Shape::Address {
                    outputs.extend(registers.map(RegisterId));
                } else {
                    inputs.extend(registers.map(|id| Operand::Register(RegisterId(id))));
                }
            }
        }
        let special = operands
            .iter()
            .flat_map(|operand| operand.terms)
            .find(|term| matches!(term.value, Value::Unsupported));
        let name = match special {
            Some(term) => format!("{mnemonic} {}", term.name),
            None => mnemonic.split_whitespace().collect(),
        };
        self.emit(Op::Unsupported(describe_unsupported(mnemonic, name)), &outputs, &inputs);
    }

    /// Makes an expansion that overwrites its own guard midway go by a copy of it.
    fn protect_guard(&mut self, first: usize) {
        let Some(guard) = self.guard else { return };
        let [before @ .., _] = &self.body.instructions[first..] else { return };
        if before.iter().any(|instruction| instruction.outputs.contains(&guard.predicate)) {
            let copy = self.temporary(Type::Pred);
            self.push(
                Op::Arith(Arith::new(ArithOp::Move, Type::Pred)),
                &[copy],
                &[Operand::Register(guard.predicate)],
                None,
            );
            let expansion = &mut self.body.instructions[first..];
            expansion.rotate_right(1);
            for guard in expansion.iter_mut().filter_map(|instruction| instruction.guard.as_mut()) {
                guard.predicate = copy;
            }
        }
    }

    fn temporary(&mut self, ty: Type) -> RegisterId {
        let ty = if ty == Type::Pred { ty } else { Type::unsigned(ty.bytes()) };
        self.body.registers.push(Register { name: None, ty });
        RegisterId(self.body.registers.len() as u32 - 1)
    }

    #[inline]
    fn push(&mut self, op: Op, outputs: &[RegisterId], inputs: &[Operand], guard: Option<Guard>) {
        let (outputs, inputs) = (SmallVec::from_slice(outputs), SmallVec::from_slice(inputs));
        let (location, span) = (self.body.location, self.span);
        self.body.instructions.push(Instruction { op, outputs, inputs, guard, location, span });
    }

    fn emit(&mut self, op: Op, outputs: &[RegisterId], inputs: &[Operand]) {
        self.push(op, outputs, inputs, self.guard);
    }

    /// Computes into a new temporary. That needs no guard, so its value is always defined.
    fn compute(&mut self, arith: Arith, inputs: &[Operand]) -> Operand {
        let result = self.temporary(arith.output_type());
        self.push(Op::Arith(arith), &[result], inputs, None);
        Operand::Register(result)
    }

    fn apply(&mut self, op: ArithOp, ty: Type, inputs: &[Operand]) -> Operand {
        self.compute(Arith::new(op, ty), inputs)
    }

    /// Computes into the instruction's destination.
    fn finish(&mut self, arith: Arith, destination: Written<'_, 'a>, inputs: &[Operand]) -> Result {
        let output = self.output(destination.term()?, arith.output_type())?;
        let converts = matches!(
            arith.op,
            ArithOp::Convert { .. } | ArithOp::ConvertFinite { .. } | ArithOp::Relu
        );
        if !converts && self.type_of(output).bytes() != arith.output_type().bytes() {
            return invalid("its destination is too wide");
        }
        self.emit(Op::Arith(arith), &[output], inputs);
        Ok(())
    }
}

fn without_last<T>(items: &[T], drop_last: bool) -> &[T] {
    &items[..items.len().saturating_sub(drop_last.into())]
}
