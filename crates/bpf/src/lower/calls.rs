//! Lowers calls: to subprograms, to the host, and to the helpers that call the program back.

use super::function::{ARGUMENTS, Builder, R0, access, read};
use super::liveness::Registers;
use crate::helpers::{self, internal};
use std::borrow::Cow;
use wavescope_bpf_object::instruction::{AluOp, Instruction, Operation, Register, SLOT, Source};
use wavescope_bpf_object::{Object, Reference};
use wavescope_ir::Operand::Immediate;
use wavescope_ir::{ArithOp, Call, Comparison, FunctionId, Guard, Op, Operand, Space, Type};

/// How far back the value of a register that is called is looked for.
const REACH: usize = 64;

pub(super) enum Callee<'a> {
    /// It indexes the object's functions.
    Own(usize),
    Named(Cow<'a, str>),
}

/// The last instruction before `end` that writes the register.
fn definition(code: &[Instruction], end: usize, register: Register) -> Option<usize> {
    (end.saturating_sub(REACH)..end).rfind(|&it| code[it].operation.written() == Some(register))
}

/// Without optimisation, a helper's number goes through a register, and perhaps a variable.
fn helper_in(
    object: &Object,
    code: &[Instruction],
    call: usize,
    register: Register,
) -> Option<i32> {
    let index = definition(code, call, register)?;
    match code[index].operation {
        Operation::Alu { op: AluOp::Move, source: Source::Immediate(number), .. } => Some(number),
        Operation::Load { place, .. } => {
            let base = &code[definition(code, index, place.base)?];
            let Reference::Own(address) = object.reference(base)? else { return None };
            let offset = address.plus(place.offset.into()).offset() as usize;
            Some(i32::from_le_bytes(
                *object.sections[address.section()].bytes.get(offset..)?.first_chunk()?,
            ))
        }
        _ => None,
    }
}

/// None if the instruction calls nothing, or nothing that can be told.
pub(super) fn callee<'a>(
    object: &'a Object,
    code: &[Instruction],
    index: usize,
) -> Option<Callee<'a>> {
    let operation = Some(code[index].operation).filter(|it| it.is_call())?;
    let number = match (object.reference(&code[index]), operation) {
        (Some(Reference::Own(address)), _) => return object.function_at(address).map(Callee::Own),
        (Some(Reference::External(symbol)), _) => {
            return Some(Callee::Named(symbol.name.as_str().into()));
        }
        (None, Operation::Helper(number)) => number,
        (None, Operation::CallRegister(register)) => helper_in(object, code, index, register)?,
        _ => return None,
    };
    Some(Callee::Named(helpers::name(number).into()))
}

fn argument(number: u8) -> Operand {
    read(Register(number))
}

impl Builder<'_, '_> {
    fn call(&mut self, callee: Operand, values: &[Operand]) -> Operand {
        let (arguments, results) =
            (self.unit.words(values.len(), self.id), self.unit.words(1, self.id));
        let (word, result) = (access(Space::Param, Type::U64, 0), self.temporary(Type::U64));
        for (&argument, &value) in arguments.iter().zip(values) {
            self.push(Op::Store(word), &[], &[Operand::Variable(argument), value]);
        }
        let from = Operand::Variable(results[0]);
        self.push(Op::Call(Box::new(Call { arguments, results })), &[], &[callee]);
        self.push(Op::Load(word), &[result], &[from]);
        Operand::Register(result)
    }

    fn call_host(&mut self, name: &str, values: &[Operand]) -> Operand {
        let callee = Operand::Function(self.unit.external(name));
        self.call(callee, values)
    }

    /// All of the object's functions take five arguments.
    fn call_own(&mut self, callee: Operand, values: &[Operand]) -> Operand {
        let all: [_; ARGUMENTS] =
            std::array::from_fn(|it| values.get(it).copied().unwrap_or(Immediate(0)));
        self.call(callee, &all)
    }

    pub(super) fn driver(mut self) {
        let (links, start) = (self.unit.links, self.here());
        let mut places = (self.unit.image.end..).step_by(SLOT as usize);
        let mut advance = |this: &mut Self| this.begin_instruction(places.next().unwrap_or(0), 1);
        advance(&mut self);
        let (number, shown) = (self.call_host(internal::NEXT, &[]), self.named(super::PACKET));
        self.copy(shown, number);
        let is_done = self.compare(Comparison::Lt, Type::S64, [number, Immediate(0)]);
        advance(&mut self);
        let leave = self.branch(start, Some(is_done));
        advance(&mut self);
        let arguments = [links.context, links.context_size.unwrap_or(0) as u64].map(Immediate);
        self.call_own(Operand::Function(FunctionId(links.program as u32)), &arguments);
        advance(&mut self);
        self.branch(start, None);
        advance(&mut self);
        self.body[leave].op = Op::Branch(self.here());
        self.push(Op::Return, &[], &[]);
        self.finish();
    }

    /// The host hears of a program's result at its `exit`, so that faults in that have a line.
    pub(super) fn give_result(&mut self) {
        if self.is_program() {
            let is_wide = self.unit.links.context_size.is_some();
            let mask = Immediate(if is_wide { u64::MAX } else { u32::MAX.into() });
            self.arith(ArithOp::And, Type::U64, R0, &[Operand::Register(R0), mask]);
            self.call_host(internal::RESULT, &[Operand::Register(R0)]);
        }
        let result = Operand::Variable(self.unit.module.function(self.id).results[0]);
        self.push(
            Op::Store(access(Space::Param, Type::U64, 0)),
            &[],
            &[result, Operand::Register(R0)],
        );
    }

    /// Returns what `result` gives, if the guard holds.
    fn return_if(&mut self, guard: Guard, result: impl FnOnce(&mut Self) -> Operand) {
        let skip = self.branch(self.here(), Some(Guard { when: !guard.when, ..guard }));
        let result = result(self);
        self.copy(R0, result);
        self.give_result();
        self.body[skip].op = Op::Branch(self.here());
        self.choose(guard, Op::Return);
    }

    /// `passed` are the registers that its callee reads.
    pub(super) fn call_instruction(
        &mut self,
        code: &[Instruction],
        index: usize,
        passed: Registers,
    ) {
        let arguments = [1, 2, 3, 4, 5]
            .map(|it| if passed >> it & 1 == 1 { argument(it) } else { Immediate(0) });
        let result = match (callee(self.unit.object, code, index), code[index].operation) {
            (_, Operation::PacketLoad { bytes, index, offset }) => {
                return self.packet_load(bytes, index, offset);
            }
            (Some(Callee::Own(callee)), _) => {
                self.call_own(Operand::Function(FunctionId(callee as u32)), &arguments)
            }
            (Some(Callee::Named(name)), _) => match &*name {
                helpers::TAIL_CALL => return self.tail_call(),
                helpers::LOOP => self.repeat(helpers::LOOP, |_, round| vec![round, argument(3)]),
                helpers::FOR_EACH => self.repeat(helpers::FOR_EACH, |this, round| {
                    let [key, value] = [0, 1].map(|part| {
                        this.call_host(internal::ELEMENT, &[argument(1), round, Immediate(part)])
                    });
                    vec![argument(1), key, value, argument(3)]
                }),
                helpers::PRINT => self.print(arguments),
                name => self.call_host(name, &arguments[..helpers::arguments(name)]),
            },
            (None, _) => return self.unsupported("a call whose target cannot be told".into()),
        };
        self.copy(R0, result);
    }

    /// One that is outside the packet ends the program.
    fn packet_load(&mut self, bytes: u8, index: Option<Register>, offset: i32) {
        let inputs = [index.map_or(Immediate(0), read), Immediate(i64::from(offset) as u64)];
        let offset = self.compute(ArithOp::Add, Type::U64, &inputs);
        let value = self.call_host(internal::PACKET_LOAD, &[offset, Immediate(bytes.into())]);
        self.copy(R0, value);
        let has_failed = self.compare(Comparison::Lt, Type::S64, [value, Immediate(0)]);
        self.return_if(has_failed, |_| Immediate(0));
    }

    /// The host only looks the program up. That then takes the place of the rest of this function.
    fn tail_call(&mut self) {
        let index = self.call_host(helpers::TAIL_CALL, &[1, 2, 3].map(argument));
        self.copy(R0, index);
        let is_found = self.compare(Comparison::Ge, Type::S64, [index, Immediate(0)]);
        self.return_if(is_found, |this| {
            let mut callee = Immediate(0);
            for &candidate in &this.unit.links.tail_callees {
                let is_it =
                    this.compare(Comparison::Eq, Type::U64, [index, Immediate(candidate as u64)]);
                let own = this.compute(
                    ArithOp::Move,
                    Type::U64,
                    &[Operand::Function(FunctionId(candidate as u32))],
                );
                callee = this.compute(
                    ArithOp::Select,
                    Type::U64,
                    &[own, callee, Operand::Register(is_it.predicate)],
                );
            }
            let size = Immediate(this.unit.links.context_size.unwrap_or(0) as u64);
            this.call_own(callee, &[argument(1), size])
        });
    }

    /// Calls the function in `r2` until it returns other than zero. The host gives the most rounds, or an error.
    fn repeat(
        &mut self,
        helper: &str,
        arguments: impl FnOnce(&mut Self, Operand) -> Vec<Operand>,
    ) -> Operand {
        let most = self.call_host(helper, &[1, 2, 3, 4].map(argument));
        let counter = self.temporary(Type::U64);
        let round = Operand::Register(counter);
        self.copy(counter, Immediate(0));
        let start = self.here();
        let is_done = self.compare(Comparison::Ge, Type::S64, [round, most]);
        let leave = self.branch(start, Some(is_done));
        let arguments = arguments(self, round);
        let result = self.call_own(argument(2), &arguments);
        self.arith(ArithOp::Add, Type::U64, counter, &[round, Immediate(1)]);
        let goes_on = self.compare(Comparison::Eq, Type::U32, [result, Immediate(0)]);
        self.branch(start, Some(goes_on));
        self.body[leave].op = Op::Branch(self.here());
        self.compute(ArithOp::Min, Type::S64, &[round, most])
    }

    /// Only the arguments that the format names need be defined.
    fn print(&mut self, mut arguments: [Operand; ARGUMENTS]) -> Operand {
        let count = self.call_host(internal::FORMAT_ARGUMENTS, &arguments[..2]);
        for (argument, index) in arguments[2..].iter_mut().zip(0..) {
            let is_named =
                self.compare(Comparison::Gt, Type::S64, [count, Immediate(index)]).predicate;
            *argument = self.compute(
                ArithOp::Select,
                Type::U64,
                &[*argument, Immediate(0), Operand::Register(is_named)],
            );
        }
        self.call_host(helpers::PRINT, &arguments)
    }
}
