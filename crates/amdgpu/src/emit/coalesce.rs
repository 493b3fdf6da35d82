//! Gives a phi and its inputs one register wherever their values are never needed at once.

use rustc_hash::FxHashSet;
use wavescope_analysis::{Cfg, Liveness};
use wavescope_ir::{Function, Op, Operand, RegisterId};

/// `copies` are the moves that feed phis, the most frequent first.
pub fn coalesce(function: &mut Function, copies: &[usize]) {
    let ends = |index: usize| {
        Some((function.body[index].outputs[0], function.body[index].inputs[0].register()?))
    };
    let mut is_involved = vec![false; function.registers.len()];
    copies
        .iter()
        .filter_map(|&it| ends(it))
        .flat_map(<[_; 2]>::from)
        .for_each(|it| is_involved[it.index()] = true);
    let is_copy: FxHashSet<usize> = copies.iter().copied().collect();

    let cfg = Cfg::new(&function.body);
    let liveness = Liveness::new(function, &cfg);
    let mut rivals: Vec<FxHashSet<RegisterId>> =
        vec![FxHashSet::default(); function.registers.len()];
    for (block, range) in cfg.blocks.iter().map(|it| it.instructions.clone()).enumerate() {
        let mut live: FxHashSet<_> =
            liveness.live_out(&cfg, block).filter(|it| is_involved[it.index()]).collect();
        for index in range.rev() {
            let instruction = &function.body[index];
            let source =
                is_copy.contains(&index).then(|| instruction.inputs[0].register()).flatten();
            let outputs = instruction.outputs.iter().filter(|it| is_involved[it.index()]);
            live.extend(outputs.clone());
            for &output in outputs.clone() {
                for &other in live.iter().filter(|&&it| it != output && Some(it) != source) {
                    rivals[output.index()].insert(other);
                    rivals[other.index()].insert(output);
                }
            }
            outputs
                .filter(|_| instruction.guard.is_none())
                .for_each(|output| _ = live.remove(output));
            live.extend(instruction.reads().filter(|it| is_involved[it.index()]));
        }
    }

    let mut merged = petgraph::unionfind::UnionFind::<u32>::new(function.registers.len());
    for (to, from) in copies.iter().filter_map(|&it| ends(it)) {
        let [to, from] = [to, from].map(|it| merged.find_mut(it.0));
        if to != from && rivals[from as usize].iter().all(|it| merged.find_mut(it.0) != to) {
            merged.union(to, from);
            let (kept, lost) = if merged.find_mut(to) == to { (to, from) } else { (from, to) };
            let lost = std::mem::take(&mut rivals[lost as usize]);
            rivals[kept as usize].extend(lost);
        }
    }
    for (index, instruction) in function.body.iter_mut().enumerate() {
        let inputs = instruction
            .inputs
            .iter_mut()
            .filter_map(|it| if let Operand::Register(id) = it { Some(id) } else { None });
        let guard = instruction.guard.iter_mut().map(|guard| &mut guard.predicate);
        inputs
            .chain(guard)
            .chain(&mut instruction.outputs)
            .for_each(|id| id.0 = merged.find_mut(id.0));
        if is_copy.contains(&index)
            && instruction.inputs[0] == Operand::Register(instruction.outputs[0])
        {
            instruction.op = Op::Nop;
            (instruction.outputs, instruction.inputs) = Default::default();
        }
    }
}
