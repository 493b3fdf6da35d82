//! Where registers are written, and where their values are still needed.

use crate::Cfg;
use smallvec::SmallVec;
use wavescope_ir::{Function, RegisterId};

/// The instructions that write each register.
#[derive(Clone, Debug)]
pub struct Definitions(Vec<SmallVec<[u32; 2]>>);

impl Definitions {
    pub fn new(function: &Function) -> Definitions {
        let mut lists = vec![SmallVec::new(); function.registers.len()];
        for (index, instruction) in function.body.iter().enumerate() {
            instruction.outputs.iter().for_each(|output| lists[output.index()].push(index as u32));
        }
        Definitions(lists)
    }

    pub fn of(&self, register: RegisterId) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.0[register.index()].iter().map(|&index| index as usize)
    }

    pub fn only(&self, register: RegisterId) -> Option<usize> {
        match self.0[register.index()][..] {
            [index] => Some(index as usize),
            _ => None,
        }
    }
}

/// The registers that are live where each block starts, for one lane.
#[derive(Clone, Debug)]
pub struct Liveness {
    live_in: Vec<Vec<RegisterId>>,
}

impl Liveness {
    /// Takes time in proportion to the result, however many registers there are.
    pub fn new(function: &Function, cfg: &Cfg) -> Liveness {
        let mut written = Vec::new();
        let mut read_first = Vec::new();
        let mut last_written = vec![usize::MAX; function.registers.len()];
        for (index, block) in cfg.blocks.iter().enumerate() {
            for instruction in &function.body[block.instructions.clone()] {
                let exposed =
                    instruction.reads().filter(|read| last_written[read.index()] != index);
                read_first.extend(exposed.map(|register| (register, index)));
                // A guarded write leaves the old value in the other lanes.
                for &output in instruction.outputs.iter().filter(|_| instruction.guard.is_none()) {
                    last_written[output.index()] = index;
                    written.push((output, index));
                }
            }
        }
        written.sort_unstable();
        read_first.sort_unstable();

        let mut live_in = vec![Vec::new(); cfg.blocks.len()];
        let mut kills = vec![None; cfg.blocks.len()];
        let mut stack = Vec::new();
        for reads in read_first.chunk_by(|a, b| a.0 == b.0) {
            let register = reads[0].0;
            let writes = &written[written.partition_point(|write| write.0 < register)..];
            for &(_, block) in writes.iter().take_while(|write| write.0 == register) {
                kills[block] = Some(register);
            }
            stack.extend(reads.iter().map(|read| read.1));
            while let Some(block) = stack.pop() {
                if live_in[block].last() != Some(&register) {
                    live_in[block].push(register);
                    let predecessors = cfg.blocks[block].predecessors.iter();
                    stack.extend(predecessors.filter(|&&before| kills[before] != Some(register)));
                }
            }
        }
        Liveness { live_in }
    }

    /// In order.
    pub fn live_in(&self, block: usize) -> &[RegisterId] {
        &self.live_in[block]
    }

    /// May repeat registers.
    pub fn live_out<'a>(&'a self, cfg: &'a Cfg, block: usize) -> impl Iterator<Item = RegisterId> {
        cfg.blocks[block].successors.iter().flat_map(|&next| &self.live_in[next]).copied()
    }

    /// The one instruction that writes the register, if it runs before every read. Such a
    /// register behaves as an SSA value.
    pub fn sole_definition(
        &self,
        definitions: &Definitions,
        register: RegisterId,
    ) -> Option<usize> {
        definitions.only(register).filter(|_| self.live_in[0].binary_search(&register).is_err())
    }
}
