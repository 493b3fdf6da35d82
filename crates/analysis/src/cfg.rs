//! Basic blocks and the edges between them.

use smallvec::SmallVec;
use std::ops::Range;
use wavescope_ir::{Instruction, Label, Op};

#[derive(Clone, Debug)]
pub struct Block {
    pub instructions: Range<usize>,
    pub successors: SmallVec<[usize; 2]>,
    pub predecessors: SmallVec<[usize; 2]>,
}

/// Blocks in source order. The last is empty, and stands for the end of the body.
#[derive(Clone, Debug)]
pub struct Cfg {
    pub blocks: Vec<Block>,
    block_of: Vec<u32>,
}

fn targets(op: &Op) -> &[Label] {
    match op {
        Op::Branch(target) => std::slice::from_ref(target),
        Op::BranchTable(targets) => targets,
        _ => &[],
    }
}

fn ends_block(op: &Op) -> bool {
    matches!(op, Op::Branch(_) | Op::BranchTable(_) | Op::Return | Op::Exit | Op::Trap)
}

impl Cfg {
    pub fn new(body: &[Instruction]) -> Cfg {
        let mut starts = vec![false; body.len() + 1];
        starts[0] = true;
        starts[body.len()] = true;
        for (index, instruction) in body.iter().enumerate() {
            starts[index + 1] |= ends_block(&instruction.op);
            targets(&instruction.op).iter().for_each(|target| starts[target.index()] = true);
        }
        let mut blocks: Vec<Block> = Vec::new();
        let mut block_of = Vec::with_capacity(starts.len());
        for (index, start) in starts.into_iter().enumerate() {
            if start {
                let (successors, predecessors) = Default::default();
                blocks.push(Block { instructions: index..index, successors, predecessors });
            }
            let current = blocks.len() - 1;
            blocks[current].instructions.end = body.len().min(index + 1);
            block_of.push(current as u32);
        }
        let mut cfg = Cfg { blocks, block_of };
        for block in 0..cfg.blocks.len() - 1 {
            let last = &body[cfg.blocks[block].instructions.end - 1];
            let falls_through = !ends_block(&last.op) || last.guard.is_some();
            let mut successors: SmallVec<[usize; 2]> =
                targets(&last.op).iter().map(|target| cfg.block_of(target.index())).collect();
            successors.extend(falls_through.then_some(block + 1));
            successors.sort_unstable();
            successors.dedup();
            successors.iter().for_each(|&next| cfg.blocks[next].predecessors.push(block));
            cfg.blocks[block].successors = successors;
        }
        cfg
    }

    pub fn block_of(&self, instruction: usize) -> usize {
        self.block_of[instruction] as usize
    }

    /// The reachable blocks, each before its successors except along a loop's back edge.
    pub fn reverse_postorder(&self) -> Vec<usize> {
        let mut seen = vec![false; self.blocks.len()];
        let mut order = Vec::with_capacity(self.blocks.len());
        let mut stack = vec![(0, self.blocks[0].successors.iter())];
        seen[0] = true;
        while let Some((block, successors)) = stack.last_mut() {
            // Visiting the later successor first keeps the source's order.
            match successors.rfind(|&&next| !seen[next]) {
                Some(&next) => {
                    seen[next] = true;
                    stack.push((next, self.blocks[next].successors.iter()));
                }
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        order
    }

    /// For each instruction, the bits of those that can run before it. An instruction turns the
    /// bits before it into the bits after it by `transfer`, which must be monotonic.
    pub fn flow_forward(&self, entry: u64, transfer: impl Fn(usize, u64) -> u64) -> Vec<u64> {
        let mut incoming = vec![0; self.blocks.len()];
        incoming[0] = entry;
        self.flow(incoming, self.reverse_postorder(), false, transfer)
    }

    /// For each instruction, the bits of those that can run after it.
    pub fn flow_backward(&self, transfer: impl Fn(usize, u64) -> u64) -> Vec<u64> {
        let order = self.reverse_postorder().into_iter().rev().collect();
        self.flow(vec![0; self.blocks.len()], order, true, transfer)
    }

    fn flow(
        &self,
        mut incoming: Vec<u64>,
        order: Vec<usize>,
        backward: bool,
        transfer: impl Fn(usize, u64) -> u64,
    ) -> Vec<u64> {
        let mut result = vec![0; self.block_of.len() - 1];
        let mut stale = vec![true; self.blocks.len()];
        while order.iter().any(|&block| stale[block]) {
            for &index in &order {
                if !std::mem::take(&mut stale[index]) {
                    continue;
                }
                let block = &self.blocks[index];
                let step = |bits, instruction: usize| {
                    result[instruction] = bits;
                    transfer(instruction, bits)
                };
                let instructions = block.instructions.clone();
                let (bits, next) = if backward {
                    (instructions.rev().fold(incoming[index], step), &block.predecessors)
                } else {
                    (instructions.fold(incoming[index], step), &block.successors)
                };
                for &next in next {
                    stale[next] |= bits & !incoming[next] != 0;
                    incoming[next] |= bits;
                }
            }
        }
        result
    }
}
