//! Sorts memory accesses into the classes that the race check works with.

use super::edit::is;
use super::simplify::is_pure;
use crate::code::{Class, Strength, Synchrony};
use crate::race::surroundings;
use crate::site::{Lines, SiteId, Sites};
use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_analysis::{Cfg, Definitions, guesses, is_whole_group_barrier, only_steers};
use wavescope_findings::AccessKind;
use wavescope_ir::{
    Access, ArithOp, Function, Instruction, Op, Operand, Ordering, Queue, Route, Scope, Space, Type,
};

pub(super) fn access_kind(op: &Op) -> AccessKind {
    match op {
        Op::Load(_) => AccessKind::Read,
        Op::Store(_) => AccessKind::Write,
        _ => AccessKind::Atomic,
    }
}

/// Set if the access is the part of an asynchronous operation that is waited for.
pub(super) fn queue_of(instruction: &Instruction, sites: &Sites) -> Option<Queue> {
    instruction.op.access().filter(|it| it.space == Space::Shared)?;
    match (&sites.instruction(SiteId::from(instruction))?.op, &instruction.op) {
        (Op::AsyncCopy(_), _) => Some(Queue::Copies),
        (Op::Bulk(_), Op::Store(_)) => Some(Queue::BulkCopies),
        (Op::Bulk(bulk), Op::Load(_)) if bulk.route == Route::Outbound => Some(Queue::BulkCopies),
        (Op::Product(_), _) => Some(Queue::Products),
        _ => None,
    }
}

type Manner = (Strength, Option<Queue>);

#[derive(Default)]
pub(super) struct Classes {
    pub list: Vec<Class>,
    known: FxHashMap<(Lines, AccessKind, Manner, Option<u32>), u32>,
    /// The [`surroundings`] bits of the whole kernel.
    anywhere: u64,
    pub partial_barriers: bool,
}

/// What one routine's accesses need for their classes.
pub(super) struct Context<'a> {
    function: &'a Function,
    definitions: Definitions,
    only_steers: Vec<bool>,
    feeds_predicate: Vec<bool>,
    guesses: std::collections::HashSet<usize>,
    before: Vec<u64>,
    after: Vec<u64>,
    /// For each store that overwrites what its lanes have just loaded, that load.
    loads: FxHashMap<usize, usize>,
    overwritten: FxHashSet<usize>,
}

/// The plain load from the same place that comes shortly before a plain store, if nothing between
/// them can order lanes or move that place.
fn load_before(block: &[Instruction]) -> Option<usize> {
    const REACH: usize = 32;
    let (store, earlier) = block.split_last()?;
    let plain = |it: &Instruction| {
        it.op
            .access()
            .filter(|access| access.ordering == Ordering::Weak && it.inputs.len() > 1)
            .copied()
    };
    let stored = plain(store).filter(|_| matches!(store.op, Op::Store(_)))?;
    let place = |it: &Instruction| {
        [it.inputs[0], it.inputs[it.inputs.len() - 2], it.inputs[it.inputs.len() - 1]]
    };
    for (index, it) in earlier.iter().enumerate().rev().take(REACH) {
        let moves =
            it.outputs.iter().any(|&output| place(store).contains(&Operand::Register(output)));
        if moves || !is_pure(it) && plain(it).is_none() {
            break;
        }
        let same = |access: Access| {
            (access.space, access.offset, access.bytes())
                == (stored.space, stored.offset, stored.bytes())
        };
        if matches!(it.op, Op::Load(access) if same(access)) && place(it) == place(store) {
            return Some(index);
        }
    }
    None
}

/// For each register, whether some predicate depends on it.
fn feeds_predicate(function: &Function, definitions: &Definitions) -> Vec<bool> {
    let mut feeds = vec![false; function.registers.len()];
    let reads = function.body.iter().flat_map(|instruction| instruction.reads());
    let mut pending: Vec<_> =
        reads.filter(|it| function.registers[it.index()].ty == Type::Pred).collect();
    while let Some(register) = pending.pop() {
        if !std::mem::replace(&mut feeds[register.index()], true) {
            let computed = definitions.of(register).map(|index| &function.body[index]);
            pending
                .extend(computed.filter(|it| it.op.access().is_none()).flat_map(|it| it.reads()));
        }
    }
    feeds
}

impl Classes {
    pub fn context<'a>(&mut self, function: &'a Function, cfg: &Cfg) -> Context<'a> {
        let definitions = Definitions::new(function);
        let feeds = feeds_predicate(function, &definitions);
        let tested = |it: &Instruction| it.outputs.iter().any(|output| feeds[output.index()]);
        let bits: Vec<u64> =
            function.body.iter().map(|it| surroundings::of(&it.op, tested(it))).collect();
        self.anywhere = bits.iter().fold(self.anywhere, |all, bits| all | bits);
        self.partial_barriers |= function
            .body
            .iter()
            .any(|it| matches!(it.op, Op::Barrier { .. }) && !is_whole_group_barrier(it));
        let pair =
            |start, index| Some((index, start + load_before(&function.body[start..=index])?));
        let pairs = cfg.blocks.iter().flat_map(|block| {
            block
                .instructions
                .clone()
                .filter_map(move |index| pair(block.instructions.start, index))
        });
        let loads: FxHashMap<usize, usize> = pairs.collect();
        Context {
            function,
            overwritten: loads.values().copied().collect(),
            loads,
            feeds_predicate: feeds,
            guesses: guesses(function, &definitions),
            only_steers: only_steers(function, &definitions),
            definitions,
            before: cfg.flow_forward(0, |index, earlier| earlier | bits[index]),
            after: cfg.flow_backward(|index, later| later | bits[index]),
        }
    }

    /// `polled` says that a loop repeats this access until its value changes.
    pub fn class_of(
        &mut self,
        context: &Context<'_>,
        index: usize,
        polled: bool,
        sites: &Sites,
    ) -> u32 {
        let instruction = &context.function.body[index];
        let (kind, site) = (access_kind(&instruction.op), SiteId::from(instruction));
        let is_flag =
            polled || instruction.outputs.iter().all(|it| context.only_steers[it.index()]);
        let strength = match instruction.op.access().map(|access| (access.ordering, access.scope)) {
            _ if context.guesses.contains(&index) => Strength::Volatile,
            None | Some((Ordering::Weak, _)) => Strength::Plain,
            Some((Ordering::Volatile, _)) if is_flag => Strength::Volatile,
            Some((Ordering::Volatile, _)) => Strength::VolatileData,
            Some((_, scope)) => {
                Strength::Atomic(if scope < Scope::Device { Scope::Group } else { Scope::Device })
            }
        };
        let reads =
            context.loads.get(&index).map(|&load| self.class_of(context, load, false, sites));
        let asynchronous = queue_of(instruction, sites);
        let (before, after) = (context.before[index], context.after[index]);
        self.intern_class(Class { kind, strength, reads, before, after, asynchronous, site }, sites)
    }

    /// Returns the class of those atomic operations of class `id` that only read.
    pub fn get_read_class(&mut self, id: u32, sites: &Sites) -> u32 {
        self.intern_class(Class { kind: AccessKind::Read, ..self.list[id as usize].clone() }, sites)
    }

    /// Returns the index of `class`, which is merged with an equal one on its source line.
    fn intern_class(&mut self, class: Class, sites: &Sites) -> u32 {
        let Class { kind, strength, reads, before, after, asynchronous, site } = class;
        let key = (sites.lines(site), kind, (strength, asynchronous), reads);
        let id = *self.known.entry(key).or_insert_with(|| {
            self.list.push(class);
            self.list.len() as u32 - 1
        });
        self.list[id as usize].before |= before;
        self.list[id as usize].after |= after;
        id
    }

    pub fn synchrony(&self) -> Synchrony {
        use surroundings::*;
        let has = |bits: u64| self.anywhere & bits == bits;
        if has(WIDE_RELEASE | WIDE_ACQUIRE) {
            Synchrony::Grid
        } else if has(RELEASE | ACQUIRE) || self.partial_barriers {
            Synchrony::Group
        } else {
            Synchrony::Barriers
        }
    }
}

impl Context<'_> {
    pub fn is_tested(&self, instruction: &Instruction) -> bool {
        instruction.outputs.iter().any(|output| self.feeds_predicate[output.index()])
    }

    pub fn is_overwritten(&self, load: usize) -> bool {
        self.overwritten.contains(&load)
    }

    /// Whether the address was rounded down to a word, as for an atomic operation on a byte.
    pub fn is_word_around(&self, address: Operand) -> bool {
        const COPIES: usize = 16;
        let definition = |operand: Operand| {
            let all =
                self.definitions.of(operand.register()?).map(|index| &self.function.body[index]);
            // A variable is also defined as never written.
            let mut real = all.filter(|it| !matches!(it.op, Op::Call(_)));
            real.next().filter(|_| real.next().is_none())
        };
        let source = |it: &&Instruction| is(it, ArithOp::Move).then(|| definition(it.inputs[0]))?;
        std::iter::successors(definition(address), source).take(COPIES).any(|it| {
            is(it, ArithOp::And)
                && matches!(it.inputs[1], Operand::Immediate(mask) if mask as i32 == -4)
        })
    }
}
