//! The bytes that an access touches, and whether two lanes can meet at one.

use super::Among;
use super::equation::Equation;
use super::linear::{AXES, ENDLESS, Linear, Terms, gcd, multiple_of};
use super::region::{Axes, Bound, Region};

/// Beyond this many, only the sum of an access's touches is kept.
const MOST_PARTS: usize = 64;
/// Indices wrap here, so addresses are compared modulo this.
const WRAP: u64 = 1 << 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Touch {
    pub address: Linear,
    pub region: Region,
    /// How many barriers its lanes have passed.
    pub phase: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Touches {
    Never,
    /// The parts are empty if there were too many. The whole is None if they have no form in common.
    Known {
        whole: Option<Box<Touch>>,
        parts: Vec<Touch>,
    },
    Anywhere,
}

impl Touch {
    fn add(&mut self, axes: &Axes, other: &Touch) -> Option<()> {
        self.address = self.address.or(&other.address, false)?;
        self.region.add(axes, &other.region, false);
        self.phase = self.phase.filter(|_| self.phase == other.phase);
        Some(())
    }
}

impl Touches {
    /// None is a touch whose address is not known.
    pub fn add(&mut self, axes: &Axes, touch: Option<Touch>) {
        match (&mut *self, touch) {
            (Touches::Anywhere, _) | (_, None) => *self = Touches::Anywhere,
            (Touches::Never, Some(touch)) => {
                *self = Touches::Known { whole: Some(touch.clone().into()), parts: vec![touch] }
            }
            (Touches::Known { whole, parts }, Some(touch)) => {
                whole.take_if(|whole| whole.add(axes, &touch).is_none());
                let is_alike =
                    |it: &&mut Touch| it.phase == touch.phase && it.region == touch.region;
                let alike = parts.iter_mut().rev().find(is_alike);
                if alike.and_then(|it| it.add(axes, &touch)).is_none() {
                    match parts.len() {
                        1..MOST_PARTS => parts.push(touch),
                        _ => parts.clear(),
                    }
                }
            }
        }
    }

    /// The sum, if there is one, and the most exact pieces that there are.
    fn views(&self) -> Option<(Option<&Touch>, &[Touch])> {
        let Touches::Known { whole, parts } = self else { return None };
        match parts.is_empty() {
            true => whole.as_deref().map(|whole| (Some(whole), std::slice::from_ref(whole))),
            false => Some((whole.as_deref(), parts)),
        }
    }
}

/// Two accesses, each with its size. Each pair of their touches takes one from the budget.
pub(super) fn are_apart(
    axes: &Axes,
    [(a, a_bytes), (b, b_bytes)]: [(&Touches, u32); 2],
    among: Among,
    budget: &mut i64,
) -> bool {
    let mut apart = |a: &Touch, b: &Touch| {
        if among == Among::Phase && a.phase.zip(b.phase).is_some_and(|(a, b)| a != b) {
            return true;
        }
        *budget -= 1;
        let along = |bounds: &[Bound]| {
            let directions = directions(axes, [a, b], bounds);
            !meeting(axes, [(a, a_bytes), (b, b_bytes)], &directions, among).may_have_solution()
        };
        // A bounded sum has an end, but its axes may leave gaps in it.
        let bounds = [&a.region.0[..], &b.region.0].concat();
        *budget >= 0 && (along(&bounds) || !bounds.is_empty() && along(&[]))
    };
    let Some(((a_whole, a_parts), (b_whole, b_parts))) = a.views().zip(b.views()) else {
        return matches!(a, Touches::Never) || matches!(b, Touches::Never);
    };
    a_parts.len() * b_parts.len() > 1 && a_whole.zip(b_whole).is_some_and(|(a, b)| apart(a, b))
        || a_parts.iter().all(|a| b_parts.iter().all(|b| apart(a, b)))
}

/// The sums that the two addresses are multiples of. Each axis is in one of them. A branch has
/// often bounded such a sum, as with a thread's number in the whole grid.
fn directions(axes: &Axes, [a, b]: [&Touch; 2], bounds: &[Bound]) -> Vec<Terms> {
    let units = (0..axes.extents.len()).map(|axis| std::array::from_fn(|it| (it == axis).into()));
    let is_sum = |terms: &Terms| terms.iter().filter(|term| **term != 0).count() > 1;
    let bounded = bounds.iter().map(|bound| bound.terms).filter(is_sum);
    let mut directions: Vec<Terms> = Vec::with_capacity(AXES);
    for terms in bounded.filter(|terms| axes.are_told_by(terms)).chain(units) {
        let overlaps = |other: &Terms| terms.iter().zip(other).any(|(&a, &b)| a != 0 && b != 0);
        let factors = [a, b].map(|it| multiple_of(&it.address.terms, &terms));
        let is_fixed =
            |it: &Touch| matches!(it.region.span(axes, terms), (low, high) if low == high);
        let is_of_use = !is_sum(&terms) || factors != [Some(0); 2] || is_fixed(a) && is_fixed(b);
        if is_of_use && !factors.contains(&None) && !directions.iter().any(overlaps) {
            directions.push(terms);
        }
    }
    directions
}

/// The equation that says that two different lanes' accesses overlap.
fn meeting(
    axes: &Axes,
    [(a, a_bytes), (b, b_bytes)]: [(&Touch, u32); 2],
    directions: &[Terms],
    among: Among,
) -> Equation {
    let mut equation = Equation::new((1 - i128::from(a_bytes), i128::from(b_bytes) - 1));
    let mut period = WRAP;
    for (Linear { constant, step, count, .. }, sign) in [(a.address, 1), (b.address, -1)] {
        equation.add(sign, (constant.into(), constant.into()));
        match count {
            ENDLESS => period = gcd(period, step),
            _ => equation.add(sign * i128::from(step), (0, count.into())),
        }
    }
    for &terms in directions {
        let factor = |it: &Touch| i128::from(multiple_of(&it.address.terms, &terms).unwrap_or(0));
        let [(mut a_factor, a_span), (mut b_factor, b_span)] =
            [a, b].map(|it| (factor(it), it.region.span(axes, terms)));
        // Where a lane has one value to take, any factor will do.
        if a_span.0 == a_span.1 {
            equation.add(a_factor - b_factor, a_span);
            a_factor = b_factor;
        } else if b_span.0 == b_span.1 {
            equation.add(a_factor - b_factor, b_span);
            b_factor = a_factor;
        }
        let is_shared = among != Among::Launch
            && (0..AXES).all(|axis| terms[axis] == 0 || axes.of_groups >> axis & 1 == 1);
        match (a_factor == b_factor, is_shared) {
            (true, true) => {}
            (true, false) => {
                equation.add_difference(a_factor, (a_span.0 - b_span.1, a_span.1 - b_span.0))
            }
            (false, _) => {
                equation.add(a_factor, a_span);
                equation.add(-b_factor, b_span);
                equation.lanes_may_differ |= !is_shared;
            }
        }
    }
    equation.add_period(period);
    equation
}
