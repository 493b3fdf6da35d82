//! The handler for shuffles in which nothing waits and nothing is wrong.

use super::registers::{read, write, write_mask};
use super::simd::{Simd, each};
use super::{Handler, Now, Op, handler};
use crate::code::{Pc, Step, Width};
use crate::exec::Core;
use wavescope_ir::ShuffleMode;

const MODES: [ShuffleMode; 4] =
    [ShuffleMode::Up, ShuffleMode::Down, ShuffleMode::Butterfly, ShuffleMode::Index];

/// The lane whose value `lane` gets, and whether the one that it asked for is in range.
#[inline(always)]
pub(crate) fn shuffle_source(
    mode: ShuffleMode,
    lane: u32,
    operand: u32,
    bounds: u32,
) -> (u32, bool) {
    let (operand, clamp, segment) = (operand & 31, bounds & 31, bounds >> 8 & 31);
    let first = lane & segment;
    let bound = (first | clamp & !segment) as i32;
    let wanted = match mode {
        ShuffleMode::Up => lane as i32 - operand as i32,
        ShuffleMode::Down => (lane + operand) as i32,
        ShuffleMode::Butterfly => (lane ^ operand) as i32,
        ShuffleMode::Index => (first | operand & !segment) as i32,
    };
    let in_range = if mode == ShuffleMode::Up { wanted >= bound } else { wanted <= bound };
    (std::hint::select_unpredictable(in_range, wanted as u32, lane), in_range)
}

struct Shuffle<const MODE: usize>;

impl<const MODE: usize> Handler for Shuffle<MODE> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: `op` checked the widths of all the step's slots.
        unsafe {
            let op = *now.op;
            let in_range = core.kernel.steps[op.pc as usize].outputs.get(1).map(|slot| slot.offset);
            let mut left = 0;
            for (index, wave) in core.gang.members().iter().enumerate() {
                let registers = wave.registers();
                let (members, value) = (read::<u32>(registers, op.a), read::<u32>(registers, op.b));
                let (operand, bounds) =
                    (read::<u32>(registers, op.c), read::<u32>(registers, op.extra));
                let source = |lane: usize| {
                    shuffle_source(MODES[MODE], lane as u32, operand(lane), bounds(lane))
                };
                let sources = each(|lane| source(lane).0);
                let named = each(|lane| members(lane) & (wave.lanes | wave.parked));
                let mut in_order = S::lanes_with(&named, wave.lanes);
                if wave.lanes != u32::MAX {
                    in_order &= S::signs(&each(|lane| wave.lanes >> (sources[lane] % 32) << 31));
                }
                if wave.lanes & !in_order != 0
                    || core.run.has_flags && core.group.waves[wave.wave].clock.has_flags()
                {
                    left |= 1 << index;
                    continue;
                }
                let values = S::permute(&each(value), &sources);
                if let Some(slot) = in_range {
                    write_mask(registers, slot, wave.parked, S::lanes_where(|lane| source(lane).1));
                }
                write::<S, u32>(registers, op.d, wave.parked, |lane| values[lane]);
            }
            now.next(left, core)
        }
    }
}

pub(super) fn op(step: &Step, mode: ShuffleMode) -> Option<Op> {
    let run = match mode {
        ShuffleMode::Up => handler::<Shuffle<0>>(),
        ShuffleMode::Down => handler::<Shuffle<1>>(),
        ShuffleMode::Butterfly => handler::<Shuffle<2>>(),
        ShuffleMode::Index => handler::<Shuffle<3>>(),
    };
    let (value, in_range) = step.outputs.split_first()?;
    let fits = step.inputs.iter().chain([value]).all(|slot| slot.width == Width::Narrow)
        && in_range.iter().all(|slot| slot.width == Width::Pred);
    fits.then(|| Op::new(run, step))
}
