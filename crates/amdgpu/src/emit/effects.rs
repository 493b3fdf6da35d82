//! Writes the instructions that have effects, or depend on where they stand.

use super::Emitter;
use super::values::{PASSED_BYTES, parameter};
use crate::graph::{Action, Alignment, Kind, Value, Width};
use crate::image::add_variable;
use wavescope_ir::Operand::{Immediate, Register, Variable};
use wavescope_ir::{
    Access, Call, FunctionId, FunctionKind, Guard, Op, Operand, Space, Type, VariableId, WholeOp,
};

/// The part of an access that starts at this word.
fn part(access: Access, word: usize, width: Width) -> Access {
    let ty = if width == Width::Pair { Type::U64 } else { access.ty };
    Access { ty, count: 1, offset: access.offset + 4 * word as i64, ..access }
}

impl Emitter<'_, '_> {
    /// The live results, each with its index and width.
    fn results_of(&self, effect: Value) -> Vec<(usize, Width, Value)> {
        let described = self.results.get(&effect).into_iter().flatten().filter_map(|&value| {
            match self.graph.kind(value) {
                Kind::Result(at) => Some((at.into(), self.graph.width(value), value)),
                _ => None,
            }
        });
        described.collect()
    }

    pub(super) fn effect(&mut self, value: Value) {
        let (graph, values) = (self.graph, self.graph.inputs(value));
        let Some(effect) = graph.effect(value) else { return };
        let inputs: Vec<Operand> = values[1..].iter().map(|&it| self.operand(it)).collect();
        let widths: Vec<Width> = values[1..].iter().map(|&it| graph.width(it)).collect();
        let guard = self.guard_if_any(values[0]);
        let with_outputs = |this: &mut Self, op, widths: &[Width]| {
            let outputs: Vec<_> = widths.iter().map(|&width| this.register(width)).collect();
            this.push_if(guard, op, &outputs, &inputs);
            outputs.into_iter().map(Register).collect()
        };
        let outputs: Vec<Operand> = match &effect.action {
            &Action::Load(access, Alignment::Whole) => {
                with_outputs(self, Op::Load(access), &effect.results)
            }
            &Action::Store(access, Alignment::Whole) => with_outputs(self, Op::Store(access), &[]),
            &Action::Load(access, _) => return self.load_in_parts(value, guard, access, inputs[0]),
            &Action::Store(access, _) => {
                let mut word = 0;
                for (&stored, &width) in inputs.iter().zip(&widths).skip(1) {
                    self.push_if(
                        guard,
                        Op::Store(part(access, word, width)),
                        &[],
                        &[inputs[0], stored],
                    );
                    word += width as usize;
                }
                return;
            }
            &Action::Atomic(op, access) => {
                let is_used = self.results.contains_key(&value);
                with_outputs(
                    self,
                    Op::Atomic(op, access),
                    if is_used { &effect.results } else { &[] },
                )
            }
            Action::Ballot => with_outputs(self, Op::Whole(WholeOp::Ballot), &effect.results),
            Action::ReadLane => with_outputs(self, Op::Whole(WholeOp::Gather), &effect.results),
            Action::Other(op) => with_outputs(self, op.clone(), &effect.results),
            Action::Get(place) => vec![Register(self.named[place])],
            Action::Set(places) => {
                return self.copy_all(places.iter().map(|it| self.named[it]).zip(inputs).collect());
            }
            &Action::Call(callee, _) => {
                self.call(guard, callee, (&inputs, &widths), &effect.results)
            }
            Action::Return => {
                self.function
                    .results
                    .clone()
                    .into_iter()
                    .for_each(|id| self.pass(id, &inputs, &widths));
                return self.push(Op::Return, &[], &[]);
            }
        };
        self.operands.extend(
            self.results_of(value).into_iter().map(|(at, _, result)| (result, outputs[at])),
        );
    }

    /// The compiler merges neighbouring loads however they are aligned, and may read more than it needs.
    fn load_in_parts(
        &mut self,
        effect: Value,
        guard: Option<Guard>,
        access: Access,
        address: Operand,
    ) {
        let mut results = self.results_of(effect);
        results.sort_by_key(|&(at, width, _)| (at, width == Width::Word));
        let load = |this: &mut Self, word, width| {
            let output = this.register(width);
            this.push_if(guard, Op::Load(part(access, word, width)), &[output], &[address]);
            Register(output)
        };
        if results.is_empty() {
            load(self, 0, Width::Word);
        }
        let mut last_pair = None;
        for (at, width, result) in results {
            let operand = match last_pair {
                Some((first, pair)) if width == Width::Word && at - first < 2 => {
                    self.halves(pair)[at - first]
                }
                _ => load(self, at, width),
            };
            last_pair = if width == Width::Pair { Some((at, operand)) } else { last_pair };
            self.operands.insert(result, operand);
        }
    }

    fn pass(&mut self, id: VariableId, values: &[Operand], widths: &[Width]) {
        for (at, (&value, width)) in values.iter().zip(widths).enumerate() {
            self.push(
                Op::Store(parameter(width.ty(), PASSED_BYTES * at)),
                &[],
                &[Variable(id), value],
            );
        }
    }

    /// A lifted function takes all its arguments in one variable, and an external one each in its own.
    fn call(
        &mut self,
        guard: Option<Guard>,
        callee: Option<FunctionId>,
        (inputs, widths): (&[Operand], &[Width]),
        results: &[Width],
    ) -> Vec<Operand> {
        let is_external =
            callee.is_some_and(|id| self.lifter.module.function(id).kind == FunctionKind::External);
        let first = usize::from(callee.is_none());
        let (target, inputs, widths) = (
            callee.map_or_else(|| inputs[0], Operand::Function),
            &inputs[first..],
            &widths[first..],
        );
        let variable = |this: &mut Self, bytes: usize| {
            add_variable(&mut this.lifter.module, "", Space::Param, bytes as u64)
        };
        let mut call = Call { arguments: Vec::new(), results: Vec::new() };
        if is_external {
            for (&input, &width) in inputs.iter().zip(widths) {
                let id = variable(self, 4 * width as usize);
                self.pass(id, &[input], &[width]);
                call.arguments.push(id);
            }
        } else {
            call.arguments.push(variable(self, PASSED_BYTES * inputs.len().max(1)));
            self.pass(call.arguments[0], inputs, widths);
        }
        let result = (!results.is_empty()).then(|| variable(self, PASSED_BYTES * results.len()));
        call.results.extend(result);
        if let (Some(id), Some(_)) = (result, guard) {
            self.pass(id, &vec![Immediate(0); results.len()], results);
        }
        self.push_if(guard, Op::Call(call.into()), &[], &[target]);
        let read = |(at, &width)| Some(self.read_parameter(result?, width, PASSED_BYTES * at));
        results.iter().enumerate().filter_map(read).collect()
    }
}
