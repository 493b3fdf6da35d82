//! Which memory operations may still be under way at each instruction, by the rules of `s_waitcnt`.
//!
//! Vector memory and LDS each answer in order, and scalar loads in any. Where the hardware's rule
//! depends on the address, as for flat accesses, the more lenient one counts.

use crate::places;
use crate::routine::Routine;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use wavescope_amdgpu_isa::{Encoding, Instruction};

/// No wait allows more operations than this.
pub const OLDEST: u32 = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Queue {
    Vector,
    Flat,
    /// From generation 10 on, what returns nothing has a counter of its own.
    Stores,
    Shared,
    Scalar,
}

/// What an instruction does to an earlier operation's age, the number of those issued after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ageing {
    None,
    Older,
    /// It is complete if it has at least this age.
    DoneFrom(u32),
}

fn queue(instruction: &Instruction) -> Option<Queue> {
    use Encoding::*;
    let returns = instruction.destinations > 0 || instruction.mnemonic.contains("load");
    Some(match instruction.encoding {
        _ if instruction.operands.is_empty() => return None,
        Flat | Global | Scratch | Mubuf | Mtbuf
            if !returns && instruction.target.generation() > 9 =>
        {
            Queue::Stores
        }
        Flat => Queue::Flat,
        Global | Scratch | Mubuf | Mtbuf => Queue::Vector,
        Ds => Queue::Shared,
        Smem => Queue::Scalar,
        _ => return None,
    })
}

pub fn ageing(earlier: &Instruction, now: &Instruction) -> Ageing {
    use Queue::*;
    let Some(own) = queue(earlier) else { return Ageing::None };
    let limit = match (now.wait(), own) {
        // A function starts by waiting for everything.
        _ if now.mnemonic == "s_swappc_b64" => Some(0),
        (None, _) => None,
        (Some(wait), Vector) => wait.vm,
        (Some(wait), Flat) => wait.lgkm.filter(|&it| it == 0).or(wait.vm),
        (Some(wait), Stores) => wait.vs,
        (Some(wait), Shared) => wait.lgkm,
        (Some(wait), Scalar) => wait.lgkm.filter(|&it| it == 0),
    };
    match (own, queue(now)) {
        _ if let Some(limit) = limit => Ageing::DoneFrom(limit.into()),
        (Vector | Flat, Some(Vector | Flat))
        | (Shared, Some(Shared | Flat))
        | (Stores, Some(Stores)) => Ageing::Older,
        _ => Ageing::None,
    }
}

#[derive(Default)]
pub struct Waits {
    /// For each instruction that can read a register too early, the loads that write it.
    pub early: FxHashMap<usize, Vec<usize>>,
    /// The instructions that a store to global memory may still be under way at.
    pub after_store: FxHashSet<usize>,
}

/// The least age of each operation, by its index.
type Pending = BTreeMap<usize, u32>;

fn is_global_store(instruction: &Instruction) -> bool {
    matches!(instruction.encoding, Encoding::Global | Encoding::Flat)
        && instruction.mnemonic.contains("store")
}

fn reads_result(user: &Instruction, load: &Instruction) -> bool {
    let halves = [Some(user), user.dual.as_deref()].into_iter().flatten();
    let mut read = halves.flat_map(|it| it.sources()).map(|it| places::of(it.value));
    let written = load.written().first().map_or(0..0, |it| places::of(it.value));
    read.any(|read| read.start < written.end && written.start < read.end)
}

impl Waits {
    pub fn new(routine: &Routine) -> Waits {
        let mut waits = Waits::default();
        let mut starts = vec![Pending::new(); routine.cfg.blocks.len()];
        let mut stale = vec![true; starts.len()];
        while routine.loops.order.iter().any(|&block| stale[block]) {
            for &block in &routine.loops.order {
                if !std::mem::take(&mut stale[block]) {
                    continue;
                }
                let mut pending = starts[block].clone();
                routine.cfg.blocks[block]
                    .instructions
                    .clone()
                    .for_each(|index| waits.step(routine, index, &mut pending));
                for &next in &routine.cfg.blocks[block].successors {
                    for (&index, &age) in &pending {
                        if starts[next].get(&index).is_none_or(|&known| age < known) {
                            starts[next].insert(index, age);
                            stale[next] = true;
                        }
                    }
                }
            }
        }
        waits
    }

    fn step(&mut self, routine: &Routine, index: usize, pending: &mut Pending) {
        let Some(now) = routine.items[index].code() else { return };
        pending.retain(|&at, age| {
            let Some(earlier) = routine.items[at].code() else { return false };
            if is_global_store(earlier) {
                self.after_store.insert(index);
            } else if reads_result(now, earlier) {
                let loads = self.early.entry(index).or_default();
                loads.extend((!loads.contains(&at)).then_some(at));
            }
            match ageing(earlier, now) {
                Ageing::DoneFrom(limit) => return *age < limit,
                Ageing::Older => *age += 1,
                Ageing::None => {}
            }
            *age < OLDEST
        });
        if is_global_store(now) {
            // The latest store is the last to be done.
            pending.retain(|&at, _| !routine.items[at].code().is_some_and(is_global_store));
        }
        if queue(now).is_some() && (now.destinations > 0 || is_global_store(now)) {
            pending.insert(index, 0);
        }
    }
}
