//! Gives each pure value a block: as late as its uses allow, but outside any loop that it can leave.

use crate::divergence::dominators;
use crate::graph::{Graph, Kind, Value};
use wavescope_analysis::Loops;

/// The pure values of each block, each after its inputs.
pub fn schedule(graph: &Graph, live: &[Value], loops: &Loops) -> Vec<Vec<Value>> {
    let count = graph.blocks.len();
    let parents = dominators(count, 0, graph.edges.iter().map(|edge| (edge.from, edge.to)));
    let mut depths = vec![0; count];
    loops.loops.iter().flat_map(|it| loops.blocks(it)).for_each(|&block| depths[block] += 1);
    let position = |block: &usize| loops.position[*block];
    let common = |mut a: usize, mut b: usize| {
        while a != b {
            let later = if position(&a) > position(&b) { &mut a } else { &mut b };
            *later = parents[*later].unwrap_or(0);
        }
        a
    };

    let (mut earliest, mut latest) = (vec![0; graph.len()], vec![None; graph.len()]);
    let use_in = |latest: &mut [Option<usize>], value: Value, block: usize| {
        latest[value.index()] =
            Some(latest[value.index()].map_or(block, |other| common(other, block)));
    };
    graph
        .edges
        .iter()
        .for_each(|edge| use_in(&mut latest, graph.resolve(edge.condition.0), edge.from));
    for &value in live {
        let inputs = graph.inputs(value);
        let last_input =
            || inputs.iter().map(|it| earliest[it.index()]).max_by_key(position).unwrap_or(0);
        earliest[value.index()] = graph.home(value).unwrap_or_else(last_input);
        if let Kind::Phi { block, .. } = graph.kind(value) {
            let edges = graph.blocks[block].incoming.iter();
            inputs
                .into_iter()
                .zip(edges)
                .for_each(|(input, &edge)| use_in(&mut latest, input, graph.edges[edge].from));
        }
    }
    let mut blocks = vec![Vec::new(); count];
    for &value in live.iter().rev().filter(|&&it| !matches!(graph.kind(it), Kind::Phi { .. })) {
        let block = graph.home(value).unwrap_or_else(|| {
            let first = earliest[value.index()];
            let upwards = std::iter::successors(latest[value.index()], |&it| {
                parents[it].filter(|_| it != first)
            });
            let block = upwards.min_by_key(|&it| depths[it]).unwrap_or(first);
            blocks[block].push(value);
            block
        });
        graph.inputs(value).into_iter().for_each(|input| use_in(&mut latest, input, block));
    }
    blocks.iter_mut().for_each(|values| values.reverse());
    blocks
}
