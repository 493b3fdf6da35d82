//! Lowers one function: its entry, and each instruction that is no call.

use super::liveness::{self, Live, Registers};
use super::{FRAME_BASE, Purpose, Unit};
use wavescope_bpf_object::instruction::{
    self as bpf, AluOp, FRAME_POINTER, Instruction, Operation, Place, SLOT, Source, Test,
};
use wavescope_bpf_object::{Address, Reference};
use wavescope_ir::Operand::Immediate;
use wavescope_ir::{
    self as ir, Access, Arith, ArithOp, AtomicOp, Comparison, FunctionId, Guard, Label, LocationId,
    Op, Operand, Ordering, RegisterId, Scope, Space, Span, Type, VariableId,
};

pub(super) const ARGUMENTS: usize = 5;
const STACK_BYTES: u64 = 512;
/// The kernel's `BPF_MAX_LOOPS`.
pub(crate) const MOST_ROUNDS: u64 = 1 << 23;

pub(super) const R0: RegisterId = RegisterId(0);

pub(super) struct Builder<'a, 'b> {
    pub unit: &'a mut Unit<'b>,
    pub id: FunctionId,
    registers: Vec<ir::Register>,
    pub body: Vec<ir::Instruction>,
    pub span: Span,
    location: Option<LocationId>,
    /// Applies to each instruction that is pushed.
    pub guard: Option<Guard>,
    /// Branches in the body, and the addresses that they lead to.
    jumps: Vec<(usize, Address)>,
}

fn id(register: bpf::Register) -> RegisterId {
    RegisterId(register.0.into())
}

pub(super) fn read(register: bpf::Register) -> Operand {
    Operand::Register(id(register))
}

fn integer(bytes: u8, signed: bool) -> Type {
    match (bytes, signed) {
        (_, false) => Type::unsigned(bytes.into()),
        (1, _) => Type::S8,
        (2, _) => Type::S16,
        (4, _) => Type::S32,
        _ => Type::S64,
    }
}

fn word(wide: bool, signed: bool) -> Type {
    integer(if wide { 8 } else { 4 }, signed)
}

fn operand(source: Source, ty: Type) -> Operand {
    match source {
        Source::Register(register) => read(register),
        Source::Immediate(value) => Immediate(i64::from(value) as u64 & ty.mask()),
    }
}

pub(super) fn access(space: Space, ty: Type, offset: i64) -> Access {
    Access { space, ty, count: 1, offset, ordering: Ordering::Weak, scope: Scope::System }
}

fn memory(place: Place, signed: bool) -> Access {
    access(Space::Generic, integer(place.bytes, signed), place.offset.into())
}

impl<'a, 'b> Builder<'a, 'b> {
    pub fn new(unit: &'a mut Unit<'b>, id: FunctionId) -> Builder<'a, 'b> {
        let named =
            |number| ir::Register { name: Some(format!("r{number}").into()), ty: Type::U64 };
        let registers = (0..=FRAME_POINTER.0).map(named).collect();
        let span = Span::default();
        Builder {
            unit,
            id,
            registers,
            body: Vec::new(),
            span,
            location: None,
            guard: None,
            jumps: Vec::new(),
        }
    }

    pub fn finish(self) {
        let function = &mut self.unit.module.functions[self.id.index()];
        (function.registers, function.body) = (self.registers, self.body);
    }

    pub fn temporary(&mut self, ty: Type) -> RegisterId {
        self.registers.push(ir::Register { name: None, ty });
        RegisterId(self.registers.len() as u32 - 1)
    }

    pub fn named(&mut self, name: &str) -> RegisterId {
        let register = self.temporary(Type::U64);
        self.registers[register.index()].name = Some(name.into());
        register
    }

    pub fn push(&mut self, op: Op, outputs: &[RegisterId], inputs: &[Operand]) {
        let (outputs, inputs, Builder { guard, location, span, .. }) =
            (outputs.into(), inputs.into(), &*self);
        self.body.push(ir::Instruction {
            op,
            outputs,
            inputs,
            guard: *guard,
            location: *location,
            span: *span,
        });
    }

    pub fn arith(&mut self, op: ArithOp, ty: Type, output: RegisterId, inputs: &[Operand]) {
        self.push(Op::Arith(Arith::new(op, ty)), &[output], inputs);
    }

    pub fn copy(&mut self, output: RegisterId, value: Operand) {
        self.arith(ArithOp::Move, Type::U64, output, &[value]);
    }

    pub fn compute(&mut self, op: ArithOp, ty: Type, inputs: &[Operand]) -> Operand {
        let output = self.temporary(ty);
        self.arith(op, ty, output, inputs);
        Operand::Register(output)
    }

    pub fn compare(&mut self, comparison: Comparison, ty: Type, inputs: [Operand; 2]) -> Guard {
        let predicate = self.temporary(Type::Pred);
        self.arith(ArithOp::Compare(comparison), ty, predicate, &inputs);
        Guard { predicate, when: true }
    }

    pub fn here(&self) -> Label {
        Label(self.body.len() as u32)
    }

    /// Returns its place in the body.
    pub fn branch(&mut self, target: Label, guard: Option<Guard>) -> usize {
        self.push_if(guard, Op::Branch(target));
        self.body.len() - 1
    }

    fn push_if(&mut self, guard: Option<Guard>, op: Op) {
        let outer = std::mem::replace(&mut self.guard, guard);
        self.push(op, &[], &[]);
        self.guard = outer;
    }

    pub fn begin_instruction(&mut self, place: u64, slots: u64) {
        self.span = Span { start: place as u32, end: (place + slots * SLOT) as u32, line: 0 };
    }

    /// The span's first `bytes`, and the rest.
    fn parts(&self, bytes: u32) -> [Span; 2] {
        let (span, middle) = (self.span, self.span.start + bytes);
        match self.unit.links.purpose {
            Purpose::Running => [Span { end: middle, ..span }, Span { start: middle, ..span }],
            Purpose::Debugging => [span; 2],
        }
    }

    /// Ends an instruction with a choice.
    pub fn choose(&mut self, guard: Guard, op: Op) {
        let (whole, [first, second]) = (self.span, self.parts(4));
        self.body.iter_mut().rev().take_while(|it| it.span == whole).for_each(|it| it.span = first);
        self.span = second;
        self.push_if(Some(guard), op);
    }

    pub fn unsupported(&mut self, what: String) {
        self.push(Op::Unsupported(what.into()), &[], &[]);
    }

    /// A register that nothing writes holds an undefined value.
    pub fn undefine(&mut self, registers: Registers) {
        for number in (0..FRAME_POINTER.0).filter(|it| registers >> it & 1 == 1) {
            let undefined = self.temporary(Type::U64);
            self.copy(RegisterId(number.into()), Operand::Register(undefined));
        }
    }

    /// DWARF counts from `frame_size` below `r10`. Returns the stack, and that place in it.
    pub fn function(
        mut self,
        code: &[Instruction],
        live: &Live,
        frame_size: u64,
    ) -> (VariableId, u64) {
        let stack = self.unit.variable("stack", Space::Local, STACK_BYTES, Some(self.id));
        let frame = (stack, STACK_BYTES - frame_size.min(STACK_BYTES).next_multiple_of(8));
        let name = self.unit.module.function(self.id).name.escape_debug().to_string();
        self.unit.listing.line(&(name + ":"));
        let (rounds, mut starts) = (self.temporary(Type::U64), Vec::new());
        for (index, instruction) in code.iter().enumerate() {
            let Instruction { address, operation, .. } = *instruction;
            self.unit.listing.line(&format!("{:6}: {operation}", address.index()));
            self.location = Some(self.unit.listing.location(address));
            self.begin_instruction(self.unit.image.place(address), operation.slots());
            if index == 0 {
                let [entry, rest] = self.parts(1);
                self.span = entry;
                self.point_to(frame);
                self.enter(code, live.at_entry, rounds);
                self.span = rest;
            }
            starts.push((instruction.address, self.here().0));
            if let Some(why) = self.unit.links.unresolved.get(&instruction.address) {
                self.unsupported(format!("this instruction, since {why}"));
            } else if instruction.operation.is_call() {
                self.call_instruction(code, index, live.read[index]);
                self.clobber(live.after[index] & liveness::ARGUMENTS);
            } else {
                self.instruction(instruction, rounds);
            }
        }
        // Compilers never let it come to this, so most functions end with their last instruction.
        let (astray, last) = (self.here(), code[code.len() - 1].operation);
        let mut has_way_out = !matches!(last, Operation::Exit | Operation::Jump(_));
        for (branch, target) in std::mem::take(&mut self.jumps) {
            let found = starts.binary_search_by_key(&target, |it| it.0);
            self.body[branch].op = Op::Branch(found.map_or(astray, |it| Label(starts[it].1)));
            has_way_out |= found.is_err();
        }
        if has_way_out {
            self.span = Span::default();
            self.unsupported(
                "a path that leaves its function, or enters half an instruction".into(),
            );
        }
        self.finish();
        frame
    }

    fn point_to(&mut self, (stack, base): (VariableId, u64)) {
        let place = |offset| [Operand::Variable(stack), Immediate(offset)];
        self.arith(ArithOp::Add, Type::U64, id(FRAME_POINTER), &place(STACK_BYTES));
        if self.unit.links.purpose == Purpose::Debugging {
            let register = self.named(FRAME_BASE);
            self.arith(ArithOp::Add, Type::U64, register, &place(base));
        }
    }

    /// A call that may also return ends with that choice, and this must come before it.
    fn clobber(&mut self, registers: Registers) {
        let choice = self.body.pop_if(|it| it.op == Op::Return);
        self.span = self.body.last().map_or(self.span, |it| it.span);
        self.undefine(registers);
        self.body.extend(choice);
    }

    /// `rounds` counts for `may_goto`.
    fn enter(&mut self, code: &[Instruction], live: Registers, rounds: RegisterId) {
        let given = match self.is_program() {
            true if self.unit.links.context_size.is_some() => 2,
            true => 1,
            false => ARGUMENTS,
        };
        let parameters = self.unit.module.function(self.id).parameters.clone();
        for (parameter, number) in parameters.into_iter().zip(1..).take(given) {
            let load = Op::Load(access(Space::Param, Type::U64, 0));
            self.push(load, &[RegisterId(number)], &[Operand::Variable(parameter)]);
        }
        self.undefine(live & !((2 << given) - 2));
        if code.iter().any(|it| matches!(it.operation, Operation::MayJump(_))) {
            self.copy(rounds, Immediate(0));
        }
    }

    pub fn is_program(&self) -> bool {
        self.id.index() == self.unit.links.program
            || self.unit.links.tail_callees.contains(&self.id.index())
    }

    fn instruction(&mut self, instruction: &Instruction, rounds: RegisterId) {
        match instruction.operation {
            Operation::Alu { op, wide, target, source } => self.alu(op, wide, id(target), source),
            Operation::Order { target, bits, swaps } => self.order(id(target), bits, swaps),
            Operation::Constant { target, value } => self.constant(instruction, id(target), value),
            Operation::Load { target, place, signed } => {
                self.push(Op::Load(memory(place, signed)), &[id(target)], &[read(place.base)])
            }
            Operation::Store { place, value } => {
                let access = memory(place, false);
                self.push(Op::Store(access), &[], &[read(place.base), operand(value, access.ty)])
            }
            Operation::Atomic { op, place, value, .. } => {
                let (op, expected) = match op {
                    bpf::AtomicOp::Add => (AtomicOp::Add, None),
                    bpf::AtomicOp::Or => (AtomicOp::Or, None),
                    bpf::AtomicOp::And => (AtomicOp::And, None),
                    bpf::AtomicOp::Xor => (AtomicOp::Xor, None),
                    bpf::AtomicOp::Exchange => (AtomicOp::Exchange, None),
                    bpf::AtomicOp::CompareExchange => {
                        (AtomicOp::CompareExchange, Some(Operand::Register(R0)))
                    }
                };
                let inputs: Vec<_> =
                    [read(place.base)].into_iter().chain(expected).chain([read(value)]).collect();
                let access = Access { ordering: Ordering::Relaxed, ..memory(place, false) };
                self.push(
                    Op::Atomic(op, access),
                    instruction.operation.written().map(id).as_slice(),
                    &inputs,
                );
            }
            Operation::Jump(_) => _ = self.branch(Label(0), None),
            Operation::Branch { test, signed, wide, left, right, .. } => {
                let guard = self.test(test, word(wide, signed), read(left), right);
                self.choose(guard, Op::Branch(Label(0)));
            }
            Operation::MayJump(_) => {
                self.arith(
                    ArithOp::Add,
                    Type::U64,
                    rounds,
                    &[Operand::Register(rounds), Immediate(1)],
                );
                let guard = self.compare(
                    Comparison::Gt,
                    Type::U64,
                    [Operand::Register(rounds), Immediate(MOST_ROUNDS)],
                );
                self.choose(guard, Op::Branch(Label(0)));
            }
            Operation::Exit => {
                self.give_result();
                self.push(Op::Return, &[], &[]);
            }
            _ => self.unsupported(format!(
                "an invalid instruction, with the opcode {:#04x}",
                instruction.opcode
            )),
        }
        self.jumps.extend(instruction.jump_target().map(|it| (self.body.len() - 1, it)));
    }

    fn test(&mut self, test: Test, ty: Type, left: Operand, right: Source) -> Guard {
        let mut inputs = [left, operand(right, ty)];
        let comparison = match test {
            Test::Eq => Comparison::Eq,
            Test::Ne => Comparison::Ne,
            Test::Gt => Comparison::Gt,
            Test::Ge => Comparison::Ge,
            Test::Lt => Comparison::Lt,
            Test::Le => Comparison::Le,
            Test::AnyBit => {
                inputs = [self.compute(ArithOp::And, ty, &inputs), Immediate(0)];
                Comparison::Ne
            }
        };
        self.compare(comparison, ty, inputs)
    }

    /// A 32-bit result clears the register's high half, whatever its sign.
    fn assign(&mut self, op: ArithOp, ty: Type, target: RegisterId, inputs: &[Operand]) {
        if ty != Type::S32 {
            return self.arith(op, ty, target, inputs);
        }
        let result = self.compute(op, ty, inputs);
        self.arith(ArithOp::Convert { from: Type::U32 }, Type::U64, target, &[result]);
    }

    fn alu(&mut self, op: AluOp, wide: bool, target: RegisterId, source: Source) {
        let (plain, own) = (word(wide, false), Operand::Register(target));
        let other = operand(source, plain);
        let mut binary = |op| self.arith(op, plain, target, &[own, other]);
        match op {
            AluOp::Add => binary(ArithOp::Add),
            AluOp::Sub => binary(ArithOp::Sub),
            AluOp::Mul => binary(ArithOp::Mul),
            AluOp::Or => binary(ArithOp::Or),
            AluOp::And => binary(ArithOp::And),
            AluOp::Xor => binary(ArithOp::Xor),
            AluOp::Neg => self.arith(ArithOp::Sub, plain, target, &[Immediate(0), own]),
            AluOp::Move if let Immediate(_) = other => self.copy(target, other),
            AluOp::Move => self.arith(ArithOp::Move, plain, target, &[other]),
            AluOp::Extend(bits) => self.assign(
                ArithOp::Convert { from: integer(bits / 8, true) },
                word(wide, true),
                target,
                &[other],
            ),
            AluOp::ShiftLeft => self.shift(ArithOp::ShiftLeft, plain, target, other),
            AluOp::ShiftRight { signed } => {
                self.shift(ArithOp::ShiftRight, word(wide, signed), target, other)
            }
            AluOp::Div { signed } => {
                self.divide(ArithOp::Div, word(wide, signed), target, [other, Immediate(0)])
            }
            AluOp::Mod { signed } => {
                self.divide(ArithOp::Rem, word(wide, signed), target, [other, own])
            }
        }
    }

    fn shift(&mut self, op: ArithOp, ty: Type, target: RegisterId, amount: Operand) {
        let mask = u64::from(8 * ty.bytes() - 1);
        let amount = match amount {
            Immediate(amount) => Immediate(amount & mask),
            _ => self.compute(ArithOp::And, Type::U32, &[amount, Immediate(mask)]),
        };
        self.assign(op, ty, target, &[Operand::Register(target), amount]);
    }

    fn divide(
        &mut self,
        op: ArithOp,
        ty: Type,
        target: RegisterId,
        [divisor, by_zero]: [Operand; 2],
    ) {
        let (inputs, plain) = ([Operand::Register(target), divisor], Type::unsigned(ty.bytes()));
        if matches!(divisor, Immediate(1..)) {
            return self.assign(op, ty, target, &inputs);
        }
        let result = self.compute(op, ty, &inputs);
        let is_zero = self.compare(Comparison::Eq, plain, [divisor, Immediate(0)]).predicate;
        self.arith(ArithOp::Select, plain, target, &[by_zero, result, Operand::Register(is_zero)]);
    }

    fn order(&mut self, target: RegisterId, bits: u8, swaps: bool) {
        let own = Operand::Register(target);
        let swapped = |value, order| [value, Immediate(0), Immediate(order)];
        match (bits, swaps) {
            (_, false) => self.arith(
                ArithOp::And,
                Type::U64,
                target,
                &[own, Immediate(u64::MAX >> (64 - bits))],
            ),
            (16, _) => self.arith(ArithOp::Permute, Type::U32, target, &swapped(own, 0x4401)),
            (32, _) => self.arith(ArithOp::Permute, Type::U32, target, &swapped(own, 0x0123)),
            _ => {
                let high = self.compute(ArithOp::ShiftRight, Type::U64, &[own, Immediate(32)]);
                let halves = [high, own]
                    .map(|it| self.compute(ArithOp::Permute, Type::U32, &swapped(it, 0x0123)));
                self.push(Op::Pack(Type::U32), &[target], &halves);
            }
        }
    }

    fn constant(&mut self, instruction: &Instruction, target: RegisterId, value: u64) {
        let Unit { object, links, sections, .. } = &*self.unit;
        let value = match object.reference(instruction) {
            None => Ok(Immediate(value)),
            Some(Reference::External(symbol)) => {
                let address =
                    links.externals.get(&symbol.name).copied().or(symbol.is_weak.then_some(0));
                address
                    .map(Immediate)
                    .ok_or_else(|| format!("the external `{}` without --set", symbol.name))
            }
            Some(Reference::Own(address))
                if let Some(&section) = sections.get(&address.section()) =>
            {
                let inputs =
                    [Operand::Variable(section), Immediate(address.offset() as i32 as u64)];
                return self.arith(ArithOp::Add, Type::U64, target, &inputs);
            }
            Some(Reference::Own(address)) if let Some(map) = links.maps.get(&address) => {
                map.clone().map(Immediate)
            }
            Some(Reference::Own(address)) => {
                let function =
                    object.function_at(address).map(|it| Operand::Function(FunctionId(it as u32)));
                function.ok_or_else(|| "an address that is no map, data or function".into())
            }
        };
        match value {
            Ok(value) => self.copy(target, value),
            Err(what) => self.unsupported(what),
        }
    }
}
