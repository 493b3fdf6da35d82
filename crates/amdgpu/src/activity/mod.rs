//! Proves where every lane is active, given that inactive ones branch round code by themselves.
//!
//! It works backwards from each claim to what must hold earlier, until nothing is left to hold.
//! What it cannot prove keeps its tests of `exec`, and is only slower.

mod diagrams;

use crate::graph::{FALSE, Graph, Kind, TRUE, Value, Width};
use crate::routine::Routine;
use crate::translate::{Test, Translation};
use diagrams::{ALWAYS, Diagrams, Formula, NEVER};
use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_ir::{ArithOp, Type};

struct Prover<'a> {
    graph: &'a Graph,
    routine: &'a Routine,
    diagrams: Diagrams,
    formulas: FxHashMap<Value, Formula>,
    /// For each value, the position of the block where it comes to be.
    births: Vec<usize>,
    /// What a lane knows on each edge, and in each block.
    on_edges: Vec<Formula>,
    in_blocks: Vec<Formula>,
}

/// The instructions from which on `exec` is known to hold. The wave makes the tests of `voting` blocks together.
pub fn prove(
    survey: &Translation,
    routine: &Routine,
    voting: &FxHashSet<usize>,
) -> FxHashSet<usize> {
    let graph = &survey.graph;
    let mut prover = Prover {
        graph,
        routine,
        diagrams: Diagrams::new(),
        formulas: FxHashMap::from_iter([(TRUE, ALWAYS), (FALSE, NEVER)]),
        births: vec![0; graph.len()],
        on_edges: vec![ALWAYS; graph.edges.len()],
        in_blocks: vec![ALWAYS; graph.blocks.len()],
    };
    graph.live().into_iter().for_each(|value| prover.learn(value));
    survey.tests.iter().for_each(|test| prover.learn_edges(test, voting.contains(&test.block)));
    let proved = survey
        .stretches
        .iter()
        .filter(|it| prover.holds(routine.cfg.block_of(it.instruction), it.active));
    proved.map(|it| it.instruction).collect()
}

impl Prover<'_> {
    fn formula(&self, value: Value) -> Formula {
        self.formulas[&self.graph.resolve(value)]
    }

    fn learn(&mut self, value: Value) {
        let inputs = self.graph.inputs(value);
        let latest = || inputs.iter().map(|it| self.births[it.index()]).max().unwrap_or(0);
        self.births[value.index()] =
            self.graph.home(value).map_or_else(latest, |it| self.routine.loops.position[it]);
        let formula = match self.graph.kind(value) {
            Kind::Constant(_) | Kind::Effect(_) => return,
            Kind::Arith(arith) if arith.ty == Type::Pred => {
                let [a, b] = [0, inputs.len() - 1].map(|at| self.formula(inputs[at]));
                let not_b = self.diagrams.choose(b, NEVER, ALWAYS);
                match arith.op {
                    ArithOp::And => self.diagrams.choose(a, b, NEVER),
                    ArithOp::Or => self.diagrams.choose(a, ALWAYS, b),
                    ArithOp::Xor => self.diagrams.choose(a, not_b, b),
                    _ => not_b,
                }
            }
            _ if self.graph.width(value) == Width::Bit => self.diagrams.atom(value),
            _ => return,
        };
        self.formulas.insert(value, formula);
    }

    fn learn_edges(&mut self, test: &Test, votes: bool) {
        let (active, edges) = (self.formula(test.active), &self.graph.blocks[test.block].outgoing);
        if edges.iter().all(|&edge| self.graph.edges[edge].to == test.idle) {
            return;
        }
        for &edge in edges {
            self.on_edges[edge] = match self.graph.edges[edge].to == test.idle {
                true => self.diagrams.choose(active, NEVER, ALWAYS),
                false if votes => ALWAYS,
                false => active,
            };
        }
    }

    fn holds(&mut self, block: usize, claim: Value) -> bool {
        let claim = self.formula(claim);
        let (mut needs, mut pending) =
            (FxHashMap::from_iter([(block, claim)]), std::collections::BTreeSet::new());
        pending.insert(self.routine.loops.position[block]);
        while let Some(position) = pending.pop_last() {
            let block = self.routine.loops.order[position];
            let need = self.at_start(block, needs[&block]);
            if need == NEVER || self.diagrams.is_exhausted() {
                return false;
            }
            for (at, &edge) in
                self.graph.blocks[block].incoming.iter().enumerate().filter(|_| need != ALWAYS)
            {
                let from = self.graph.edges[edge].from;
                let before = self.through_phis(block, at, need);
                let before = self.diagrams.choose(self.on_edges[edge], before, ALWAYS);
                let known = needs.entry(from).or_insert(ALWAYS);
                let both = self.diagrams.choose(*known, before, NEVER);
                if std::mem::replace(known, both) != both {
                    pending.insert(self.routine.loops.position[from]);
                }
            }
        }
        self.in_blocks[block] = self.diagrams.choose(self.in_blocks[block], claim, NEVER);
        !self.diagrams.is_exhausted()
    }

    /// What must hold where a block starts, whatever it goes on to compute.
    fn at_start(&mut self, block: usize, need: Formula) -> Formula {
        let need = self.diagrams.choose(self.in_blocks[block], need, ALWAYS);
        self.diagrams.rebuild(need, &|diagrams, (value, yes, no)| {
            let is_phi = matches!(self.graph.kind(value), Kind::Phi { .. });
            if self.births[value.index()] == self.routine.loops.position[block] && !is_phi {
                return diagrams.choose(yes, no, NEVER);
            }
            let atom = diagrams.atom(value);
            diagrams.choose(atom, yes, no)
        })
    }

    fn through_phis(&mut self, block: usize, edge: usize, need: Formula) -> Formula {
        self.diagrams.rebuild(need, &|diagrams, (value, yes, no)| {
            let test = match self.graph.kind(value) {
                Kind::Phi { block: own, .. } if own == block => {
                    self.formulas[&self.graph.input(value, edge)]
                }
                _ => diagrams.atom(value),
            };
            diagrams.choose(test, yes, no)
        })
    }
}
