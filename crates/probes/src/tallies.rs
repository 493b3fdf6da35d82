//! Counts every block and branch where it stands. Waves part and meet, so theirs follow from no others.

use crate::graph::Condition;
use crate::plan::{Effect, Plan, Planner, Tally};
use crate::{Totals, traffic};

/// What some words count. Instructions are named by their offsets.
pub(crate) enum Meaning {
    Instructions(Vec<u32>),
    Branch(u32),
    Case(u32, u32),
    Traffic(u32),
}

impl Planner<'_> {
    fn tally(&mut self, kind: Tally, meaning: Meaning) -> Effect {
        let word = self.reserve(kind.words());
        self.plan.meanings.insert(word, meaning);
        Effect::Tally { kind, word }
    }

    pub fn tally_blocks(&mut self) {
        let graph = self.graph;
        for &block in &graph.loops.order {
            if self.way_out(block).is_none() {
                let meaning = Meaning::Instructions(graph.offsets(block).collect());
                let effect = self.tally(Tally::Block, meaning);
                self.before(&graph.block(block)[0], Condition::default(), effect);
            }
        }
        for (edge, blocks) in self.exits(graph).into_iter().filter(|exit| !exit.1.is_empty()) {
            let offsets = blocks.iter().flat_map(|&block| graph.offsets(block));
            let effect = self.tally(Tally::Block, Meaning::Instructions(offsets.collect()));
            self.on_edge(edge, effect);
        }
        for edges in graph.edges.chunk_by(|a, b| a.from == b.from) {
            let offset = graph.last(edges[0].from).span.start;
            match edges {
                [_, taken] if taken.way.is_some() && taken.condition.among.is_none() => {
                    let effect = self.tally(Tally::Branch, Meaning::Branch(offset));
                    self.on_edge(taken, effect);
                }
                _ => {
                    for (edge, way) in edges.iter().filter_map(|edge| Some((edge, edge.way?))) {
                        let effect = self.tally(Tally::Case, Meaning::Case(offset, way));
                        self.on_edge(edge, effect);
                    }
                }
            }
        }
    }
}

impl Plan {
    /// Adds what the tally or the access at `word` counted on behalf of `caller`, which may be zero.
    pub fn credit(&self, word: u32, values: &[u64], caller: u64, totals: &mut Totals) {
        let address = |offset: u32| self.base + u64::from(offset);
        match self.meanings[&word] {
            Meaning::Instructions(ref offsets) if values[0] != 0 => {
                for &offset in offsets {
                    let count = totals.at(address(offset), caller);
                    count.lanes += values[0];
                    count.waves += values[1];
                }
            }
            Meaning::Instructions(_) => {}
            Meaning::Branch(offset) => {
                totals.went(address(offset), 1, values[0]);
                totals.went(address(offset), 0, values[1]);
                totals.at(address(offset), caller).divergences += values[2];
            }
            Meaning::Case(offset, way) => {
                totals.went(address(offset), way, values[0]);
                totals.at(address(offset), caller).divergences += values[2];
            }
            Meaning::Traffic(offset) => traffic::credit(values, totals.at(address(offset), caller)),
        }
    }
}
