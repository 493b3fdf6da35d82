//! Loops, and a block order in which divergent lanes meet again.

use crate::Cfg;

#[derive(Clone, Debug)]
pub struct Loop {
    /// Positions in [`Loops::order`], inner loops included. The header comes first.
    pub positions: std::ops::Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Loops {
    /// The reachable blocks. Edges lead forward unless they close a loop, and a loop's blocks
    /// stand together, before its exits. Running the earliest lanes first then reconverges them.
    pub order: Vec<usize>,
    /// Each block's place in `order`, or `usize::MAX`.
    pub position: Vec<usize>,
    pub loops: Vec<Loop>,
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Loops {
        let postorder = cfg.reverse_postorder();
        let mut position = vec![usize::MAX; cfg.blocks.len()];
        postorder.iter().enumerate().for_each(|(rank, &block)| position[block] = rank);

        // Inner loops have later headers, so they claim their blocks first.
        let mut header_of = vec![None; cfg.blocks.len()];
        let mut is_header = vec![false; cfg.blocks.len()];
        for &header in postorder.iter().rev() {
            let later = |&block: &usize| (position[header]..usize::MAX).contains(&position[block]);
            let mut stack: Vec<usize> =
                cfg.blocks[header].predecessors.iter().copied().filter(later).collect();
            is_header[header] = !stack.is_empty();
            while let Some(mut block) = stack.pop() {
                while let Some(outer) = header_of[block] {
                    block = outer;
                }
                if block != header {
                    header_of[block] = Some(header);
                    stack.extend(cfg.blocks[block].predecessors.iter().copied().filter(later));
                }
            }
        }

        let mut members = vec![Vec::new(); cfg.blocks.len()];
        let mut outermost = Vec::new();
        for &block in &postorder {
            header_of[block].map_or(&mut outermost, |header| &mut members[header]).push(block);
        }
        let (mut order, mut loops) = (Vec::new(), Vec::new());
        let mut stack = vec![(None, outermost.iter())];
        while let Some((start, rest)) = stack.last_mut() {
            if let Some(&block) = rest.next() {
                position[block] = order.len();
                if is_header[block] {
                    stack.push((Some(order.len()), members[block].iter()));
                }
                order.push(block);
            } else {
                loops.extend(start.map(|start| Loop { positions: start..order.len() }));
                stack.pop();
            }
        }
        Loops { order, position, loops }
    }

    pub fn blocks(&self, of: &Loop) -> &[usize] {
        &self.order[of.positions.clone()]
    }
}
