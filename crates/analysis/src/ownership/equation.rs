//! Looks for whole numbers, each within bounds, whose weighted sum lies in a span.

use super::linear::gcd;
use super::region::{Span, quotients, scaled, sum};
use smallvec::SmallVec;

/// A search that tries more values than this assumes that there is a solution.
const MOST_TRIES: u32 = 256;
/// Larger numbers are assumed to have one too, so that nothing overflows.
const LARGEST: i128 = 1 << 62;

#[derive(Clone, Copy)]
struct Unknown {
    /// Above zero.
    factor: i128,
    span: Span,
    /// It is the difference between two lanes' coordinates.
    is_difference: bool,
}

/// A solution counts only if it is one for two different lanes.
pub(super) struct Equation {
    unknowns: SmallVec<[Unknown; 12]>,
    target: Span,
    /// Whether they can differ though all the differences are zero.
    pub lanes_may_differ: bool,
    is_too_large: bool,
}

impl Equation {
    pub fn new(target: Span) -> Equation {
        Equation { unknowns: SmallVec::new(), target, lanes_may_differ: false, is_too_large: false }
    }

    fn push(&mut self, factor: i128, span: Span, is_difference: bool) {
        let (low, high) = scaled(span, factor);
        self.is_too_large |= low < -LARGEST || LARGEST < high;
        let (factor, span) = (factor.abs(), scaled(span, factor.signum()));
        let is_alike =
            |it: &&mut Unknown| it.factor == factor && !it.is_difference && !is_difference;
        match self.unknowns.iter_mut().find(is_alike) {
            _ if low == high => self.target = sum(self.target, scaled((low, high), -1)),
            Some(alike) => alike.span = sum(alike.span, span),
            None => self.unknowns.push(Unknown { factor, span, is_difference }),
        }
    }

    pub fn add(&mut self, factor: i128, span: Span) {
        self.push(factor, span, false);
    }

    pub fn add_difference(&mut self, factor: i128, span: Span) {
        self.lanes_may_differ |= span != (0, 0) && (factor == 0 || span.0 == span.1);
        self.push(factor, span, true);
    }

    /// Adds any multiple of `period`. It comes last.
    pub fn add_period(&mut self, period: u64) {
        let reach =
            self.unknowns.iter().map(|it| scaled(it.span, -it.factor)).fold(self.target, sum);
        if !self.is_too_large {
            let (low, high) = quotients(reach, period.into()).into_inner();
            // An empty span leaves the equation as it was, without a solution.
            self.add(period.into(), if low <= high { (low, high) } else { (0, 0) });
        }
    }

    pub fn may_have_solution(mut self) -> bool {
        self.unknowns.sort_unstable_by_key(|it| -it.factor);
        self.is_too_large || search(&self.unknowns, self.target, self.lanes_may_differ, &mut 0)
    }
}

/// The largest factor comes first, since the others leave it the fewest values.
fn search(unknowns: &[Unknown], target: Span, lanes_differ: bool, tries: &mut u32) -> bool {
    let Some((first, rest)) = unknowns.split_first() else {
        return lanes_differ && target.0 <= 0 && 0 <= target.1;
    };
    let common = unknowns.iter().fold(0, |all, it| gcd(all, it.factor as u64));
    let may_differ = lanes_differ || unknowns.iter().any(|it| it.is_difference);
    if !may_differ || quotients(target, common.into()).is_empty() {
        return false;
    }
    let reach = rest.iter().map(|it| scaled(it.span, -it.factor)).fold(target, sum);
    let (low, high) = quotients(reach, first.factor).into_inner();
    (low.max(first.span.0)..=high.min(first.span.1)).any(|value| {
        *tries += 1;
        let left = sum(target, scaled((value, value), -first.factor));
        *tries > MOST_TRIES
            || search(rest, left, lanes_differ || first.is_difference && value != 0, tries)
    })
}
