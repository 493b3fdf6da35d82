//! Finds the values that no group changes. A wave's registers serve many groups in turn, so these
//! are computed once, in a prologue.

use super::flat::{Flat, Home};
use super::simplify::is_pure;
use crate::code::Intrinsic;
use wavescope_analysis::{Cfg, Definitions, Liveness};
use wavescope_ir::{Function, Instruction, Op, Operand, Special};

/// Each hoisted value keeps a slot to itself.
const MOST_HOISTED: usize = 1024;

/// What a value depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variance {
    Launch,
    /// Also the lane's place in its group.
    Lane,
    Anything,
}

/// The offset in the launch's arguments that the instruction loads from, if it is a constant.
pub(super) fn argument_read(flat: &Flat, instruction: &Instruction) -> Option<u64> {
    let (Op::Load(access), &[Operand::Variable(id)]) = (&instruction.op, &instruction.inputs[..])
    else {
        return None;
    };
    let home @ Home::Argument { offset } = flat.placements[id.index()].home else { return None };
    let within = u64::try_from(access.offset).ok()?;
    (home.admits(access.space)
        && within + u64::from(access.bytes()) <= flat.module.variable(id).size)
        .then_some(offset + within)
}

fn special_variance(special: Special) -> Variance {
    use Special::*;
    match special {
        GroupSize(_) | GridSize(_) | GridOffset(_) | Dimensions | WavesPerProcessor
        | Processors | LaunchId | DynamicSharedSize | TotalSharedSize | AggregateSharedSize
        | Environment(_) => Variance::Launch,
        ThreadId(_) | LaneId | WaveId | LanesEq | LanesLt | LanesLe | LanesGt | LanesGe => {
            Variance::Lane
        }
        _ => Variance::Anything,
    }
}

pub(super) struct Invariants {
    registers: Vec<Variance>,
    /// The instructions that compute them, in an order that they can run in.
    pub instructions: Vec<usize>,
}

impl Invariants {
    pub fn new(flat: &Flat, function: &Function, cfg: &Cfg, liveness: &Liveness) -> Invariants {
        let definitions = Definitions::new(function);
        let registers = vec![Variance::Anything; function.registers.len()];
        let mut this = Invariants { registers, instructions: Vec::new() };
        for index in
            cfg.reverse_postorder().into_iter().flat_map(|it| cfg.blocks[it].instructions.clone())
        {
            let instruction = &function.body[index];
            let hoistable = is_pure(instruction)
                || matches!(instruction.inputs[..], [Operand::Special(_)])
                || argument_read(flat, instruction).is_some()
                || flat.intrinsics.called_by(instruction) == Some(&Intrinsic::EitherOrigin);
            let variance = instruction.inputs.iter().map(|&input| this.variance(input)).max();
            if let Some(variance @ (Variance::Launch | Variance::Lane)) = variance
                && hoistable
                && flat.names.is_none()
                && this.instructions.len() < MOST_HOISTED
                && instruction
                    .outputs
                    .iter()
                    .all(|&it| liveness.sole_definition(&definitions, it).is_some())
            {
                instruction
                    .outputs
                    .iter()
                    .for_each(|output| this.registers[output.index()] = variance);
                this.instructions.push(index);
            }
        }
        this
    }

    pub fn variance(&self, operand: Operand) -> Variance {
        match operand {
            Operand::Register(register) => self.registers[register.index()],
            Operand::Special(special) => special_variance(special),
            _ => Variance::Launch,
        }
    }
}
