//! Where waves record events, and the batches that collect them.

use crate::graph::Condition;
use crate::plan::{Effect, Planner, Probe};
use wavescope_ir::{FunctionKind, Instruction, Module, Op, Operand};
use wavescope_plugin::{Action, Batch, Events, Wave};

/// A batch of this size stays in the processor's cache.
const FULL: usize = 512;

/// The barrier of a language that has it as a function.
const BARRIER_FUNCTION: &str = "__wavescope_barrier";

fn action_of(module: &Module, instruction: &Instruction) -> Option<Action> {
    match (&instruction.op, instruction.inputs.first()) {
        (Op::Barrier { .. }, _) => Some(Action::Barrier),
        (Op::Call(_), Some(&Operand::Function(id))) => match module.function(id) {
            callee if callee.kind != FunctionKind::External => Some(Action::Call),
            callee => (callee.name == BARRIER_FUNCTION).then_some(Action::Barrier),
        },
        (Op::Call(_), _) => Some(Action::Call),
        _ => None,
    }
}

/// Places all events but those of accesses.
pub(crate) fn place(planner: &mut Planner<'_>, module: &Module, is_kernel: bool) {
    let (graph, wanted) = (planner.graph, planner.plan.subscription.events);
    if is_kernel && wanted.any(Events::GROUPS) {
        let offset = graph.statements[0].span.start;
        let effect = Effect::Event { action: Action::GroupEnter, offset, callee: None };
        planner.probes.entry.push(Probe { condition: Condition::default(), effect });
    }
    for statement in &graph.statements {
        let mut parts = statement.parts(graph.function).iter();
        if let Some((part, action)) = parts.find_map(|it| Some((it, action_of(module, it)?)))
            && wanted.any(action.events())
        {
            let callee = (action == Action::Call).then(|| part.inputs[0]);
            let effect = Effect::Event { action, offset: statement.span.start, callee };
            planner.before(statement, Condition::of(part.guard), effect);
        }
    }
    for (edge, blocks) in planner.exits(graph) {
        let last = graph.last(blocks.last().copied().unwrap_or(edge.from));
        let is_taken = !blocks.is_empty() || edge.way != Some(0);
        let action = match last.jump(graph.function).map(|it| &it.op).filter(|_| is_taken) {
            Some(Op::Trap) => continue,
            Some(Op::Exit) => Action::GroupExit,
            _ if is_kernel => Action::GroupExit,
            _ => Action::Return,
        };
        if wanted.any(action.events()) {
            planner.on_edge(edge, Effect::Event { action, offset: last.span.start, callee: None });
        }
    }
}

/// Events on their way to plug-ins.
#[derive(Default)]
pub struct Recording {
    waves: Vec<Wave>,
    values: Vec<u64>,
}

impl Recording {
    /// `values` has one for each lane of the wave, or none.
    #[inline]
    pub fn push(&mut self, wave: Wave, values: &[u64]) {
        self.waves.push(Wave { values: self.values.len() as u32, ..wave });
        self.values.extend_from_slice(values);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.waves.len() >= FULL
    }

    /// Passes on what it has, if anything, and starts afresh.
    pub fn flush(&mut self, take: impl FnOnce(&Batch<'_>)) {
        if !self.waves.is_empty() {
            take(&Batch { waves: self.waves[..].into(), values: self.values[..].into() });
            self.waves.clear();
            self.values.clear();
        }
    }
}
