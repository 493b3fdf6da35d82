//! Waves of machine code, whose lanes move together.
//!
//! One of 64 lanes is two neighbouring waves of the engine, its *halves*. They always have their turn
//! together, and the earliest lanes of either run first, so they keep the order of a single wave.
//! Lanes that poll memory hold up the rest of their wave, as they do on the hardware.

use super::gang::Gang;
use super::stall::Activity;
use super::taint::{Cause, Derived};
use super::wave::Strand;
use super::{Core, SUSPENDED, Wave};
use crate::code::{Kernel, LANES, Pc, Slot, Step, Width, lanes_of};
use crate::lanes::Member;
use crate::race::Handover;
use smallvec::SmallVec;
use std::ops::Range;
use wavescope_ir::{DotProducts, Held, Type, WholeOp};

const MOST_LANES: usize = 2 * LANES;

type Values = [u64; MOST_LANES];
/// The undefined bits of a lane's value, if it has any.
type Taints = [Option<(u64, Cause)>; MOST_LANES];

/// The lanes of one of the code's waves that are at a step.
struct Present {
    halves: Range<usize>,
    lanes: [u32; 2],
}

impl Present {
    fn each(&self) -> impl Iterator<Item = (usize, u32)> {
        self.halves.clone().zip(self.lanes)
    }
}

impl Kernel {
    #[inline]
    pub(crate) fn is_stepped_in_lockstep(&self) -> bool {
        self.lockstep.is_some() && self.source_map.is_some()
    }

    /// How many of the engine's waves make one of the code's.
    #[inline]
    pub(crate) fn halves(&self) -> usize {
        self.lockstep.map_or(1, |lanes| (lanes as usize).div_ceil(LANES))
    }
}

impl Core<'_> {
    /// The waves that make one with this one.
    #[inline]
    pub(crate) fn halves_of(&self, wave: usize) -> Range<usize> {
        let first = wave & !(self.kernel.halves() - 1);
        first..self.group.waves.len().min(first + self.kernel.halves())
    }

    /// Runs the step for each wave of the code that has lanes in the gang.
    pub(super) fn exchange_at_once(&mut self, step: &Step, op: &WholeOp) {
        let mut index = 0;
        while let Some(&first) = self.gang.members().get(index) {
            let (halves, mut present) = (self.halves_of(first.wave), [0; 2]);
            for member in
                self.gang.members()[index..].iter().take_while(|it| halves.contains(&it.wave))
            {
                present[member.wave - halves.start] = member.lanes;
                index += 1;
            }
            self.exchange_whole(step, op, &Present { halves, lanes: present });
        }
    }

    /// The same for a half that runs by itself. In a debugger, the other may have yet to come.
    pub(super) fn exchange_alone(&mut self, pc: Pc, step: &Step, op: &WholeOp) -> Pc {
        self.wave.gathered = Strand { pc, lanes: self.wave.gathered.lanes | self.wave.lanes };
        if !self.kernel.is_stepped_in_lockstep() {
            self.schedule.activity = self.schedule.activity.max(Activity::Spinning);
        }
        let (halves, mut lanes) = (self.halves_of(self.wave.index), [0; 2]);
        let is_here = |half| {
            let wave = self.wave_at(half);
            wave.live == 0 || (wave.gathered.pc, wave.gathered.lanes) == (pc, wave.live)
        };
        if self.kernel.source_map.is_some() && !halves.clone().all(is_here) {
            return SUSPENDED;
        }
        for (half, lanes) in halves.clone().zip(&mut lanes) {
            self.with_wave(half, |core| {
                let ready = core.wave.ready.pop_if(|it| it.pc == pc).map_or(0, |it| it.lanes);
                *lanes = std::mem::take(&mut core.wave.gathered.lanes) | ready;
                if *lanes != 0 {
                    core.wave.park(pc + 1, *lanes);
                }
            });
        }
        self.exchange_whole(step, op, &Present { halves, lanes });
        SUSPENDED
    }

    /// Takes the gang's one half through a step, and then the other, which a jump back would leave behind.
    pub(super) fn step_halves_carefully(&mut self, pc: Pc) -> Pc {
        let first = self.gang.members()[0].wave;
        let next = self.with_wave(first, |core| core.careful_step(pc));
        let other = self.group.waves.get(first ^ 1).and_then(|wave| wave.ready.last());
        if other.is_none_or(|strand| strand.pc != pc) {
            return next;
        } else if next != SUSPENDED {
            self.disband(next);
        }
        self.with_wave(first ^ 1, |core| {
            core.wave.lanes = core.wave.ready.pop().map_or(0, |strand| strand.lanes);
            core.gang = Gang::of(Member::of(&core.wave));
            core.careful_step(pc)
        })
    }

    /// What one lane of the running wave has released or acquired, all have.
    pub(crate) fn share_knowledge(&mut self) {
        let mut all = Handover::default();
        for half in self.halves_of(self.wave.index) {
            let lanes = self.run.lanes_of_wave(half);
            self.with_wave(half, |core| {
                all.join(&core.wave.clock.hand_over(&mut core.group.clock, lanes))
            });
        }
        for half in self.halves_of(self.wave.index) {
            self.with_wave(half, |core| core.wave.clock.take_over(core.wave.live, &all));
        }
    }

    fn values(&self, slot: Slot, present: &Present) -> Values {
        let mut values = [0; MOST_LANES];
        for ((half, lanes), values) in present.each().zip(values.as_chunks_mut::<LANES>().0) {
            *values = self.wave_at(half).registers.get_all(slot);
            lanes_of(!lanes).for_each(|lane| values[lane] = 0);
        }
        values
    }

    fn taints(&self, slot: Slot, present: &Present) -> Taints {
        let mut taints = [None; MOST_LANES];
        for ((half, lanes), taints) in present.each().zip(taints.chunks_mut(LANES)) {
            let wave = self.wave_at(half);
            lanes_of(wave.tainted(slot) & lanes)
                .for_each(|lane| taints[lane] = Some(wave.taint_of(slot, lane)));
        }
        taints
    }

    /// Ballots, and gathers of words, with no undefined value about. Tells whether it was one.
    fn exchange_plainly(&mut self, step: &Step, op: &WholeOp, present: &Present) -> bool {
        let (mut bits, mut table) = (0, [0; MOST_LANES]);
        for ((half, lanes), first) in present.each().zip([0, LANES]) {
            let Wave { registers, taints, .. } = self.wave_at(half);
            match op {
                _ if !taints.is_empty() || step.outputs.len() != 1 => return false,
                WholeOp::Ballot if step.inputs[0].width == Width::Pred => {
                    bits |= u64::from(registers.mask(step.inputs[0]) & lanes) << first
                }
                WholeOp::Gather
                    if step
                        .inputs
                        .iter()
                        .chain(&step.outputs)
                        .all(|it| it.width == Width::Narrow) =>
                {
                    table[first..][..LANES].copy_from_slice(&registers.words(step.inputs[1]));
                    lanes_of(!lanes).for_each(|lane| table[first + lane] = 0);
                }
                _ => return false,
            }
        }
        let last = self.kernel.halves() * LANES - 1;
        for (half, lanes) in present.each() {
            self.with_wave(half, |core| {
                let (wave, mut values) = (&mut *core.wave, [bits; LANES]);
                wave.clock.share_flags(lanes);
                if *op == WholeOp::Gather {
                    for (value, from) in values.iter_mut().zip(wave.registers.words(step.inputs[0]))
                    {
                        *value = table[from as usize & last & (MOST_LANES - 1)].into();
                    }
                }
                wave.registers.set_all(step.outputs[0], wave.live & !lanes, values);
            });
        }
        true
    }

    fn exchange_whole(&mut self, step: &Step, op: &WholeOp, present: &Present) {
        if self.exchange_plainly(step, op, present) {
            return;
        }
        let width = self.kernel.halves() * LANES;
        let inputs: SmallVec<[Values; 2]> =
            step.inputs.iter().map(|&slot| self.values(slot, present)).collect();
        let live = u64::from(present.lanes[1]) << LANES | u64::from(present.lanes[0]);
        // For each lane, the one whose last input it gets.
        let sources: [Option<u8>; MOST_LANES] = match op {
            WholeOp::Gather => inputs[0].map(|lane| Some((lane as usize & (width - 1)) as u8)),
            WholeOp::Scatter => {
                let mut sources = [None; MOST_LANES];
                for (&target, lane) in inputs[0].iter().zip(0..).filter(|it| live >> it.1 & 1 == 1)
                {
                    if let Some(source) = sources[..width].get_mut(target as usize) {
                        *source = Some(lane);
                    }
                }
                sources
            }
            _ => [None; MOST_LANES],
        };
        let outputs: SmallVec<[Values; 1]> = match op {
            WholeOp::Ballot => [[ballot(inputs[0].map(|it| it & 1 == 1)); MOST_LANES]].into(),
            WholeOp::Multiply(products) => multiply(products, &inputs, width),
            _ => [sources.map(|it| it.map_or(0, |lane| inputs[1][usize::from(lane)]))].into(),
        };
        let is_tainted = |half| step.inputs.iter().any(|&it| self.wave_at(half).tainted(it) != 0);
        let mut undefined = Vec::new();
        if present.halves.clone().any(is_tainted) {
            let taints: Vec<_> = step.inputs.iter().map(|&it| self.taints(it, present)).collect();
            undefined = undefined_outputs(op, &taints, &sources, width);
        }
        for ((half, lanes), first) in present.each().zip([0, LANES]) {
            self.with_wave(half, |core| {
                let wave = &mut *core.wave;
                wave.clock.share_flags(lanes);
                for (&slot, values) in step.outputs.iter().zip(&outputs) {
                    wave.registers.set_all(
                        slot,
                        wave.live & !lanes,
                        std::array::from_fn(|lane| values[first + lane]),
                    );
                }
                if !wave.taints.is_empty() {
                    step.outputs.iter().chain(&step.spent).for_each(|&it| wave.untaint(it, lanes));
                }
                for (&slot, taints) in step.outputs.iter().zip(&undefined) {
                    for lane in lanes_of(lanes).filter(|_| !step.spent.contains(&slot)) {
                        if let Some((bits, cause)) = taints[first + lane] {
                            wave.taint(slot, lane, bits, cause);
                        }
                    }
                }
            });
        }
    }
}

fn ballot(holds: [bool; MOST_LANES]) -> u64 {
    holds.iter().zip(0..).fold(0, |bits, (&holds, lane)| bits | u64::from(holds) << lane)
}

fn undefined_outputs(
    op: &WholeOp,
    inputs: &[Taints],
    sources: &[Option<u8>; MOST_LANES],
    width: usize,
) -> Vec<Taints> {
    let computed =
        |bits, (_, cause): (u64, Cause)| (bits, Cause { derived: Derived::Computed, ..cause });
    match op {
        WholeOp::Ballot => {
            let bits = ballot(inputs[0].map(|it| it.is_some()));
            vec![[inputs[0].iter().flatten().next().map(|&it| computed(bits, it)); MOST_LANES]]
        }
        WholeOp::Gather | WholeOp::Scatter => vec![std::array::from_fn(|lane| {
            let by_address = inputs[0][lane].filter(|_| *op == WholeOp::Gather);
            let moved = sources[lane].and_then(|source| inputs[1][usize::from(source)]);
            by_address.map(|it| computed(u64::MAX, it)).or(moved)
        })],
        // A factor that is zero may hide the other, so only addends and whole lines count.
        WholeOp::Multiply(products) => {
            let taint = |it: &Held| inputs[usize::from(it.input)][usize::from(it.lane)];
            let whole = |line: &[Held]| {
                taint(&line[0]).filter(|_| line.iter().all(|it| taint(it).is_some()))
            };
            let lines: Vec<_> = products.lines.chunks(products.depth).map(whole).collect();
            let addends = &inputs[inputs.len() - products.pairs.len() / width..];
            let output = |(pairs, addend): (&[[u16; 2]], &Taints)| {
                std::array::from_fn(|lane| {
                    let [a, b] = pairs.get(lane)?.map(|line| lines[usize::from(line)]);
                    Some(computed(u64::MAX, addend[lane].or(a).or(b)?))
                })
            };
            products.pairs.chunks(width).zip(addends).map(output).collect()
        }
    }
}

fn multiply(products: &DotProducts, inputs: &[Values], width: usize) -> SmallVec<[Values; 1]> {
    fn sums<T: Copy>(
        (products, inputs, width): (&DotProducts, &[Values], usize),
        (decode, encode): (impl Fn(u64) -> T, impl Fn(T) -> u64),
        step: impl Fn(T, T, T) -> T,
    ) -> SmallVec<[Values; 1]> {
        let value = |it: &Held| decode(inputs[usize::from(it.input)][usize::from(it.lane)]);
        let elements: Vec<T> = products.lines.iter().map(value).collect();
        let addends = &inputs[inputs.len() - products.pairs.len() / width..];
        let output = |(pairs, &addend): (&[[u16; 2]], &Values)| {
            let mut sums = addend;
            for (sum, pair) in sums.iter_mut().zip(pairs) {
                let [a, b] =
                    pair.map(|it| &elements[usize::from(it) * products.depth..][..products.depth]);
                *sum = encode(a.iter().zip(b).fold(decode(*sum), |sum, (&a, &b)| step(sum, a, b)));
            }
            sums
        };
        products.pairs.chunks(width).zip(addends).map(output).collect()
    }
    let operands = (products, inputs, width);
    match products.ty {
        Type::F64 => sums(operands, (f64::from_bits, f64::to_bits), |sum, a, b| a.mul_add(b, sum)),
        // Products of singles are exact as doubles, so each sum is rounded once.
        Type::F32 => sums(
            operands,
            (
                |bits| f64::from(f32::from_bits(bits as u32)),
                |sum: f64| (sum as f32).to_bits().into(),
            ),
            |sum, a, b| sum + a * b,
        ),
        _ => sums(operands, (|bits| bits as u32, u64::from), |sum, a, b| {
            sum.wrapping_add(a.wrapping_mul(b))
        }),
    }
}
