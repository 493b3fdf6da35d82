//! Counts lanes with as little code as possible.
//!
//! As many lanes leave a block as enter it, so the edges of a spanning tree need no counters
//! (Knuth and Stevenson). The tree takes the edges that are likely to be hottest. Each lane counts
//! the others in registers, which are added up once it has left their part of the function.

use crate::Totals;
use crate::graph::{Condition, Edge, Graph, Side};
use crate::plan::{Effect, Planner, Probe, Tally};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// The most registers that count in one nest of loops. Its other edges count in memory.
const REGISTERS_IN_A_LOOP: usize = 12;
const FIELDS: usize = (u32::BITS / Effect::FIELD_BITS) as usize;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// It follows from the others.
    Tree,
    Word(u32),
    /// All lanes of the launches.
    Launch,
}

struct Arc {
    from: usize,
    to: usize,
    source: Source,
    /// The branch's offset, and the way.
    way: Option<(u32, u32)>,
}

/// One function's edges, with one more from its end to its entry.
pub(crate) struct Flow {
    arcs: Vec<Arc>,
    /// The offsets of each block's instructions.
    blocks: Vec<Vec<u32>>,
}

/// Stretches of the block order that lanes can go round in.
struct Cycles {
    /// For each position, how many loops it lies in.
    depth: Vec<u32>,
    /// For each position, the outermost stretch around it, or else itself.
    stretch: Vec<RangeInclusive<usize>>,
    headers: BTreeSet<usize>,
}

impl Cycles {
    fn new(graph: &Graph<'_>) -> Cycles {
        let (position, count) = (&graph.loops.position, graph.loops.order.len());
        let mut last = vec![None; count];
        for edge in graph.edges.iter().filter(|it| it.to != graph.end()) {
            let (from, to) = (position[edge.from], position[edge.to]);
            if to <= from {
                last[to] = last[to].max(Some(from));
            }
        }
        let headers = (0..count).filter(|&at| last[at].is_some());
        let headers = headers.map(|at| graph.loops.order[at]).collect();
        let (mut depth, mut stretch) = (vec![0; count], Vec::with_capacity(count));
        while stretch.len() < count {
            let start = stretch.len();
            let (mut at, mut end) = (start, start);
            while at <= end {
                if let Some(last) = last[at] {
                    depth[at..=last].iter_mut().for_each(|depth| *depth += 1);
                    end = end.max(last);
                }
                at += 1;
            }
            stretch.resize(end + 1, start..=end);
        }
        Cycles { depth, stretch, headers }
    }
}

fn root(parents: &mut [usize], mut block: usize) -> usize {
    while parents[block] != block {
        parents[block] = parents[parents[block]];
        block = parents[block];
    }
    block
}

impl Planner<'_> {
    /// The edges that are not in the tree, by index.
    fn counted_edges(&self, cycles: &Cycles) -> Vec<usize> {
        let graph = self.graph;
        let mut edges: Vec<usize> = (0..graph.edges.len()).collect();
        edges.sort_by_cached_key(|&index| {
            let edge = &graph.edges[index];
            let cannot_count = edge.side == Side::Nowhere || self.way_out(edge.from).is_some();
            let depth = cycles.depth[graph.loops.position[edge.from]];
            Reverse((cannot_count, depth, edge.way.is_some(), edge.way))
        });
        let mut parents: Vec<usize> = (0..graph.cfg.blocks.len()).collect();
        edges.retain(|&index| {
            let Edge { from, to, .. } = graph.edges[index];
            let [from, to] = [from, to].map(|block| root(&mut parents, block));
            parents[from] = to;
            from == to
        });
        edges.sort_unstable();
        edges
    }

    /// Gives these edges one register, and adds it up wherever lanes leave their stretch.
    fn count_in_register(&mut self, edges: &[usize], cycles: &Cycles, arcs: &mut [Arc]) {
        let (graph, register) = (self.graph, self.probes.registers);
        let (fields, position) = (edges.len() as u32, &graph.loops.position);
        let word = self.reserve(fields);
        self.probes.registers += 1;
        for (&index, field) in edges.iter().zip(0..) {
            arcs[index].source = Source::Word(word + field);
            let shift = field * Effect::FIELD_BITS;
            self.on_edge(&graph.edges[index], Effect::Add { register, shift });
        }
        let stretch = |index: usize| &cycles.stretch[position[graph.edges[index].from]];
        let inside = *stretch(edges[0]).start()..=*stretch(edges[edges.len() - 1]).end();
        let first = graph.edges.partition_point(|edge| position[edge.from] < *inside.start());
        let from_inside = graph.edges[first..].iter();
        let (flush, mut flushed) = (Effect::Flush { register, word, fields }, BTreeSet::new());
        for edge in from_inside.take_while(|edge| inside.contains(&position[edge.from])) {
            if self.way_out(edge.from).is_some() {
                continue;
            }
            if self.way_out(edge.to).is_some() {
                self.on_edge(edge, flush.clone());
            } else if inside.contains(&position[edge.to]) {
            } else if cycles.headers.contains(&edge.to) {
                self.on_edge(edge, flush.clone());
            } else if flushed.insert(edge.to) {
                // Lanes have met again by then, so a wave adds up once.
                self.before(&graph.block(edge.to)[0], Condition::default(), flush.clone());
            }
        }
    }

    pub fn count_flow(&mut self, is_kernel: bool) {
        let (graph, cycles) = (self.graph, Cycles::new(self.graph));
        let arc = |edge: &Edge| {
            let way = edge.way.map(|way| (graph.last(edge.from).span.start, way));
            Arc { from: edge.from, to: edge.to, source: Source::Tree, way }
        };
        let mut arcs: Vec<Arc> = graph.edges.iter().map(arc).collect();
        let position = |index: &usize| graph.loops.position[graph.edges[*index].from];
        let (repeated, once): (Vec<_>, Vec<_>) =
            self.counted_edges(&cycles).iter().partition(|it| cycles.depth[position(it)] > 0);
        for edges in once.chunks(FIELDS) {
            self.count_in_register(edges, &cycles, &mut arcs);
        }
        for nest in
            repeated.chunk_by(|a, b| cycles.stretch[position(a)] == cycles.stretch[position(b)])
        {
            let mut nest = nest.to_vec();
            nest.sort_by_key(|it| Reverse(cycles.depth[position(it)]));
            for (rank, index) in nest.into_iter().enumerate() {
                if rank < REGISTERS_IN_A_LOOP {
                    self.count_in_register(&[index], &cycles, &mut arcs);
                } else {
                    let word = self.reserve(Tally::Block.words());
                    arcs[index].source = Source::Word(word);
                    self.on_edge(&graph.edges[index], Effect::Tally { kind: Tally::Block, word });
                }
            }
        }
        // A lane must count an edge before it adds up on that edge.
        let is_late = |it: &Probe| matches!(it.effect, Effect::Flush { .. });
        let Self { probes, .. } = self;
        probes
            .before
            .values_mut()
            .chain(probes.after.values_mut())
            .for_each(|it| it.sort_by_key(is_late));

        let source = if is_kernel {
            Source::Launch
        } else {
            let word = self.reserve(Tally::Block.words());
            let effect = Effect::Tally { kind: Tally::Block, word };
            self.probes.entry.push(Probe { condition: Condition::default(), effect });
            Source::Word(word)
        };
        arcs.push(Arc { from: graph.end(), to: 0, source, way: None });
        let blocks = (0..=graph.end()).map(|block| graph.offsets(block).collect()).collect();
        self.plan.flows.push(Flow { arcs, blocks });
    }
}

impl Flow {
    pub fn solve(&self, base: u64, words: &[u64], launched: u64, totals: &mut Totals) {
        let known = |arc: &Arc| match arc.source {
            Source::Tree => 0,
            Source::Word(word) => words[word as usize],
            Source::Launch => launched,
        };
        let mut lanes: Vec<u64> = self.arcs.iter().map(known).collect();
        // For each block: what enters less what leaves, its open arcs, and their indices XORed.
        let mut blocks = vec![(0u64, 0, 0); self.blocks.len()];
        for (index, arc) in self.arcs.iter().enumerate() {
            for (block, lanes) in [(arc.to, lanes[index]), (arc.from, lanes[index].wrapping_neg())]
            {
                let (surplus, open, indices) = &mut blocks[block];
                *surplus = surplus.wrapping_add(lanes);
                if arc.source == Source::Tree {
                    (*open, *indices) = (*open + 1, *indices ^ index);
                }
            }
        }
        let mut leaves: Vec<usize> = (0..blocks.len()).collect();
        while let Some(leaf) = leaves.pop() {
            let (surplus, 1, index) = blocks[leaf] else { continue };
            let arc = &self.arcs[index];
            let other = arc.from + arc.to - leaf;
            lanes[index] = if arc.from == leaf { surplus } else { surplus.wrapping_neg() };
            let (before, open, indices) = blocks[other];
            blocks[leaf].1 = 0;
            blocks[other] = (before.wrapping_add(surplus), open - 1, indices ^ index);
            leaves.push(other);
        }
        for (arc, lanes) in self.arcs.iter().zip(lanes).filter(|&(_, lanes)| lanes != 0) {
            for &offset in &self.blocks[arc.to] {
                let count = totals.at(base + u64::from(offset), 0);
                count.lanes = count.lanes.wrapping_add(lanes);
            }
            if let Some((offset, way)) = arc.way {
                totals.went(base + u64::from(offset), way, lanes);
            }
        }
    }
}
