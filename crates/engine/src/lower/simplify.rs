//! Removes the copies, repeats and dead values that inlining and unoptimised builds leave behind.

use super::edit::{arith, bits_of, is, labels_mut, rewrite};
use super::flat::{Flat, Home, Intrinsics};
use crate::code::{Intrinsic, Width};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_analysis::{Cfg, Definitions, Liveness};
use wavescope_ir::{Arith, ArithOp, Function, Instruction, Op, Operand, RegisterId, VariableId};

const ROUNDS: usize = 3;

/// Whether its outputs depend on its inputs alone, and it has no other effect.
pub(super) fn is_pure(instruction: &Instruction) -> bool {
    matches!(
        instruction.op,
        Op::Arith(_)
            | Op::Pack(_)
            | Op::Unpack(_)
            | Op::ToGeneric(_)
            | Op::FromGeneric(_)
            | Op::IsInSpace(_)
    ) && !matches!(instruction.inputs[..], [Operand::Special(_)])
}

/// Whether it converts between integers of these sizes, and keeps the low bits.
fn resizes(instruction: &Instruction, bytes: [u32; 2]) -> bool {
    let Op::Arith(Arith { op: ArithOp::Convert { from }, ty, saturate: false, .. }) =
        instruction.op
    else {
        return false;
    };
    [from, ty].map(|it| it.is_integer().then(|| it.bytes())) == bytes.map(Some)
}

pub(super) fn simplify(flat: &mut Flat, routine: usize) {
    let mut function = std::mem::take(&mut flat.module.functions[routine]);
    for _ in 0..ROUNDS {
        let before = function.body.len();
        remove_dead(&mut function, &flat.intrinsics, flat.module.lockstep);
        propagate(&mut function, flat);
        if function.body.len() == before {
            break;
        }
    }
    remove_dead(&mut function, &flat.intrinsics, flat.module.lockstep);
    flat.module.functions[routine] = function;
}

/// What is known of a register since its last write.
#[derive(Clone, Copy)]
struct Fact {
    value: Value,
    /// Where it holds: in one block, or everywhere.
    block: Option<usize>,
}

#[derive(Clone, Copy)]
enum Value {
    Constant(Operand),
    /// A copy of that register, until it is written again.
    Copy(RegisterId, Version),
    /// Its low half is a copy of that register.
    Widened(RegisterId, Version),
    /// A place in a local variable or a parameter.
    Address(VariableId, i64),
}

type Version = u32;
type Expression = (Op, SmallVec<[(Operand, Version); 3]>);

struct Propagator<'a> {
    flat: &'a Flat,
    /// Registers that behave as SSA values.
    steady: Vec<bool>,
    versions: Vec<Version>,
    facts: Vec<Option<Fact>>,
    block: usize,
    computed: FxHashMap<Expression, (RegisterId, Version)>,
}

/// Propagates copies and constants, folds constants, and reuses what a block already computed.
fn propagate(function: &mut Function, flat: &Flat) {
    let cfg = Cfg::new(&function.body);
    let (liveness, definitions) = (Liveness::new(function, &cfg), Definitions::new(function));
    let count = function.registers.len();
    let steady = (0..count as u32)
        .map(|id| liveness.sole_definition(&definitions, RegisterId(id)).is_some());
    let mut propagator = Propagator {
        flat,
        steady: steady.collect(),
        versions: vec![0; count],
        facts: vec![None; count],
        block: 0,
        computed: FxHashMap::default(),
    };
    for block in cfg.reverse_postorder() {
        propagator.block = block;
        propagator.computed = FxHashMap::default();
        for instruction in &mut function.body[cfg.blocks[block].instructions.clone()] {
            propagator.substitute(instruction);
            let width =
                instruction.outputs.first().map(|output| function.registers[output.index()].ty);
            propagator.learn(instruction, width.map(bits_of));
        }
    }
}

impl Propagator<'_> {
    fn value(&self, operand: Operand) -> Option<Value> {
        let fact = self.facts[operand.register()?.index()]?;
        let stale = matches!(fact.value, Value::Copy(of, version) | Value::Widened(of, version) if self.versions[of.index()] != version);
        (!stale && fact.block.is_none_or(|block| block == self.block)).then_some(fact.value)
    }

    fn replacement(&self, operand: Operand) -> Operand {
        match self.value(operand) {
            Some(Value::Constant(constant)) => constant,
            Some(Value::Copy(register, _)) => Operand::Register(register),
            _ => operand,
        }
    }

    fn address(&self, operand: Operand) -> Option<(VariableId, i64)> {
        match (operand, self.value(operand)) {
            (_, Some(Value::Address(id, offset))) => Some((id, offset)),
            (Operand::Variable(id), _) => {
                let home = self.flat.placements[id.index()].home;
                matches!(home, Home::Local { .. } | Home::Argument { .. }).then_some((id, 0))
            }
            _ => None,
        }
    }

    fn substitute(&self, instruction: &mut Instruction) {
        instruction.inputs.iter_mut().for_each(|input| *input = self.replacement(*input));
        if let Some(guard) = &mut instruction.guard {
            match self.replacement(Operand::Register(guard.predicate)) {
                Operand::Register(predicate) => guard.predicate = predicate,
                constant => {
                    if (constant != Operand::Immediate(0)) != guard.when {
                        instruction.op = Op::Nop;
                    }
                    instruction.guard = None;
                }
            }
        }
        if let Op::Load(access) | Op::Store(access) = &mut instruction.op
            && let Some((id, offset)) = self.address(instruction.inputs[0])
        {
            instruction.inputs[0] = Operand::Variable(id);
            access.offset = access.offset.wrapping_add(offset);
        }
    }

    fn folded(instruction: &Instruction) -> Option<Operand> {
        let Op::Arith(arith) = &instruction.op else { return None };
        match (arith.op, &instruction.inputs[..]) {
            (ArithOp::Move, _) => return None,
            (ArithOp::Select, &[a, b, Operand::Immediate(c)]) => {
                return Some(if c & 1 == 1 { a } else { b });
            }
            (ArithOp::Add, &[a, Operand::Immediate(0)]) if arith.ty.is_integer() => return Some(a),
            (ArithOp::Xor, &[a, Operand::Immediate(0)]) => return Some(a),
            _ => {}
        }
        let mut values = [0; 4];
        for (value, input) in values.iter_mut().zip(&instruction.inputs) {
            let Operand::Immediate(bits) = input else { return None };
            *value = *bits;
        }
        Some(Operand::Immediate(crate::lanes::evaluate(arith, values)))
    }

    fn narrowed_again(&self, instruction: &Instruction) -> Option<Operand> {
        match self.value(*instruction.inputs.first()?)? {
            Value::Widened(narrow, _) if resizes(instruction, [8, 4]) => {
                Some(Operand::Register(narrow))
            }
            _ => None,
        }
    }

    fn derived_address(&self, instruction: &Instruction) -> Option<(VariableId, i64)> {
        let (id, offset) = self.address(*instruction.inputs.first()?)?;
        match (&instruction.op, &instruction.inputs[1..]) {
            (Op::ToGeneric(_) | Op::FromGeneric(_), _) => Some((id, offset)),
            (Op::Arith(arith), &[Operand::Immediate(more)])
                if Width::of(arith.ty) == Width::Wide =>
            {
                let skew = match self.flat.placements[id.index()].home {
                    Home::Local { skew, .. } => skew,
                    _ => 0,
                };
                // Compilers add to an aligned address by setting its low bits.
                let sets_clear_bits = more < self.flat.module.variable(id).align
                    && skew.wrapping_add(offset as u64) & more == 0;
                let adds = arith.op == ArithOp::Add || arith.op == ArithOp::Or && sets_clear_bits;
                (adds && arith.ty.is_integer()).then(|| (id, offset.wrapping_add(more as i64)))
            }
            _ => None,
        }
    }

    fn learn(&mut self, instruction: &mut Instruction, ty: Option<wavescope_ir::Type>) {
        let version =
            |this: &Self, it: Operand| it.register().map_or(0, |it| this.versions[it.index()]);
        let mut expression = None;
        let mut value = None;
        if let (Some(ty), [_], true) = (ty, &instruction.outputs[..], is_pure(instruction)) {
            let mut same = Self::folded(instruction).or_else(|| self.narrowed_again(instruction));
            if same.is_none() && !is(instruction, ArithOp::Move) {
                let inputs = instruction.inputs.iter().map(|&input| (input, version(self, input)));
                let key = (instruction.op.clone(), inputs.collect());
                let known =
                    self.computed.get(&key).filter(|(it, at)| self.versions[it.index()] == *at);
                same = known.map(|&(register, _)| Operand::Register(register));
                expression = same.is_none().then_some(key);
            }
            if let Some(same) = same {
                instruction.op = arith(ArithOp::Move, ty);
                instruction.inputs = [same][..].into();
            }
            value = match instruction.inputs[..] {
                [source] if is(instruction, ArithOp::Move) => Some(match source {
                    Operand::Register(register) => Value::Copy(register, version(self, source)),
                    constant => Value::Constant(constant),
                }),
                [source @ Operand::Register(narrow)] if resizes(instruction, [4, 8]) => {
                    Some(Value::Widened(narrow, version(self, source)))
                }
                _ => {
                    self.derived_address(instruction).map(|(id, offset)| Value::Address(id, offset))
                }
            };
        }
        let from_steady = instruction.reads().all(|read| self.steady[read.index()]);
        for &output in &instruction.outputs {
            let block = (!from_steady || !self.steady[output.index()]).then_some(self.block);
            self.versions[output.index()] += 1;
            self.facts[output.index()] = value.map(|value| Fact { value, block });
            self.computed.extend(
                expression.take().map(|key| (key, (output, self.versions[output.index()]))),
            );
        }
    }
}

/// Also drops unreachable code and needless branches, and writes results straight to the register
/// that they are only copied to.
pub(super) fn remove_dead(function: &mut Function, intrinsics: &Intrinsics, lockstep: Option<u32>) {
    thread_jumps(&mut function.body, lockstep.is_some());
    let cfg = Cfg::new(&function.body);
    let liveness = Liveness::new(function, &cfg);
    let removable = |instruction: &Instruction| {
        is_pure(instruction)
            || is(instruction, ArithOp::Move)
            || matches!(instruction.op, Op::Nop | Op::ActiveMask | Op::Whole(_))
            || matches!(
                intrinsics.called_by(instruction),
                Some(Intrinsic::Undefined { .. } | Intrinsic::Unset)
            )
    };
    let mut keep = vec![false; function.body.len()];
    let mut live_in_block = vec![usize::MAX; function.registers.len()];
    for block in cfg.reverse_postorder() {
        liveness.live_out(&cfg, block).for_each(|register| live_in_block[register.index()] = block);
        let range = cfg.blocks[block].instructions.clone();
        for index in range.clone().rev() {
            let instruction = &function.body[index];
            let is_live = |register: &RegisterId| live_in_block[register.index()] == block;
            if removable(instruction) && !instruction.outputs.iter().any(is_live)
                || matches!(instruction.op, Op::Branch(target) if target.index() == index + 1 && instruction.guard.is_none())
            {
                continue;
            }
            if let [Operand::Register(source)] = instruction.inputs[..]
                && is(instruction, ArithOp::Move)
                && !is_live(&source)
                && write_directly(&mut function.body[range.start..=index], source)
            {
                continue;
            }
            let instruction = &mut function.body[index];
            match instruction.op {
                Op::Atomic(..) if !instruction.outputs.iter().any(is_live) => {
                    instruction.outputs.clear()
                }
                Op::Wave(_) if instruction.outputs.get(1).is_some_and(|it| !is_live(it)) => {
                    instruction.outputs.truncate(1)
                }
                _ => {}
            }
            keep[index] = true;
            instruction
                .outputs
                .iter()
                .for_each(|output| live_in_block[output.index()] = usize::MAX);
            instruction.reads().for_each(|register| live_in_block[register.index()] = block);
        }
    }
    rewrite(function, |index, instruction, new| {
        new.body.extend(keep[index].then_some(instruction))
    });
}

/// The block ends with a move of `source`, its last use. Tries to make that move needless.
fn write_directly(block: &mut [Instruction], source: RegisterId) -> bool {
    const REACH: usize = 16;
    let Some((copy, before)) = block.split_last_mut() else { return false };
    let target = copy.outputs[0];
    for earlier in before.iter_mut().rev().take(REACH) {
        if earlier.outputs[..] == [source] {
            earlier.outputs[0] = target;
            return true;
        }
        if earlier
            .reads()
            .chain(earlier.outputs.iter().copied())
            .any(|it| it == source || it == target)
        {
            break;
        }
    }
    false
}

/// With `keeps_latches`, no branch bypasses a backward jump. Lanes reconverge there, and would
/// otherwise start the next iteration before the rest of their wave has finished this one.
fn thread_jumps(body: &mut [Instruction], keeps_latches: bool) {
    const HOPS: usize = 8;
    for index in 0..body.len() {
        let mut op = std::mem::replace(&mut body[index].op, Op::Nop);
        for label in labels_mut(&mut op) {
            for _ in 0..HOPS {
                match body.get(label.index()) {
                    Some(Instruction { op: Op::Branch(next), guard: None, .. })
                        if !keeps_latches || next.index() > label.index() =>
                    {
                        *label = *next
                    }
                    _ => break,
                }
            }
        }
        body[index].op = op;
    }
}
