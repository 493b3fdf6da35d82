//! Writes a graph out as a function of the IR.

mod coalesce;
mod effects;
mod schedule;
mod values;

use crate::calls::Signature;
use crate::function::Subject;
use crate::graph::{Graph, Kind, Place, TRUE, Value, Width};
use crate::image::add_variable;
use crate::{Lifter, Mode, places};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wavescope_ir::{Arith, ArithOp, Function, Guard, Instruction, Label, LocationId, Op, Operand};
use wavescope_ir::{Register, RegisterId, Space, Span};

struct Emitter<'a, 'b> {
    lifter: &'a mut Lifter<'b>,
    subject: &'a Subject,
    graph: &'a Graph,
    signature: Option<&'a Signature>,
    /// Until it is finished, its labels index `labels`.
    function: Function,
    labels: Vec<Label>,
    /// Where each value is, once it has been computed.
    operands: FxHashMap<Value, Operand>,
    /// The live results of each effect, and the live phis of each block.
    results: FxHashMap<Value, Vec<Value>>,
    phis: Vec<Vec<Value>>,
    /// The moves that feed phis, with their block.
    copies: Vec<(usize, usize)>,
    named: BTreeMap<Place, RegisterId>,
    /// In [`Mode::Exact`], each machine instruction uses the same registers again. These are for each
    /// width, with how many are taken.
    spare: [(Vec<RegisterId>, usize); 3],
    /// The machine instruction that is being written, and whether it has given anything yet.
    at: (usize, bool),
    position: (Span, Option<LocationId>),
}

pub fn emit(
    lifter: &mut Lifter<'_>,
    subject: &Subject,
    (graph, live): (&Graph, &[Value]),
    mut function: Function,
    signature: Option<&Signature>,
) -> Function {
    if let Some(signature) = signature {
        let mut room = |count: usize| {
            add_variable(
                &mut lifter.module,
                "",
                Space::Param,
                (values::PASSED_BYTES * count.max(1)) as u64,
            )
        };
        function.parameters.push(room(signature.arguments.len()));
        function
            .results
            .extend((!signature.results.is_empty()).then(|| room(signature.results.len())));
    }
    let mut emitter = Emitter {
        lifter,
        subject,
        graph,
        signature,
        function,
        labels: vec![Label(0); graph.blocks.len()],
        operands: FxHashMap::default(),
        results: FxHashMap::default(),
        phis: vec![Vec::new(); graph.blocks.len()],
        copies: Vec::new(),
        named: BTreeMap::new(),
        spare: Default::default(),
        at: (0, true),
        position: Default::default(),
    };
    emitter.begin(live);
    emitter.blocks(live);
    emitter.finish()
}

impl Emitter<'_, '_> {
    fn begin(&mut self, live: &[Value]) {
        self.start_instruction(0);
        if self.lifter.module.variable(self.subject.frame).size > 0 {
            // Its addresses are mostly plain numbers, so nothing else may name it.
            self.push(Op::Nop, &[], &[Operand::Variable(self.subject.frame)]);
        }
        for &value in live {
            match self.graph.kind(value) {
                Kind::Result(_) => {
                    self.results.entry(self.graph.input(value, 0)).or_default().push(value)
                }
                Kind::Phi { block, .. } => {
                    self.phis[block].push(value);
                    let register = self.register(self.graph.width(value));
                    self.operands.insert(value, Operand::Register(register));
                }
                _ => {}
            }
            let places = match self.graph.effect(value).map(|it| &it.action) {
                Some(crate::graph::Action::Get(place)) => std::slice::from_ref(place),
                Some(crate::graph::Action::Set(places)) => places,
                _ => &[],
            };
            places.iter().for_each(|&place| _ = self.named.insert(place, RegisterId(0)));
        }
        for place in self.named.keys().copied().collect::<Vec<_>>() {
            let width = if places::is_truth(place) { Width::Bit } else { Width::Word };
            let register = RegisterId(self.function.registers.len() as u32);
            self.function
                .registers
                .push(Register { name: places::name(place).map(Into::into), ty: width.ty() });
            self.named.insert(place, register);
            self.copy(register, Operand::Immediate(0));
        }
    }

    fn blocks(&mut self, live: &[Value]) {
        let (graph, routine) = (self.graph, &self.subject.routine);
        let floating = match self.lifter.mode {
            Mode::Fast => schedule::schedule(graph, live, &routine.loops),
            Mode::Exact => vec![Vec::new(); graph.blocks.len()],
        };
        let mut is_live = vec![false; graph.len()];
        live.iter().for_each(|value| is_live[value.index()] = true);
        for &block in routine
            .loops
            .order
            .iter()
            .filter(|&&it| it == 0 || !graph.blocks[it].incoming.is_empty())
        {
            let instructions = routine.cfg.blocks[block].instructions.clone();
            self.labels[block] = self.here();
            let mut effects =
                graph.blocks[block].effects.iter().filter(|it| is_live[it.index()]).peekable();
            for index in instructions.clone() {
                if index > 0 {
                    self.start_instruction(index);
                }
                while let Some(&effect) = effects
                    .next_if(|&&it| graph.effect(it).is_some_and(|it| it.instruction == index))
                {
                    self.effect(effect);
                }
                if index + 1 == instructions.end {
                    floating[block].iter().for_each(|&value| _ = self.operand(value));
                    self.leave(block);
                }
                // Tools count every instruction of the machine.
                if !self.at.1 {
                    self.push(Op::Nop, &[], &[]);
                }
            }
        }
    }

    fn finish(mut self) -> Function {
        for instruction in &mut self.function.body {
            if let Op::Branch(label) = &mut instruction.op {
                *label = self.labels[label.index()];
            }
        }
        let loops = &self.subject.routine.loops;
        let depth = |block: usize| {
            loops.loops.iter().filter(|it| it.positions.contains(&loops.position[block])).count()
        };
        self.copies.sort_by_cached_key(|&(_, block)| std::cmp::Reverse(depth(block)));
        if !self.copies.is_empty() {
            coalesce::coalesce(
                &mut self.function,
                &self.copies.iter().map(|it| it.0).collect::<Vec<_>>(),
            );
        }
        let ends = [0, self.subject.routine.items.len() - 1]
            .map(|index| self.subject.routine.addresses(index));
        Function {
            span: Span { start: ends[0].start as u32, end: ends[1].end as u32, line: 0 },
            ..self.function
        }
    }

    /// What sets up a function has an empty span.
    fn start_instruction(&mut self, index: usize) {
        let addresses = self.subject.routine.addresses(index);
        let end = if index == 0 { addresses.start } else { addresses.end };
        let span = Span { start: addresses.start as u32, end: end as u32, line: 0 };
        (self.at, self.position) = ((index, false), (span, self.subject.locations[index]));
        if self.lifter.mode == Mode::Exact {
            self.operands.clear();
            self.spare.iter_mut().for_each(|spare| spare.1 = 0);
        }
    }

    fn leave(&mut self, block: usize) {
        let edges = &self.graph.blocks[block].outgoing;
        let mut detour = None;
        if let &[first, _] = &edges[..] {
            let ((condition, when), to) =
                (self.graph.edges[first].condition, self.graph.edges[first].to);
            let mut guard = self.guard(self.graph.resolve(condition));
            guard.when ^= !when;
            if !self.phis[to].is_empty() {
                detour = Some((first, self.labels.len()));
                self.labels.push(Label(0));
            }
            self.push_if(
                Some(guard),
                Op::Branch(Label(detour.map_or(to, |it| it.1) as u32)),
                &[],
                &[],
            );
        }
        if let Some(&last) = edges.last() {
            self.follow(last);
        }
        if let Some((edge, label)) = detour {
            self.labels[label] = self.here();
            self.follow(edge);
        }
    }

    fn follow(&mut self, edge: usize) {
        let (graph, to) = (self.graph, self.graph.edges[edge].to);
        let at = graph.blocks[to].incoming.iter().position(|&it| it == edge).unwrap_or(0);
        let phis = self.phis[to].clone().into_iter();
        let moves = phis
            .filter_map(|phi| {
                Some((self.operand(phi).register()?, self.operand(graph.input(phi, at))))
            })
            .collect();
        let first = self.function.body.len();
        self.copy_all(moves);
        self.copies
            .extend((first..self.function.body.len()).map(|index| (index, graph.edges[edge].from)));
        self.push(Op::Branch(Label(to as u32)), &[], &[]);
    }

    /// As if all at once.
    fn copy_all(&mut self, mut moves: Vec<(RegisterId, Operand)>) {
        moves.retain(|&(to, from)| from != Operand::Register(to));
        for at in 0..moves.len() {
            if let Some(from) =
                moves[at].1.register().filter(|&from| moves[..at].iter().any(|it| it.0 == from))
            {
                let saved = self.register(Width::of(self.function.registers[from.index()].ty));
                self.copy(saved, std::mem::replace(&mut moves[at].1, Operand::Register(saved)));
            }
        }
        moves.into_iter().for_each(|(to, from)| self.copy(to, from));
    }

    fn copy(&mut self, to: RegisterId, from: Operand) {
        self.push(
            Op::Arith(Arith::new(ArithOp::Move, self.function.registers[to.index()].ty)),
            &[to],
            &[from],
        );
    }

    fn guard(&mut self, condition: Value) -> Guard {
        let inner = self.graph.operands(condition, ArithOp::Not).map(|it| it.0);
        let predicate = match self.operand(inner.unwrap_or(condition)) {
            Operand::Register(register) => register,
            constant => {
                let register = self.register(Width::Bit);
                self.copy(register, constant);
                register
            }
        };
        Guard { predicate, when: inner.is_none() }
    }

    fn guard_if_any(&mut self, condition: Value) -> Option<Guard> {
        (condition != TRUE).then(|| self.guard(condition))
    }

    fn register(&mut self, width: Width) -> RegisterId {
        let (spare, taken) = &mut self.spare[width as usize];
        if *taken == spare.len() {
            spare.push(RegisterId(self.function.registers.len() as u32));
            self.function.registers.push(Register { name: None, ty: width.ty() });
        }
        *taken += 1;
        spare[*taken - 1]
    }

    fn here(&self) -> Label {
        Label(self.function.body.len() as u32)
    }

    fn push(&mut self, op: Op, outputs: &[RegisterId], inputs: &[Operand]) {
        self.push_if(None, op, outputs, inputs);
    }

    /// Lanes that are left out get zeros, so that nothing takes their registers for never written.
    fn push_if(
        &mut self,
        guard: Option<Guard>,
        op: Op,
        outputs: &[RegisterId],
        inputs: &[Operand],
    ) {
        outputs
            .iter()
            .filter(|_| guard.is_some())
            .for_each(|&output| self.copy(output, Operand::Immediate(0)));
        let (span, location) = self.position;
        self.function.body.push(Instruction {
            op,
            outputs: outputs.into(),
            inputs: inputs.into(),
            guard,
            location,
            span,
        });
        self.at.1 = true;
    }
}
