//! Runs an outline for all lanes at once, and notes what each access touches.
//!
//! Paths meet again as a wave's lanes do, the earliest first. A loop is gone through round by round
//! while its end is in sight and the fuel lasts. After that, values that change count as endless.

use super::linear::{AXES, Linear};
use super::outline::{Condition, Formula, Input, Outline, Step};
use super::region::{Axes, Region};
use super::touches::{Touch, Touches};
use super::value::{Calculator, Value};
use smallvec::SmallVec;
use std::cell::Cell;

/// A walk that is past its fuel by this many times its outline's size is given up.
const OVERDRAFT: i64 = 64;
const STEPS_FOR_A_BLOCK: i64 = 4;

/// Lanes that stand at the start of a block.
#[derive(Clone, PartialEq)]
struct Arrival {
    region: Region,
    /// How many barriers they have passed.
    phase: Option<u32>,
    /// As the block's `carried`.
    values: Vec<Value>,
}

impl Arrival {
    fn add(&mut self, axes: &Axes, other: &Arrival, widens: bool) {
        self.region.add(axes, &other.region, widens);
        self.phase = self.phase.filter(|_| self.phase == other.phase);
        self.values
            .iter_mut()
            .zip(&other.values)
            .for_each(|(it, other)| *it = it.or(other, widens));
    }
}

#[derive(Clone, Default)]
struct Place {
    waiting: Option<Arrival>,
    /// For the start of a loop: its last round, and whether lanes have come back since.
    last: Option<Arrival>,
    is_repeated: bool,
    /// Whether something was known about a way out of that round.
    has_end_in_sight: bool,
}

enum Abandoned {
    Split(usize, u64),
    TooLong,
}

struct Walk<'a> {
    outline: &'a Outline,
    givens: &'a [Option<u64>],
    axes: &'a Axes,
    values: Vec<Value>,
    touches: Vec<Touches>,
    wanted_split: Cell<Option<(usize, u64)>>,
}

/// What each address touches.
pub(super) struct Walked {
    pub axes: Axes,
    pub touches: Vec<Touches>,
    /// Whether more fuel could have made it more exact.
    pub is_rough: bool,
}

pub(super) fn walk(
    outline: &Outline,
    addresses: usize,
    (extents, givens): ([u64; 6], &[Option<u64>]),
    mut fuel: i64,
) -> Option<Walked> {
    let mut axes = Axes::new(extents);
    loop {
        let mut walk = Walk {
            outline,
            givens,
            axes: &axes,
            values: vec![Value::Unknown; outline.values],
            touches: vec![Touches::Never; addresses],
            wanted_split: Cell::new(None),
        };
        match walk.run(&mut fuel).map(|is_rough| (walk.touches, is_rough)) {
            Ok((touches, is_rough)) => return Some(Walked { axes, touches, is_rough }),
            Err(Abandoned::Split(axis, radix)) => axes.split(axis, radix),
            Err(Abandoned::TooLong) => return None,
        }
    }
}

impl Walk<'_> {
    /// Tells whether it passed a loop, or left an axis whole that it could have split.
    fn run(&mut self, fuel: &mut i64) -> Result<bool, Abandoned> {
        let blocks = &self.outline.blocks;
        let mut places = vec![Place::default(); blocks.len()];
        let phase = self.outline.counts_barriers.then_some(0);
        places[0].waiting = Some(self.arrival(0, Region::default(), phase));
        let (mut next, mut is_rough) = (0, false);
        while let Some(at) = (next..blocks.len()).find(|&at| places[at].waiting.is_some()) {
            let block = &blocks[at];
            next = at + 1;
            let Some(Arrival { region, mut phase, values }) =
                self.enter(&mut places[at], block.loop_end.is_some(), *fuel)
            else {
                continue;
            };
            block.carried.iter().zip(values).for_each(|(&at, it)| self.values[at as usize] = it);
            for (condition, step) in &block.steps {
                self.step(*condition, step, &region, &mut phase);
            }
            *fuel -= STEPS_FOR_A_BLOCK + block.steps.len() as i64;
            match self.wanted_split.take() {
                _ if *fuel < -OVERDRAFT * self.outline.size as i64 => {
                    return Err(Abandoned::TooLong);
                }
                Some((axis, radix)) if *fuel > 0 && self.axes.extents.len() < AXES => {
                    return Err(Abandoned::Split(axis, radix));
                }
                split => is_rough |= split.is_some() || block.loop_end.is_some(),
            }
            for &(condition, to) in &block.edges {
                if let (Some(start), Some((test, _))) = (block.leaves, condition) {
                    let test = self.read(test);
                    places[start].has_end_in_sight |=
                        test.decided().is_some() || matches!(test, Value::Test(_));
                }
                let Some(region) = self.passing(condition, &region) else { continue };
                let arrival = self.arrival(to, region, phase);
                match &mut places[to].waiting {
                    Some(waiting) => waiting.add(self.axes, &arrival, false),
                    none => *none = Some(arrival),
                }
                places[to].is_repeated |= to <= at;
                next = next.min(to);
            }
        }
        Ok(is_rough)
    }

    /// Takes the lanes that wait. None if an earlier round stands for them.
    fn enter(&self, place: &mut Place, starts_loop: bool, fuel: i64) -> Option<Arrival> {
        let mut arrival = place.waiting.take()?;
        if starts_loop {
            let is_repeated = std::mem::take(&mut place.is_repeated);
            let has_end_in_sight = std::mem::take(&mut place.has_end_in_sight);
            let widens = fuel <= 0 || is_repeated && !has_end_in_sight;
            if let Some(last) = place.last.as_ref().filter(|_| widens) {
                let own = std::mem::replace(&mut arrival, last.clone());
                arrival.add(self.axes, &own, true);
            }
            if place.last.as_ref() == Some(&arrival) {
                return None;
            }
            place.last = Some(arrival.clone());
        }
        Some(arrival)
    }

    fn arrival(&self, block: usize, region: Region, phase: Option<u32>) -> Arrival {
        let carried = self.outline.blocks[block].carried.iter();
        Arrival { region, phase, values: carried.map(|&at| self.read(Input::Value(at))).collect() }
    }

    fn read(&self, input: Input) -> Value {
        let constant = |bits: u64| Linear::constant(bits as i64);
        match input {
            Input::Unknown => Value::Unknown,
            Input::Constant(bits) => Value::Number(constant(bits)),
            Input::Variable(at) => Value::Number(Linear { is_made_up: true, ..constant(at) }),
            Input::Value(value) => self.values[value as usize].clone(),
        }
    }

    /// The region's lanes that may meet the condition, if any do.
    fn passing(&self, condition: Condition, region: &Region) -> Option<Region> {
        let Some((test, when)) = condition else { return Some(region.clone()) };
        let test = self.read(test);
        if test.decided() == Some(!when) {
            return None;
        }
        region.clone().within(self.axes, test.facts(when))
    }

    fn step(
        &mut self,
        condition: Condition,
        step: &Step,
        region: &Region,
        phase: &mut Option<u32>,
    ) {
        match *step {
            Step::Barrier => *phase = phase.map(|passed| passed + 1),
            Step::Define(value, ref formula) => {
                let is_made = match condition {
                    Some((test, when)) => self.read(test).decided().map(|holds| holds == when),
                    None => Some(true),
                };
                let new = self.compute(formula, region);
                let old = &mut self.values[value as usize];
                match is_made {
                    Some(true) => *old = new,
                    Some(false) => {}
                    None => *old = old.or(&new, false),
                }
            }
            Step::Touch { address, base, index, scale, offset } => {
                let Some(region) = self.passing(condition, region) else { return };
                let sum = || {
                    let index = self.read(index).number()?.times(scale.into())?;
                    self.read(base).number()?.plus(&index)?.plus(&Linear::constant(offset))
                };
                let touch = sum().map(|address| Touch { address, region, phase: *phase });
                self.touches[address].add(self.axes, touch);
            }
        }
    }

    fn compute(&self, formula: &Formula, region: &Region) -> Value {
        let number = |input: &Input| self.read(*input).number();
        match formula {
            Formula::Arith(arith, inputs) => {
                let inputs: SmallVec<[Value; 3]> = inputs.iter().map(|&it| self.read(it)).collect();
                let Walk { axes, wanted_split, .. } = self;
                Calculator { axes, region, wanted_split }.compute(arith, &inputs)
            }
            Formula::Pair(low) => number(low).map(|it| Linear { is_loose: true, ..it }).into(),
            Formula::Converted(it) => number(it).map(|it| Linear { is_made_up: true, ..it }).into(),
            &Formula::Coordinate(index) => {
                Value::Number(Linear { terms: self.axes.coordinates[index], ..Linear::default() })
            }
            &Formula::Given(index) => {
                self.givens[index].map(|it| Linear::constant(it as i64)).into()
            }
            Formula::Unknown => Value::Unknown,
        }
    }
}
