//! Gives each memory access the pointer that its address came from, as one more input.

use super::edit::{arith, convert, instruction, new_register, prepend, rewrite};
use super::flat::{Flat, Home, Intrinsics};
use super::hoist::argument_read;
use crate::code::Intrinsic;
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use wavescope_analysis::{Cfg, Liveness, Origin, Origins, Update};
use wavescope_ir::{
    Access, ArithOp, Function, Instruction, Op, Operand, Ordering, RegisterId, Scope, Space, Type,
};

/// The registers that hold origins, and what sets them up on entry.
#[derive(Default)]
struct Holders {
    registers: FxHashMap<Origin, RegisterId>,
    entry: Vec<Instruction>,
}

impl Holders {
    fn operand(&mut self, origin: Origin, function: &mut Function) -> Operand {
        let (op, input) = match origin {
            Origin::Unknown => return Operand::Immediate(0),
            Origin::Variable { id, .. } => return Operand::Variable(id),
            Origin::Value(register) => return Operand::Register(register),
            Origin::Carried(_) => (arith(ArithOp::Move, Type::U64), Operand::Immediate(0)),
            Origin::Parameter { id, offset } => {
                let (space, ordering, scope) = (Space::Param, Ordering::Weak, Scope::System);
                let access = Access {
                    space,
                    ty: Type::U64,
                    count: 1,
                    offset: offset as i64,
                    ordering,
                    scope,
                };
                (Op::Load(access), Operand::Variable(id))
            }
        };
        Operand::Register(*self.registers.entry(origin).or_insert_with(|| {
            let holder = new_register(&mut function.registers, Type::U64);
            self.entry.push(instruction(op, &[holder], &[input], SiteId(0)));
            holder
        }))
    }

    /// The instruction that updates the origin carried beside `output`.
    fn update(
        &mut self,
        (output, update): (RegisterId, Update),
        of: &Instruction,
        function: &mut Function,
        intrinsics: &mut Intrinsics,
    ) -> Instruction {
        let mut operand = |origin| self.operand(origin, function);
        let holder: Vec<_> = operand(Origin::Carried(output)).register().into_iter().collect();
        let (op, inputs) = match update {
            Update::Copy(origin) => (arith(ArithOp::Move, Type::U64), vec![operand(origin)]),
            Update::Own => (arith(ArithOp::Move, Type::U64), vec![Operand::Register(output)]),
            Update::Select(a, b) => {
                (arith(ArithOp::Select, Type::U64), vec![operand(a), operand(b), of.inputs[2]])
            }
            Update::Either(a, b) => {
                let (op, callee) = intrinsics.call(Intrinsic::EitherOrigin);
                (op, vec![callee, operand(a), operand(b)])
            }
        };
        instruction(op, &holder, &inputs, SiteId::from(of))
    }
}

pub(super) fn attach_roots(flat: &mut Flat, routine: usize) {
    if routine > 0 {
        bind_frame(flat, routine);
    }
    let function = &flat.module.functions[routine];
    let cfg = Cfg::new(&function.body);
    let origins = Origins::new(&flat.module, function, &cfg, &Liveness::new(function, &cfg));
    let address = |it: &Instruction| {
        (it.op.access().is_some() && argument_read(flat, it).is_none()).then(|| it.inputs[0])
    };
    let carriers = origins.carriers(function.body.iter().filter_map(address));
    let plan = function.body.iter().map(|it| {
        let carried = it.outputs.iter().filter(|output| carriers[output.index()]);
        let updates: Vec<_> = carried.map(|&output| (output, origins.update(it, output))).collect();
        (address(it).map(|address| origins.of(address)), updates)
    });
    let plan: Vec<_> = plan.collect();

    let mut holders = Holders::default();
    let function = &mut flat.module.functions[routine];
    rewrite(function, |index, mut old, new| {
        let (root, updates) = &plan[index];
        old.inputs.extend(root.map(|root| holders.operand(root, new)));
        let mut after = Vec::new();
        for &update in
            updates.iter().filter(|(output, it)| *it != Update::Copy(Origin::Carried(*output)))
        {
            let step = holders.update(update, &old, new, &mut flat.intrinsics);
            // A load still needs the old origin, and only a load's result is its own.
            let later = update.1 == Update::Own || root.is_some();
            if later { &mut after } else { &mut new.body }.push(step);
        }
        if let (Op::ToGeneric(_) | Op::FromGeneric(_), &[output]) = (&old.op, &old.outputs[..]) {
            let ty =
                |register: RegisterId| Type::unsigned(new.registers[register.index()].ty.bytes());
            let (from, to) = (old.inputs[0].register().map_or(ty(output), ty), ty(output));
            old.op = if from == to { arith(ArithOp::Move, to) } else { convert(from, to) };
        }
        new.body.push(old);
        new.body.append(&mut after);
    });
    prepend(function, holders.entry);
}

/// In a function that is really called, a local variable's address depends on the lane's depth.
fn bind_frame(flat: &mut Flat, routine: usize) {
    let function = &mut flat.module.functions[routine];
    let mut addresses = FxHashMap::default();
    let mut entry = Vec::new();
    for input in function.body.iter_mut().flat_map(|instruction| &mut instruction.inputs) {
        if let Operand::Variable(id) = *input
            && matches!(flat.placements[id.index()].home, Home::Local { .. })
        {
            *input = Operand::Register(*addresses.entry(id).or_insert_with(|| {
                let address = new_register(&mut function.registers, Type::U64);
                let (op, callee) = flat.intrinsics.call(Intrinsic::InOwnFrame);
                entry.push(instruction(
                    op,
                    &[address],
                    &[callee, Operand::Variable(id)],
                    SiteId(0),
                ));
                address
            }));
        }
    }
    prepend(function, entry);
}
