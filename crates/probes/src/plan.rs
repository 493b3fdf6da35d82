//! The probes of a kernel and of all that it can call.

use crate::flow::Flow;
use crate::graph::{Condition, Edge, Graph, Side, Statement};
use crate::tallies::Meaning;
use crate::{Totals, events, traffic};
use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_ir::{FunctionId, FunctionKind, Instruction, Module, Op, Operand};
use wavescope_plugin::{Action, Events, Subscription};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// A probe is cheap, but a launch may stop anywhere, so every block is counted.
    Interpreter,
    /// Lanes count in registers. No probe stands where lanes only leave, since those that return
    /// early would then wait there for others that wait for them at a barrier.
    Hardware,
}

pub struct Request<'a> {
    pub subscription: Subscription,
    pub device: Device,
    /// The module's address.
    pub base: u64,
    /// Whether the instruction at this offset makes its accesses only where it is emulated.
    pub is_emulated: &'a dyn Fn(u32) -> bool,
}

/// What a tally adds to its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tally {
    /// The lanes that meet the condition, and one if there are any.
    Block,
    /// The lanes that meet the condition, those that do not, and one if there are both.
    Branch,
    /// The same, but the last only if the first lane meets it: a table has one for each target.
    Case,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Records an event of the instruction at `offset`. A call's values come from `callee`.
    Event {
        action: Action,
        offset: u32,
        callee: Option<Operand>,
    },
    Tally {
        kind: Tally,
        word: u32,
    },
    /// Each lane adds `1 << shift` to one of the function's counting registers, which start at zero.
    Add {
        register: u32,
        shift: u32,
    },
    /// Adds the lanes' register to words and clears it. One field is the whole register; several
    /// have [`Effect::FIELD_BITS`] each, and no lane's is above one.
    Flush {
        register: u32,
        word: u32,
        fields: u32,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub condition: Condition,
    pub effect: Effect,
}

/// One function's. Statements are named by the index of their first instruction, or of their branch.
#[derive(Default)]
pub struct Probes {
    /// No branch leads back to these.
    pub entry: Vec<Probe>,
    /// After the statement's labels.
    pub before: FxHashMap<usize, Vec<Probe>>,
    /// Before the next one's labels. Only [`Device::Hardware`] has any.
    pub after: FxHashMap<usize, Vec<Probe>>,
    pub registers: u32,
}

pub struct Plan {
    pub subscription: Subscription,
    pub base: u64,
    pub functions: FxHashMap<FunctionId, Probes>,
    /// The statements whose accesses are observed, by offset, each with the first of its
    /// [`traffic::WORDS`] if they are counted.
    pub accesses: FxHashMap<u32, Option<u32>>,
    /// The offset of each function's entry.
    pub entries: FxHashMap<FunctionId, u32>,
    /// How many 64-bit counters it needs.
    pub words: u32,
    pub(crate) meanings: FxHashMap<u32, Meaning>,
    pub(crate) flows: Vec<Flow>,
}

/// One function that is being planned.
pub(crate) struct Planner<'a> {
    pub plan: &'a mut Plan,
    pub graph: &'a Graph<'a>,
    pub device: Device,
    pub probes: Probes,
}

impl Effect {
    /// Enough for the sum over a wave of 32.
    pub const FIELD_BITS: u32 = 6;
}

impl Tally {
    pub fn words(self) -> u32 {
        if self == Tally::Block { 2 } else { 3 }
    }
}

fn callee(instruction: &Instruction) -> Option<Operand> {
    matches!(instruction.op, Op::Call(_)).then(|| instruction.inputs[0])
}

/// The kernel, and each function that a call of it may reach.
fn reachable(module: &Module, kernel: FunctionId) -> Vec<FunctionId> {
    let (mut found, mut seen, mut done) = (vec![kernel], FxHashSet::from_iter([kernel]), 0);
    let mut has_pointers = false;
    while let Some(&id) = found.get(done) {
        for callee in module.function(id).body.iter().filter_map(callee) {
            let ids = match callee {
                Operand::Function(id) => id.0..id.0 + 1,
                _ if !std::mem::replace(&mut has_pointers, true) => {
                    0..module.functions.len() as u32
                }
                _ => 0..0,
            };
            let is_defined = |id: &FunctionId| module.function(*id).kind == FunctionKind::Device;
            found.extend(ids.map(FunctionId).filter(is_defined).filter(|&id| seen.insert(id)));
        }
        done += 1;
    }
    found
}

/// The functions that lanes may not return from.
struct Endings<'a> {
    module: &'a Module,
    /// On hardware a trap takes all counts along, so it needs no care.
    with_traps: bool,
    functions: FxHashSet<FunctionId>,
}

impl<'a> Endings<'a> {
    fn new(module: &'a Module, functions: &[FunctionId], with_traps: bool) -> Endings<'a> {
        let mut endings = Endings { module, with_traps, functions: FxHashSet::default() };
        loop {
            let others = functions[1..].iter().filter(|id| !endings.functions.contains(id));
            let ends =
                |id: &&FunctionId| module.function(**id).body.iter().any(|it| endings.at(it));
            let new: Vec<_> = others.filter(ends).copied().collect();
            if new.is_empty() {
                return endings;
            }
            endings.functions.extend(new);
        }
    }

    fn at(&self, instruction: &Instruction) -> bool {
        match (&instruction.op, callee(instruction)) {
            (Op::Exit, _) => true,
            (Op::Trap, _) => self.with_traps,
            (_, Some(Operand::Function(id))) => {
                self.functions.contains(&id)
                    || self.with_traps && self.module.function(id).name == "__assertfail"
            }
            (_, callee) => callee.is_some() && !self.functions.is_empty(),
        }
    }
}

impl Plan {
    pub fn new(module: &Module, kernel: FunctionId, request: &Request<'_>) -> Plan {
        let Request { subscription, device, base, .. } = *request;
        let (functions, accesses, entries, meanings, flows) = Default::default();
        let mut plan =
            Plan { subscription, base, functions, accesses, entries, words: 0, meanings, flows };
        let (functions, wanted) = (reachable(module, kernel), subscription.events);
        let endings = Endings::new(module, &functions, device == Device::Interpreter);
        for id in functions {
            let graph = Graph::new(module.function(id), &|call| endings.at(call));
            let Some(first) = graph.statements.first() else { continue };
            plan.entries.insert(id, first.span.start);
            let mut planner =
                Planner { plan: &mut plan, graph: &graph, device, probes: Probes::default() };
            if wanted.any(Events::COSTS) || wanted.any(Events::COUNTS) && device != Device::Hardware
            {
                planner.tally_blocks();
            } else if wanted.any(Events::COUNTS) {
                planner.count_flow(id == kernel);
            }
            if wanted.any(Events::ACCESSES | Events::COSTS) {
                planner.observe_accesses(request.is_emulated);
            }
            events::place(&mut planner, module, id == kernel);
            let probes = planner.probes;
            plan.functions.insert(id, probes);
        }
        plan
    }

    /// Adds all that `words` counted, in launches of `lanes` lanes in all that ran to their end.
    pub fn add_up(&self, words: &[u64], lanes: u64, totals: &mut Totals) {
        for &word in self.meanings.keys() {
            self.credit(word, &words[word as usize..], 0, totals);
        }
        self.flows.iter().for_each(|flow| flow.solve(self.base, words, lanes, totals));
    }
}

impl Planner<'_> {
    pub fn reserve(&mut self, words: u32) -> u32 {
        self.plan.words += words;
        self.plan.words - words
    }

    pub fn before(&mut self, statement: &Statement, condition: Condition, effect: Effect) {
        let probes = self.probes.before.entry(statement.instructions.start).or_default();
        probes.push(Probe { condition, effect });
    }

    pub fn on_edge(&mut self, edge: &Edge, effect: Effect) {
        let (last, condition) = (self.graph.last(edge.from), edge.condition.clone());
        match (edge.side, self.device) {
            (Side::After, Device::Hardware) => {
                let probes = self.probes.after.entry(last.instructions.start).or_default();
                probes.push(Probe { condition, effect });
            }
            _ => {
                // A machine branch computes its condition first.
                let index = last.find_machine_branch(self.graph.function);
                let probes = self.probes.before.entry(index.unwrap_or(last.instructions.start));
                probes.or_default().push(Probe { condition, effect });
            }
        }
    }

    /// If no probe may stand from this block on: the blocks on the way out.
    pub fn way_out(&self, block: usize) -> Option<Vec<usize>> {
        match self.device {
            Device::Hardware => self.graph.way_out(block),
            Device::Interpreter => (block == self.graph.end()).then(Vec::new),
        }
    }

    /// The edges that lead onto a way out, each with its blocks.
    pub fn exits<'g>(&self, graph: &'g Graph<'_>) -> Vec<(&'g Edge, Vec<usize>)> {
        let edges = graph.edges.iter().filter(|edge| edge.side != Side::Nowhere);
        let edges = edges.filter(|edge| self.way_out(edge.from).is_none());
        edges.filter_map(|edge| Some((edge, self.way_out(edge.to)?))).collect()
    }

    fn observe_accesses(&mut self, is_emulated: &dyn Fn(u32) -> bool) {
        let graph = self.graph;
        let is_seen = |it: &Instruction| {
            matches!(it.op, Op::AsyncCopy(_))
                || it.op.access().is_some_and(|access| traffic::is_observed(access.space))
        };
        for statement in &graph.statements {
            let offset = statement.span.start;
            if statement.parts(graph.function).iter().any(is_seen) && !is_emulated(offset) {
                let is_counted = self.plan.subscription.events.any(Events::COSTS);
                let word = is_counted.then(|| self.reserve(traffic::WORDS as u32));
                self.plan.meanings.extend(word.map(|word| (word, Meaning::Traffic(offset))));
                self.plan.accesses.insert(offset, word);
            }
        }
    }
}
