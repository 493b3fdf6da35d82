//! A function as the source's instructions, and the ways that lanes can take between them.

use std::ops::Range;
use wavescope_analysis::{Cfg, Loops};
use wavescope_ir::{Function, Guard, Instruction, Label, Op, Operand, RegisterId, Span};

/// One instruction of the source, which may be several of the IR.
#[derive(Clone, Debug)]
pub struct Statement {
    pub instructions: Range<usize>,
    pub span: Span,
}

/// Which of the lanes at an instruction are meant. The default means all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Condition {
    pub guard: Option<Guard>,
    /// The operand has one of these values.
    pub among: Option<(Operand, Vec<u32>)>,
}

/// Where code sees the lanes that take an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// Before its block's last statement.
    Before,
    After,
    /// They end in a callee.
    Nowhere,
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub from: usize,
    pub to: usize,
    pub side: Side,
    pub condition: Condition,
    /// Set if it leaves a conditional branch.
    pub way: Option<u32>,
}

pub(crate) struct Graph<'a> {
    pub function: &'a Function,
    pub statements: Vec<Statement>,
    /// Over statements.
    pub cfg: Cfg,
    pub loops: Loops,
    /// Those of the reachable blocks, in their order.
    pub edges: Vec<Edge>,
}

impl Condition {
    pub(crate) fn of(guard: Option<Guard>) -> Condition {
        Condition { guard, among: None }
    }

    pub fn is_always(&self) -> bool {
        self.guard.is_none() && self.among.is_none()
    }
}

impl Statement {
    /// Those that a front end adds by itself, with no text, are left out.
    pub fn all(function: &Function) -> Vec<Statement> {
        let mut end = 0;
        let all = function.body.chunk_by(|a, b| a.span == b.span).map(|parts| {
            end += parts.len();
            Statement { instructions: end - parts.len()..end, span: parts[0].span }
        });
        all.filter(|it| it.span.start < it.span.end).collect()
    }

    pub fn parts<'a>(&self, function: &'a Function) -> &'a [Instruction] {
        &function.body[self.instructions.clone()]
    }

    /// A block of machine code ends with a jump for each edge, after the copies of that edge. For
    /// such a statement, returns the index of the conditional branch, or else that of the only jump.
    pub(crate) fn find_machine_branch(&self, function: &Function) -> Option<usize> {
        let is_branch = |index: &usize| matches!(function.body[*index].op, Op::Branch(_));
        let last = self.instructions.clone().next_back().filter(is_branch)?;
        let is_machine_code = self.instructions.len() > 1 && function.body[last].guard.is_none();
        self.instructions.clone().find(is_branch).filter(|_| is_machine_code)
    }

    /// Returns the target of the first jump from `start` on, which ends one edge of a machine branch.
    fn find_edge_target(&self, function: &Function, start: usize) -> Option<Label> {
        function.body[start..self.instructions.end].iter().find_map(|part| match part.op {
            Op::Branch(label) => Some(label),
            _ => None,
        })
    }

    /// Returns where its branch leads, as [`targets`] does, but always outside the statement.
    fn list_targets(&self, function: &Function) -> Option<Vec<(Option<Label>, Condition)>> {
        let mut targets = targets(function, self.jump(function)?);
        if let Some(branch) = self.find_machine_branch(function) {
            for (label, _) in &mut targets {
                let start = label.map_or(branch + 1, Label::index);
                if (branch + 1..self.instructions.end).contains(&start) {
                    *label = self.find_edge_target(function, start);
                }
            }
        }
        Some(targets)
    }

    /// Its branch, if it is one. An expanded instruction may branch within itself.
    pub(crate) fn jump<'a>(&self, function: &'a Function) -> Option<&'a Instruction> {
        match self.parts(function) {
            _ if let Some(index) = self.find_machine_branch(function) => {
                Some(&function.body[index])
            }
            [only] if matches!(only.op, Op::Branch(_) | Op::BranchTable(_) | Op::Trap) => {
                Some(only)
            }
            parts => parts.last().filter(|it| matches!(it.op, Op::Return | Op::Exit)),
        }
    }

    pub(crate) fn call<'a>(&self, function: &'a Function) -> Option<&'a Instruction> {
        self.parts(function).iter().find(|it| matches!(it.op, Op::Call(_)))
    }
}

/// Where a branch leads, with no label for the next statement. An end leads to the body's length.
fn targets(function: &Function, jump: &Instruction) -> Vec<(Option<Label>, Condition)> {
    let otherwise = jump.guard.map(|guard| Guard { when: !guard.when, ..guard });
    let mut all = Vec::from_iter(otherwise.map(|guard| (None, Condition::of(Some(guard)))));
    match &jump.op {
        Op::Branch(label) => all.push((Some(*label), Condition::of(jump.guard))),
        Op::BranchTable(labels) => {
            for (&label, index) in labels.iter().zip(0..) {
                match all.iter_mut().find(|it| it.0 == Some(label)) {
                    Some((_, Condition { among: Some((_, values)), .. })) => values.push(index),
                    _ => {
                        let among = Some((jump.inputs[0], vec![index]));
                        all.push((Some(label), Condition { guard: jump.guard, among }));
                    }
                }
            }
        }
        _ => all.push((Some(Label(function.body.len() as u32)), Condition::of(jump.guard))),
    }
    all
}

/// How many ways lanes can go from a statement, or zero if it is no conditional branch.
pub fn ways(function: &Function, statement: &Statement) -> u32 {
    let count = statement.list_targets(function).map_or(0, |targets| targets.len());
    if count > 1 { count as u32 } else { 0 }
}

impl<'a> Graph<'a> {
    /// `may_end` tells the calls that lanes may not return from.
    pub fn new(function: &'a Function, may_end: &dyn Fn(&Instruction) -> bool) -> Graph<'a> {
        let statements = Statement::all(function);
        let at =
            |label: Label| statements.partition_point(|it| it.instructions.end <= label.index());
        let moved = |label: &Label| Label(at(*label) as u32);
        let ends_in_callee = |it: &Statement| it.call(function).is_some_and(may_end);
        let outline = statements.iter().map(|statement| {
            let (op, guard) = match statement.jump(function).map(|it| (&it.op, it.guard)) {
                _ if statement.find_machine_branch(function).is_some() => {
                    let targets = statement.list_targets(function).into_iter().flatten();
                    let labels = targets.filter_map(|(label, _)| label.as_ref().map(moved));
                    (Op::BranchTable(labels.collect()), None)
                }
                Some((Op::Branch(label), guard)) => (Op::Branch(moved(label)), guard),
                Some((Op::BranchTable(labels), guard)) => {
                    (Op::BranchTable(labels.iter().map(moved).collect()), guard)
                }
                Some((_, guard)) => (Op::Exit, guard),
                None if ends_in_callee(statement) => {
                    (Op::Exit, Some(Guard { predicate: RegisterId(0), when: true }))
                }
                None => (Op::Nop, None),
            };
            let (outputs, inputs) = Default::default();
            Instruction { op, outputs, inputs, guard, location: None, span: statement.span }
        });
        let cfg = Cfg::new(&outline.collect::<Vec<_>>());
        let (loops, end) = (Loops::new(&cfg), cfg.blocks.len() - 1);
        let mut edges = Vec::new();
        for &from in loops.order.iter().filter(|&&block| block != end) {
            let last = &statements[cfg.blocks[from].instructions.end - 1];
            let plain =
                |to, side| Edge { from, to, side, condition: Condition::default(), way: None };
            let Some(targets) = last.list_targets(function) else {
                edges.extend(ends_in_callee(last).then(|| plain(end, Side::Nowhere)));
                edges.push(plain(from + 1, Side::After));
                continue;
            };
            let is_conditional = targets.len() > 1;
            for ((label, condition), way) in targets.into_iter().zip(0..) {
                let to = label.map_or(from + 1, |label| cfg.block_of(at(label)));
                let way = is_conditional.then_some(way);
                edges.push(Edge { condition, way, ..plain(to, Side::Before) });
            }
        }
        Graph { function, statements, cfg, loops, edges }
    }

    /// The empty block that stands for having left the function.
    pub fn end(&self) -> usize {
        self.cfg.blocks.len() - 1
    }

    pub fn block(&self, block: usize) -> &[Statement] {
        &self.statements[self.cfg.blocks[block].instructions.clone()]
    }

    pub fn last(&self, block: usize) -> &Statement {
        &self.statements[self.cfg.blocks[block].instructions.end - 1]
    }

    pub fn offsets(&self, block: usize) -> impl Iterator<Item = u32> {
        self.block(block).iter().map(|statement| statement.span.start)
    }

    /// If lanes do nothing but leave from this block on: the blocks on their way out.
    pub fn way_out(&self, mut block: usize) -> Option<Vec<usize>> {
        let mut blocks = Vec::new();
        while block != self.end() {
            let [only] = self.block(block) else { return None };
            let jump = only.jump(self.function).filter(|it| it.guard.is_none())?;
            if block == 0 || blocks.contains(&block) {
                return None;
            }
            blocks.push(block);
            block = match jump.op {
                Op::Branch(_) => self.cfg.blocks[block].successors[0],
                Op::Return | Op::Exit => self.end(),
                _ => return None,
            };
        }
        Some(blocks)
    }
}
