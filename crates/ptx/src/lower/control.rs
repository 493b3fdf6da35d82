//! Branches, calls, barriers and operations across a wave.

use super::memory::weak_access;
use super::operands::{Inputs, Outputs};
use super::{Failure, Lowering, Result, invalid, without_last, wrong_count};
use crate::operand::{Shape, Term, Value, Written};
use crate::variable::Element;
use wavescope_ir::Operand::{Immediate, Register};
use wavescope_ir::Type::{Pred, U32, U64};
use wavescope_ir::{
    Access, Arith, ArithOp, BarrierKind, Call, Comparison, FunctionId, Label, Op, Operand,
    RegisterId, Space, Special, Type, VariableId, VoteMode, WaveOp,
};

/// A parameter that the source keeps in registers, and the IR in a variable.
#[derive(Clone, Copy)]
pub struct RegisterParameter {
    pub variable: VariableId,
    pub first: RegisterId,
    pub element: Element,
}

impl RegisterParameter {
    fn registers(&self) -> impl Iterator<Item = RegisterId> {
        (0..self.element.count()).map(|index| RegisterId(self.first.0 + u32::from(index)))
    }
}

fn parameter_access(element: Element) -> Access {
    weak_access(Space::Param, element.ty, element.count())
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn branch(&mut self, [target]: [Written<'_, 'a>; 1]) -> Result {
        self.body.labels.refer(target.term()?.name, self.body.instructions.len(), 0);
        self.bare(Op::Branch(Label(0)), &[])
    }

    pub(super) fn branch_table(&mut self, [index, targets]: [Written<'_, 'a>; 2]) -> Result {
        let Value::Targets(list) = targets.term()?.value else {
            return invalid("its second operand must name a `.branchtargets` list");
        };
        let (index, count) = (self.read(index, U32)?, self.body.target_lists[list].len());
        self.parser.reserve(count).or_else(|error| invalid(error.message))?;
        for (slot, name) in self.body.target_lists[list].iter().enumerate() {
            self.body.labels.refer(name, self.body.instructions.len(), slot);
        }
        self.emit(Op::BranchTable(vec![Label(0); count]), &[], &[index]);
        Ok(())
    }

    pub fn load_parameters(&mut self, parameters: &[RegisterParameter]) {
        for parameter in parameters {
            let outputs: Outputs = parameter.registers().collect();
            self.emit(
                Op::Load(parameter_access(parameter.element)),
                &outputs,
                &[Operand::Variable(parameter.variable)],
            );
        }
    }

    pub fn store_results(&mut self) {
        for result in self.body.register_results.clone() {
            let values = result.registers().map(Register);
            let inputs: Inputs =
                [Operand::Variable(result.variable)].into_iter().chain(values).collect();
            self.emit(Op::Store(parameter_access(result.element)), &[], &inputs);
        }
    }

    /// `(results), callee, (arguments), prototype`, of which only the callee is always there.
    pub(super) fn call(&mut self, operands: &[Written<'_, 'a>]) -> Result {
        let (results, rest) = match operands {
            [results, rest @ ..] if results.shape == Shape::List => (results.terms, rest),
            _ => (&[][..], operands),
        };
        let Some((callee, rest)) = rest.split_first() else { return wrong_count(operands) };
        let (callee, known) = match callee.term()? {
            Term { value: Value::Function(id), .. } => (Operand::Function(*id), Some(*id)),
            term @ Term { value: Value::Register(_) | Value::Undeclared, .. } => {
                (self.input(term, U64)?, None)
            }
            _ => return invalid("it must name a function or a register"),
        };
        // A lone number in parentheses reads as an expression.
        let arguments = match rest.first() {
            Some(
                &Written { shape: Shape::List, terms }
                | &Written { terms: terms @ [Term { value: Value::Constant(_), .. }], .. },
            ) => terms,
            _ => &[],
        };
        let mut call = Call { arguments: Vec::new(), results: Vec::new() };
        let mut returned = Vec::new();
        for (index, term) in arguments.iter().enumerate() {
            let declared =
                known.and_then(|id| self.parser.module.function(id).parameters.get(index).copied());
            let (variable, ty) = self.call_variable(term, declared)?;
            if let Some(ty) = ty {
                let value = self.input(term, ty)?;
                self.emit(
                    Op::Store(parameter_access(Element::scalar(ty))),
                    &[],
                    &[Operand::Variable(variable), value],
                );
            }
            call.arguments.push(variable);
        }
        for term in results {
            let (variable, ty) = self.call_variable(term, None)?;
            if let Some(ty) = ty {
                returned.push(RegisterParameter {
                    variable,
                    first: self.output(term, ty)?,
                    element: Element::scalar(ty),
                });
            }
            call.results.push(variable);
        }
        if known.is_some_and(|callee| !self.fits(&call, callee)) {
            return Err(Failure::Unsupported);
        }
        self.emit(Op::Call(Box::new(call)), &[], &[callee]);
        self.load_parameters(&returned);
        Ok(())
    }

    /// The variable that passes a value. One that is made for the purpose comes with its type.
    fn call_variable(
        &mut self,
        term: &Term<'a>,
        declared: Option<VariableId>,
    ) -> Result<(VariableId, Option<Type>)> {
        let module = &self.parser.module;
        let ty = match (term.value, declared) {
            (Value::Variable(id), _) if module.variable(id).space == Space::Param => {
                return Ok((id, None));
            }
            (Value::Register(id), _) if self.type_of(id) != Pred => self.type_of(id),
            (Value::Constant(_), Some(id)) => Type::unsigned(module.variable(id).size as u32),
            (Value::Undeclared, _) => {
                return invalid(format_args!("`{}` is not declared", term.name));
            }
            _ => return Err(Failure::Unsupported),
        };
        let variable = Element::scalar(ty).variable(term.name, Space::Param, self.span);
        Ok((self.parser.add_variable(self.body.id, variable), Some(ty)))
    }

    /// A parameter of no size takes the rest of a variable argument list. An OpenCL kernel that calls
    /// a kernel widens arguments to four bytes, although the kernel's parameters keep their sizes.
    fn fits(&self, call: &Call, callee: FunctionId) -> bool {
        let module = &self.parser.module;
        let callee = module.function(callee);
        let min_size = if callee.kind == wavescope_ir::FunctionKind::Kernel { 4 } else { 0 };
        let have_same_sizes = |actual: &[VariableId], formal: &[VariableId]| {
            let get_size = |id: &VariableId| module.variable(*id).size;
            actual.len() == formal.len()
                && actual.iter().zip(formal).all(|(actual, formal)| {
                    let expected = get_size(formal);
                    expected == 0 || [expected, expected.max(min_size)].contains(&get_size(actual))
                })
        };
        have_same_sizes(&call.arguments, &callee.parameters)
            && have_same_sizes(&call.results, &callee.results)
    }

    pub(super) fn barrier(
        &mut self,
        kind: BarrierKind,
        aligned: bool,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (outputs, inputs): (&[Type], &[Type]) = match kind {
            BarrierKind::Sync | BarrierKind::Arrive => (&[], &[U32, U32]),
            BarrierKind::Count => (&[U32], &[U32, U32, Pred]),
            BarrierKind::All | BarrierKind::Any => (&[Pred], &[U32, U32, Pred]),
        };
        let zero = [Term::constant(0)];
        let mut operands = operands.to_vec();
        if operands.len() + 1 == outputs.len() + inputs.len() {
            operands.insert(outputs.len() + 1, Written { shape: Shape::Single, terms: &zero });
        }
        self.typed(Op::Barrier { kind, aligned }, outputs, inputs, &operands)
    }

    pub(super) fn wave(
        &mut self,
        op: WaveOp,
        has_members: bool,
        operands: &[Written<'_, 'a>],
    ) -> Result {
        let (result, sources): (Type, &[Type]) = match op {
            WaveOp::Sync => return self.typed(Op::Wave(op), &[], &[U32], operands),
            WaveOp::Shuffle(_) => (U32, &[U32, U32, U32]),
            WaveOp::Vote(VoteMode::Ballot) => (U32, &[Pred]),
            WaveOp::Vote(_) => (Pred, &[Pred]),
            WaveOp::MatchAny(ty) | WaveOp::MatchAll(ty) | WaveOp::Reduce(_, ty) => (U32, &[ty]),
        };
        if operands.len() != 1 + sources.len() + usize::from(has_members) {
            return wrong_count(operands);
        }
        let mut inputs =
            self.inputs(without_last(&operands[1..], has_members), |index| sources[index])?;
        let members = if has_members {
            self.read(operands[operands.len() - 1], U32)?
        } else {
            let active = self.temporary(U32);
            self.emit(Op::ActiveMask, &[active], &[]);
            Register(active)
        };
        inputs.insert(0, members);
        let (value, flag) = match op {
            WaveOp::Shuffle(_) | WaveOp::MatchAll(_) => operands[0].pair()?,
            _ => (operands[0].term()?, None),
        };
        let mut outputs = Outputs::from_slice(&[self.output(value, result)?]);
        outputs.extend(flag.map(|flag| self.output(flag, Pred)).transpose()?);
        self.emit(Op::Wave(op), &outputs, &inputs);
        Ok(())
    }

    /// Elects the lowest member.
    pub(super) fn elect(&mut self, [destination, members]: [Written<'_, 'a>; 2]) -> Result {
        let (leader, Some(is_leader)) = destination.pair()? else {
            return invalid("it has two results");
        };
        let (members, present) = (self.read(members, U32)?, self.temporary(U32));
        self.emit(Op::Wave(WaveOp::Vote(VoteMode::Ballot)), &[present], &[members, Immediate(1)]);
        let reversed = self.apply(ArithOp::ReverseBits, U32, &[Register(present)]);
        let lowest = self.apply(ArithOp::LeadingZeros, U32, &[reversed]);
        let lane = self.apply(ArithOp::Move, U32, &[Operand::Special(Special::LaneId)]);
        let (leader, is_leader) = (self.output(leader, U32)?, self.output(is_leader, Pred)?);
        self.emit(Op::Arith(Arith::new(ArithOp::Move, U32)), &[leader], &[lowest]);
        self.emit(
            Op::Arith(Arith::new(ArithOp::Compare(Comparison::Eq), U32)),
            &[is_leader],
            &[lane, lowest],
        );
        Ok(())
    }
}
