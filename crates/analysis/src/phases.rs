//! Which instructions of a group can run with no barrier between them.

use crate::Cfg;
use wavescope_ir::{BarrierKind, Instruction, Op, Operand};

/// Whether every lane of the group waits here for all the others.
pub fn is_whole_group_barrier(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Barrier { kind, .. } if kind != BarrierKind::Arrive)
        && instruction.guard.is_none()
        && instruction.inputs.get(1) == Some(&Operand::Immediate(0))
}

/// OpenCL's barriers say which memory they order, and bit 0 is for shared memory.
pub(crate) fn starts_phase(instruction: &Instruction) -> bool {
    let fences = instruction
        .inputs
        .get(2)
        .filter(|_| matches!(instruction.op, Op::Barrier { kind: BarrierKind::Sync, .. }));
    is_whole_group_barrier(instruction)
        && fences.is_none_or(|it| matches!(it, Operand::Immediate(bits) if bits & 1 == 1))
}

/// A *phase* starts at the kernel's entry or at a barrier. Two instructions of a kernel that share
/// no phase cannot race within a group.
///
/// That holds only while all lanes leave the same barrier instruction together, and no callee
/// has a barrier. Users must check the first when they run, and the second beforehand.
#[derive(Clone, Debug)]
pub struct Phases(Vec<u64>);

impl Phases {
    pub fn new(body: &[Instruction], cfg: &Cfg) -> Phases {
        let mut barriers = 0;
        let mut own_bit = |instruction| {
            barriers += u32::from(starts_phase(instruction));
            starts_phase(instruction).then(|| 1u64.rotate_left(barriers))
        };
        let starts: Vec<Option<u64>> = body.iter().map(&mut own_bit).collect();
        Phases(cfg.flow_forward(1, |index, before| starts[index].unwrap_or(before)))
    }

    /// A bit for each phase that the instruction can run in. Past 64 phases, bits are reused.
    pub fn of(&self, instruction: usize) -> u64 {
        self.0[instruction]
    }
}
