//! Copies out a kernel's branches and the arithmetic behind them and its addresses.

use crate::phases::starts_phase;
use crate::{Cfg, Definitions, Liveness, Loops};
use smallvec::SmallVec;
use wavescope_ir::{
    Arith, ArithOp, Function, Instruction, Op, Operand, RegisterId, Space, Special, Type,
    VariableId,
};

const CARRIED_FOR_EACH_STEP: usize = 10;

/// Where an instruction accesses memory: `base + index * scale + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub instruction: usize,
    pub base: Operand,
    pub index: Option<(Operand, u32)>,
    pub offset: i64,
    pub bytes: u32,
}

/// A number that a launch gives its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Given {
    Special(Special),
    /// At this offset.
    Argument(u64, Type),
}

/// A kernel, as its device sees it.
pub struct Subject<'a> {
    pub function: &'a Function,
    pub cfg: &'a Cfg,
    /// The offset among the arguments that an instruction loads from, if it is such a load.
    pub argument_read: &'a dyn Fn(&Instruction) -> Option<u64>,
    /// Only accesses to one variable are compared, so any address will do.
    pub address_of: &'a dyn Fn(VariableId) -> u64,
    /// A walk through the kernel is part of a launch, so one with more steps gets no proofs.
    pub most_steps: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Input {
    Unknown,
    Constant(u64),
    Variable(u64),
    Value(u32),
}

/// A predicate, and the value of it that lets lanes pass.
pub(super) type Condition = Option<(Input, bool)>;

#[derive(Debug)]
pub(super) enum Formula {
    Arith(Arith, SmallVec<[Input; 3]>),
    /// Two words, of which this is the low one.
    Pair(Input),
    /// The same address in another space.
    Converted(Input),
    /// An index into [`Axes::coordinates`](super::region::Axes::coordinates).
    Coordinate(usize),
    /// An index into [`Outline::givens`].
    Given(usize),
    Unknown,
}

#[derive(Debug)]
pub(super) enum Step {
    Define(u32, Formula),
    Touch { address: usize, base: Input, index: Input, scale: u32, offset: i64 },
    Barrier,
}

#[derive(Debug, Default)]
pub(super) struct Block {
    /// The values that it needs and that can differ from one visit to the next.
    pub carried: Vec<u32>,
    pub steps: Vec<(Condition, Step)>,
    pub edges: SmallVec<[(Condition, usize); 2]>,
    /// If it starts a loop, the last block of that.
    pub loop_end: Option<usize>,
    /// The start of its innermost loop, if it can leave that.
    pub leaves: Option<usize>,
}

/// Its blocks lead forward, unless they close a loop.
#[derive(Debug, Default)]
pub(super) struct Outline {
    pub blocks: Vec<Block>,
    pub values: usize,
    /// Its values, addresses and blocks together.
    pub size: usize,
    pub givens: Vec<Given>,
    /// Whether every barrier is a [`Step::Barrier`].
    pub counts_barriers: bool,
}

fn is_followed(op: &Op) -> bool {
    let is_whole = |ty: Type| ty.is_integer() || ty == Type::Pred;
    match op {
        Op::Arith(Arith { op: ArithOp::Move | ArithOp::Select, .. }) => true,
        Op::Arith(arith) => is_whole(arith.ty) && is_whole(arith.input_type(0)),
        Op::Pack(ty) => *ty == Type::U32,
        op => matches!(op, Op::ToGeneric(_) | Op::FromGeneric(_)),
    }
}

struct Copier<'a> {
    subject: &'a Subject<'a>,
    /// By register.
    values: Vec<Option<u32>>,
    outline: Outline,
}

impl Copier<'_> {
    /// Numbers these registers, and all that they are computed from.
    fn slice(&mut self, definitions: &Definitions, mut pending: Vec<RegisterId>) {
        while let Some(register) = pending.pop() {
            if self.values[register.index()].is_none() {
                self.values[register.index()] = Some(self.outline.values as u32);
                self.outline.values += 1;
                let writes = definitions.of(register).map(|at| &self.subject.function.body[at]);
                pending.extend(writes.filter(|it| is_followed(&it.op)).flat_map(|it| it.reads()));
            }
        }
    }

    fn input(&self, operand: Operand) -> Input {
        match operand {
            Operand::Register(it) => self.values[it.index()].map_or(Input::Unknown, Input::Value),
            Operand::Variable(id) => Input::Variable((self.subject.address_of)(id)),
            Operand::Immediate(bits) => Input::Constant(bits),
            Operand::Function(_) | Operand::Special(_) => Input::Unknown,
        }
    }

    fn condition(&self, instruction: &Instruction) -> Condition {
        instruction.guard.map(|it| (self.input(Operand::Register(it.predicate)), it.when))
    }

    fn given(&mut self, given: Given) -> Formula {
        let givens = &mut self.outline.givens;
        Formula::Given(givens.iter().position(|it| *it == given).unwrap_or_else(|| {
            givens.push(given);
            givens.len() - 1
        }))
    }

    fn formula(&mut self, instruction: &Instruction, element: usize) -> Formula {
        let bytes =
            self.subject.function.registers[instruction.outputs[element].index()].ty.bytes();
        match (&instruction.op, &instruction.inputs[..]) {
            (Op::Arith(Arith { op: ArithOp::Move, .. }), &[Operand::Special(it)]) if bytes >= 4 => {
                match it {
                    Special::ThreadId(axis) => Formula::Coordinate(axis.into()),
                    Special::GroupId(axis) => Formula::Coordinate(3 + usize::from(axis)),
                    _ => self.given(Given::Special(it)),
                }
            }
            (Op::Load(access), _)
                if bytes == access.ty.bytes()
                    && let Some(first) = (self.subject.argument_read)(instruction) =>
            {
                self.given(Given::Argument(first + element as u64 * u64::from(bytes), access.ty))
            }
            (op, _) if !is_followed(op) || instruction.outputs.len() != 1 => Formula::Unknown,
            (Op::Arith(arith), inputs) if bytes == arith.output_type().bytes() => {
                Formula::Arith(*arith, inputs.iter().map(|&it| self.input(it)).collect())
            }
            (Op::Pack(_), &[low, _]) => Formula::Pair(self.input(low)),
            (Op::ToGeneric(Space::Global) | Op::FromGeneric(Space::Global), &[it]) => {
                Formula::Arith(Arith::new(ArithOp::Move, Type::U64), [self.input(it)][..].into())
            }
            (Op::ToGeneric(_) | Op::FromGeneric(_), &[it]) => Formula::Converted(self.input(it)),
            _ => Formula::Unknown,
        }
    }

    fn block(&mut self, block: usize, positions: &[usize], addresses: &[Address]) -> Block {
        let (body, cfg) = (&self.subject.function.body, self.subject.cfg);
        let mut copy = Block::default();
        for at in cfg.blocks[block].instructions.clone() {
            let (instruction, condition) = (&body[at], self.condition(&body[at]));
            if let Ok(address) = addresses.binary_search_by_key(&at, |it| it.instruction) {
                let Address { base, index, offset, .. } = addresses[address];
                let (index, scale) = index.unwrap_or((Operand::Immediate(0), 0));
                let (base, index) = (self.input(base), self.input(index));
                copy.steps.push((condition, Step::Touch { address, base, index, scale, offset }));
            }
            for (element, output) in instruction.outputs.iter().enumerate() {
                if let Some(value) = self.values[output.index()] {
                    let formula = self.formula(instruction, element);
                    copy.steps.push((condition, Step::Define(value, formula)));
                }
            }
            copy.steps.extend(starts_phase(instruction).then_some((None, Step::Barrier)));
        }
        let last = body[cfg.blocks[block].instructions.clone()].last();
        let successors = &cfg.blocks[block].successors;
        let condition = match last.map(|it| (it, &it.op)) {
            Some((last, Op::Branch(_))) if successors.len() == 2 => self.condition(last),
            Some((last, Op::Exit | Op::Return)) => self.condition(last),
            _ => None,
        };
        let edge = |&next: &usize| {
            (condition.map(|(test, when)| (test, when != (next == block + 1))), positions[next])
        };
        copy.edges = successors.iter().map(edge).collect();
        copy
    }
}

/// Marks the loops, and tells for each block whether it can run more than once.
fn mark_loops(blocks: &mut [Block]) -> Vec<bool> {
    for from in 0..blocks.len() {
        for (_, to) in blocks[from].edges.clone().into_iter().filter(|edge| edge.1 <= from) {
            blocks[to].loop_end = Some(from);
        }
    }
    let (mut open, mut repeats) = (Vec::new(), Vec::new());
    for (at, block) in blocks.iter_mut().enumerate() {
        open.retain(|&(_, end)| at <= end);
        open.extend(block.loop_end.map(|end| (at, end)));
        let is_left = |&&(start, end): &&_| block.edges.iter().any(|it| it.1 < start || end < it.1);
        block.leaves = open.last().filter(is_left).map(|&(start, _)| start);
        repeats.push(!open.is_empty());
    }
    repeats
}

impl Outline {
    /// None if the kernel is too large.
    pub fn new(subject: &Subject<'_>, addresses: &[Address]) -> Option<Outline> {
        let Subject { function, cfg, .. } = *subject;
        let definitions = Definitions::new(function);
        let values = vec![None; function.registers.len()];
        let mut copier = Copier { subject, values, outline: Outline::default() };
        let operands = addresses.iter().flat_map(|it| [Some(it.base), it.index.map(|it| it.0)]);
        let guards = function.body.iter().filter_map(|it| Some(it.guard?.predicate));
        let wanted = operands.filter_map(|operand| operand?.register()).chain(guards);
        copier.slice(&definitions, wanted.collect());
        copier.outline.size = copier.outline.values + addresses.len() + cfg.blocks.len();
        if copier.outline.size > subject.most_steps {
            return None;
        }

        let (Loops { order, position, .. }, liveness) =
            (Loops::new(cfg), Liveness::new(function, cfg));
        let mut blocks: Vec<_> =
            order.iter().map(|&block| copier.block(block, &position, addresses)).collect();
        let repeats = mark_loops(&mut blocks);
        let varies = |register: &&RegisterId| {
            let written = liveness.sole_definition(&definitions, **register);
            written.is_none_or(|at| repeats.get(position[cfg.block_of(at)]) != Some(&false))
        };
        let mut room = CARRIED_FOR_EACH_STEP * subject.most_steps;
        for (copy, &block) in blocks.iter_mut().zip(&order) {
            let live = liveness.live_in(block).iter().filter(varies);
            copy.carried = live.filter_map(|it| copier.values[it.index()]).collect();
            room = room.checked_sub(copy.carried.len())?;
        }
        let mut barriers = function.body.iter().filter(|it| matches!(it.op, Op::Barrier { .. }));
        Some(Outline { blocks, counts_barriers: barriers.all(starts_phase), ..copier.outline })
    }
}
