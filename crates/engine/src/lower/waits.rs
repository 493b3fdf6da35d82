//! Marks the places where lanes may wait for each other in vain.

use super::flat::Flat;
use super::hoist::argument_read;
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use wavescope_analysis::{
    Cfg, Definitions, Liveness, Loops, Phases, Steering, is_whole_group_barrier,
};
use wavescope_ir::{Function, Instruction, Op};

/// The loops that may spin until another lane writes memory, by header block.
pub(super) fn polling_loops(
    function: &Function,
    (cfg, liveness): (&Cfg, &Liveness),
    loops: &Loops,
    steers_through_stack: bool,
) -> FxHashMap<usize, Steering> {
    let definitions = Definitions::new(function);
    let polling = loops.loops.iter().filter_map(|it| {
        let blocks = loops.blocks(it);
        let mut steering = Steering::new(function, cfg, liveness, &definitions, blocks);
        let mut body =
            blocks.iter().flat_map(|&block| &function.body[cfg.blocks[block].instructions.clone()]);
        // One lane may poll for its group, and pass the news through shared memory.
        let relays = steering.reads_strongly && body.any(|it| matches!(it.op, Op::Barrier { .. }));
        steering.reads_strongly &= relays || steers_through_stack || !steering.polls.is_empty();
        (steering.reads_strongly || steering.carried.is_empty()).then(|| (blocks[0], steering))
    });
    polling.collect()
}

/// Lanes that return early need not reach a barrier. Lanes that go round one, and on to work that
/// also follows it, have diverged, and so have those that run out of rounds of its loop. This finds such work.
#[derive(Default)]
pub(super) struct Bypasses {
    /// A bit for each of the first 64 aligned barriers, by instruction.
    pub barrier_bits: FxHashMap<usize, u64>,
    /// The barriers that lanes have gone round if they reach this instruction first.
    pub markers: FxHashMap<usize, u64>,
    /// For each instruction, the barriers that can come both just before it and just after it.
    around: Vec<u64>,
}

impl Bypasses {
    pub fn new(flat: &Flat, function: &Function, cfg: &Cfg, phases: &Phases) -> Bypasses {
        let body = &function.body;
        let aligned = |&index: &usize| {
            is_whole_group_barrier(&body[index])
                && matches!(body[index].op, Op::Barrier { aligned: true, .. })
        };
        let barriers: Vec<usize> = (0..body.len()).filter(aligned).take(64).collect();
        if barriers.is_empty() {
            return Bypasses::default();
        }
        let barrier_bits: FxHashMap<usize, u64> =
            barriers.iter().zip(0..).map(|(&at, bit)| (at, 1 << bit)).collect();
        let nearest = |index: usize, bits| match is_whole_group_barrier(&body[index]) {
            true => barrier_bits.get(&index).copied().unwrap_or(0),
            false => bits,
        };
        let (behind, ahead) = (cfg.flow_forward(0, nearest), cfg.flow_backward(nearest));
        let mut markers = FxHashMap::default();
        for block in &cfg.blocks {
            let mut marked = 0;
            for index in block.instructions.clone().filter(|&index| is_work(flat, &body[index])) {
                let alongside =
                    barriers.iter().filter(|&&at| phases.of(at) & phases.of(index) != 0);
                let bits = alongside.fold(0, |bits, at| bits | barrier_bits[at])
                    & behind[index]
                    & !ahead[index];
                markers.extend((bits & !marked != 0).then_some((index, bits)));
                marked |= bits;
            }
        }
        let around = behind.iter().zip(ahead).map(|(behind, ahead)| behind & ahead).collect();
        Bypasses { barrier_bits, markers, around }
    }

    /// The barriers that lanes go round if they end at this branch, inside those barriers' loop.
    pub fn of_loop(&self, branch: usize) -> u64 {
        self.around.get(branch).copied().unwrap_or(0)
    }
}

/// Line zero marks code that the compiler merged, perhaps from before an early return.
fn is_work(flat: &Flat, instruction: &Instruction) -> bool {
    (instruction.op.access().is_some() || instruction.guard.is_some())
        && argument_read(flat, instruction).is_none()
        && flat.sites.lines(SiteId::from(instruction)).first().is_some_and(|&(_, line)| line != 0)
}
