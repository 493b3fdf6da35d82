//! Finds the tests of `exec` that lanes cannot make each by itself, because the code that some would
//! skip involves inactive lanes too, or because they would not reconverge where the wave does.
//! First it removes exchanges between lanes that are sure to agree.

use crate::calls::Signature;
use crate::graph::{Action, Graph, Kind, TRUE, Value, Width};
use crate::places;
use crate::translate::Test;
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashSet;
use wavescope_analysis::Loops;
use wavescope_ir::{ArithOp, Comparison, Op, Operand, Ordering, Space, Special};

/// The blocks that lanes may be apart in, because of one test.
struct Region {
    test: usize,
    blocks: FxHashSet<usize>,
}

struct Divergence {
    regions: Vec<Region>,
    /// The immediate post-dominator of each block. The virtual exit has index `graph.blocks.len()`.
    post_dominators: Vec<Option<usize>>,
    /// For each block, whether lanes can come to it by different ways.
    merges: Vec<bool>,
    /// For each block, the innermost of the regions that lanes go round and leave at different times.
    cycles: Vec<Option<usize>>,
}

/// Each node's immediate dominator.
pub fn dominators(
    nodes: usize,
    root: usize,
    edges: impl Iterator<Item = (usize, usize)>,
) -> Vec<Option<usize>> {
    let edges = edges.chain([(nodes - 1, nodes - 1)]).map(|(from, to)| (from as u32, to as u32));
    let found = simple_fast(&DiGraph::<(), ()>::from_edges(edges), NodeIndex::new(root));
    (0..nodes)
        .map(|node| found.immediate_dominator(NodeIndex::new(node)).map(NodeIndex::index))
        .collect()
}

/// For each block, the next that all ways lead through, unless they end the launch.
fn meeting_places(graph: &Graph) -> Vec<Option<usize>> {
    let end = graph.blocks.len();
    let fails = |it: &Value| {
        matches!(
            graph.effect(*it).map(|it| &it.action),
            Some(Action::Other(Op::Trap | Op::Unsupported(_)))
        )
    };
    let last = (0..end).filter(|&it| {
        graph.blocks[it].outgoing.is_empty() && !graph.blocks[it].effects.iter().any(fails)
    });
    dominators(
        end + 1,
        end,
        graph.edges.iter().map(|edge| (edge.to, edge.from)).chain(last.map(|block| (end, block))),
    )
}

impl Divergence {
    fn new<'a>(graph: &Graph, tests: impl Iterator<Item = &'a Test>) -> Divergence {
        let count = graph.blocks.len();
        let mut this = Divergence {
            regions: Vec::new(),
            post_dominators: meeting_places(graph),
            merges: vec![false; count + 1],
            cycles: vec![None; count],
        };
        for test in tests.map(|test| test.block) {
            let (join, mut blocks) =
                (this.post_dominators[test].unwrap_or(count), FxHashSet::default());
            this.merges[join] = true;
            for &edge in &graph.blocks[test].outgoing {
                let (mut seen, mut pending) = (FxHashSet::default(), vec![graph.edges[edge].to]);
                while let Some(block) = pending.pop() {
                    if block != join && seen.insert(block) && block != test {
                        pending.extend(
                            graph.blocks[block].outgoing.iter().map(|&it| graph.edges[it].to),
                        );
                    }
                }
                seen.into_iter().for_each(|block| this.merges[block] |= !blocks.insert(block));
            }
            this.regions.push(Region { test, blocks });
        }
        this.regions.sort_by_key(|region| std::cmp::Reverse(region.blocks.len()));
        for (index, region) in
            this.regions.iter().enumerate().filter(|(_, it)| it.blocks.contains(&it.test))
        {
            region.blocks.iter().for_each(|&block| this.cycles[block] = Some(index));
        }
        this
    }

    /// Whether all lanes that are in the block have the same value.
    fn is_uniform(&self, graph: &Graph, value: Value, block: usize) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![(value, block)]);
        while let Some((value, user)) = pending.pop() {
            if !seen.insert((value, user)) {
                continue;
            }
            let home = graph.home(value).unwrap_or(user);
            if self.cycles[home].is_some_and(|cycle| !self.regions[cycle].blocks.contains(&user)) {
                return false;
            }
            let varies = match (graph.kind(value), graph.effect(value).map(|it| &it.action)) {
                (_, Some(Action::Ballot | Action::ReadLane)) => continue,
                (_, Some(Action::Load(access, _))) => {
                    access.ordering != Ordering::Weak
                        || !matches!(access.space, Space::Global | Space::Shared)
                }
                (Kind::Phi { block, .. }, _) => self.merges[block],
                (Kind::Symbol(Operand::Special(special)), _) => {
                    matches!(special, Special::ThreadId(_) | Special::LaneId | Special::WaveId)
                }
                (Kind::Parameter(place), _) => place >= places::ACTIVE,
                (_, action) => action.is_some(),
            };
            if varies {
                return false;
            }
            pending.extend(graph.inputs(value).into_iter().map(|input| (input, home)));
        }
        true
    }

    /// Whether the lanes that `test` sends to its idle block could run ahead of the others there.
    /// The engine runs the earliest lanes first, so they wait only at a later post-dominator.
    fn can_run_ahead(
        &self,
        graph: &Graph,
        test: &Test,
        loops: &Loops,
        observable_blocks: &FxHashSet<usize>,
    ) -> bool {
        let list_successors =
            |block: usize| graph.blocks[block].outgoing.iter().map(|&edge| graph.edges[edge].to);
        let join = self.post_dominators[test.block];
        let Some(active) = list_successors(test.block).find(|&block| block != test.idle) else {
            return false;
        };
        if join.is_some() && self.post_dominators[active].is_none() {
            // The active lanes end the launch.
            return false;
        }
        let (mut seen, mut pending) = (FxHashSet::default(), vec![test.idle]);
        while let Some(block) = pending.pop() {
            let is_earlier = loops.position[block] <= loops.position[test.block];
            if is_earlier || Some(block) != join && observable_blocks.contains(&block) {
                return true;
            } else if Some(block) != join && seen.insert(block) {
                pending.extend(list_successors(block));
            }
        }
        false
    }

    /// Returns the blocks of the ballots that `value` combines, if it is a phi of a scalar register
    /// whose other lanes' bits would be stale in a lane that branched around those ballots.
    fn find_merged_ballots(&self, graph: &Graph, value: Value) -> Vec<usize> {
        let Kind::Phi { block, place } = graph.kind(value) else { return Vec::new() };
        if place >= places::SCC || graph.width(value) == Width::Bit {
            return Vec::new();
        }
        let (mut seen, mut pending) = (FxHashSet::default(), graph.inputs(value).into_vec());
        let mut blocks = Vec::new();
        while let Some(input) = pending.pop() {
            let is_bitwise = match graph.kind(input) {
                Kind::Phi { .. } | Kind::Pack | Kind::Low | Kind::High => true,
                Kind::Arith(arith) => {
                    matches!(arith.op, ArithOp::And | ArithOp::Or | ArithOp::Xor | ArithOp::Not)
                }
                _ => false,
            };
            blocks.extend(graph.voted(input).and_then(|(ballot, _)| graph.home(ballot)));
            if is_bitwise && seen.insert(input) {
                pending.extend(graph.inputs(input));
            }
        }
        let accumulates = self.cycles[block].is_some() && seen.contains(&value);
        if self.merges[block] || accumulates { blocks } else { Vec::new() }
    }

    /// What a value that involves other lanes is, if it is plain that they agree.
    fn agreed(&self, graph: &mut Graph, value: Value) -> Option<Value> {
        if let Some((effect, Action::ReadLane)) = graph.source(value) {
            return Some(graph.input(effect, 2)).filter(|&word| {
                graph.home(effect).is_some_and(|it| self.is_uniform(graph, word, it))
            });
        }
        let is_zero = |comparison| {
            graph.with_constant(value, ArithOp::Compare(comparison)).filter(|it| it.1 == 0)
        };
        let (any, none) = (is_zero(Comparison::Ne), is_zero(Comparison::Eq));
        let (effect, holds) = graph.voted(any.or(none)?.0)?;
        let holds = Some(holds).filter(|&it| {
            it == TRUE || graph.home(effect).is_some_and(|block| self.is_uniform(graph, it, block))
        })?;
        Some(if any.is_some() { holds } else { graph.not(holds) })
    }
}

/// Returns the `live` values but those that only fill the scalar arguments of a general call, which
/// gets whatever those registers last held.
fn find_used_values(graph: &Graph, live: &[Value]) -> FxHashSet<Value> {
    let list_inputs = |value: Value| {
        let mut inputs = graph.inputs(value);
        if let Some(&Action::Call(callee, _)) = graph.effect(value).map(|effect| &effect.action) {
            let (general, first) =
                (Signature::general().arguments, 1 + usize::from(callee.is_none()));
            if inputs.len() == first + general.len() {
                let scalars = general.iter().filter(|(index, _)| !places::is_vector(*index));
                inputs.drain(first..first + scalars.count());
            }
        }
        inputs
    };
    let effects = live
        .iter()
        .copied()
        .filter(|&value| graph.effect(value).is_some_and(|effect| !effect.action.is_removable()));
    let conditions = graph.edges.iter().map(|edge| graph.resolve(edge.condition.0));
    let (mut used, mut pending) = (FxHashSet::default(), Vec::from_iter(effects.chain(conditions)));
    while let Some(value) = pending.pop() {
        if used.insert(value) {
            pending.extend(list_inputs(value));
        }
    }
    used
}

/// Gives the graph's live values, and the blocks whose tests the wave has to make together after all.
pub fn settle(
    graph: &mut Graph,
    tests: &[Test],
    voting: &FxHashSet<usize>,
    loops: &Loops,
) -> (Vec<Value>, Vec<usize>) {
    let tests = tests.iter().filter(|test| !voting.contains(&test.block));
    let divergence = Divergence::new(graph, tests.clone());
    let mut live = graph.live();
    let agreed = live
        .iter()
        .filter_map(|&value| divergence.agreed(graph, value).map(|new| graph.replace(value, new)));
    if agreed.count() > 0 {
        live = graph.simplify();
    }
    let effects = live.iter().filter_map(|&value| graph.effect(value));
    let mut whole: FxHashSet<usize> =
        effects.clone().filter(|effect| effect.is_whole).map(|effect| effect.block).collect();
    let used = find_used_values(graph, &live);
    whole.extend(used.into_iter().flat_map(|value| divergence.find_merged_ballots(graph, value)));
    let observable_blocks: FxHashSet<usize> = effects
        .filter(|effect| !matches!(effect.action, Action::Return | Action::Other(Op::Exit)))
        .map(|effect| effect.block)
        .collect();
    let unstructured =
        tests.filter(|test| divergence.can_run_ahead(graph, test, loops, &observable_blocks));
    let involved = divergence.regions.iter().filter(|region| !region.blocks.is_disjoint(&whole));
    let blocks = involved.map(|region| region.test).chain(unstructured.map(|test| test.block));
    let blocks = blocks.collect();
    (live, blocks)
}
