//! Which lanes are meant: a launch's axes, and what branches have told about them.

use super::linear::{AXES, Linear, Terms, gcd, multiple_of};
use smallvec::SmallVec;
use std::ops::RangeInclusive;

/// Further bounds are forgotten.
pub(super) const MOST_BOUNDS: usize = 6;

/// From the first to the second, both included.
pub(super) type Span = (i128, i128);

/// Numbers that tell a launch's lanes apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Axes {
    pub extents: SmallVec<[u64; AXES]>,
    /// A bit for each axis that numbers groups, and not their lanes.
    pub of_groups: u32,
    /// The lane's three coordinates, then its group's.
    pub coordinates: [Terms; 6],
}

impl Axes {
    pub fn new(extents: [u64; 6]) -> Axes {
        let mut axes = Axes::default();
        for (coordinate, extent) in extents.into_iter().enumerate().filter(|it| it.1 > 1) {
            axes.coordinates[coordinate][axes.extents.len()] = 1;
            axes.of_groups |= u32::from(coordinate >= 3) << axes.extents.len();
            axes.extents.push(extent);
        }
        axes
    }

    /// Leaves an axis its remainder by `radix`, and makes another of the quotient.
    pub fn split(&mut self, axis: usize, radix: u64) {
        let new = self.extents.len();
        let whole = std::mem::replace(&mut self.extents[axis], radix);
        self.extents.push(whole.div_ceil(radix));
        self.of_groups |= (self.of_groups >> axis & 1) << new;
        self.coordinates.iter_mut().for_each(|terms| terms[new] = terms[axis] * radix as i64);
    }

    /// Whether the sum gives away the value of each axis that it has.
    pub fn are_told_by(&self, terms: &Terms) -> bool {
        let digits = terms.iter().zip(&self.extents).filter(|it| *it.0 != 0);
        let mut digits: SmallVec<[(i128, i128); AXES]> =
            digits.map(|(term, &extent)| (term.unsigned_abs().into(), extent.into())).collect();
        digits.sort_unstable();
        let carry = |below, (term, extent)| (term > below).then(|| below + term * (extent - 1));
        digits.into_iter().try_fold(0, carry).is_some()
    }
}

/// `terms · coordinates` lies in `span`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bound {
    pub terms: Terms,
    pub span: Span,
}

/// The lanes that keep to some bounds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Region(pub Vec<Bound>);

pub(super) fn scaled((low, high): Span, factor: i128) -> Span {
    let (a, b) = (low.saturating_mul(factor), high.saturating_mul(factor));
    (a.min(b), a.max(b))
}

pub(super) fn sum(a: Span, b: Span) -> Span {
    (a.0.saturating_add(b.0), a.1.saturating_add(b.1))
}

/// The numbers whose product with a positive `factor` lies in the span.
pub(super) fn quotients((low, high): Span, factor: i128) -> RangeInclusive<i128> {
    -(-low).div_euclid(factor)..=high.div_euclid(factor)
}

impl Region {
    pub fn span(&self, axes: &Axes, mut terms: Terms) -> Span {
        let mut span = (0, 0);
        for bound in self.0.iter().rev() {
            if let Some(factor) = multiple_of(&terms, &bound.terms).filter(|it| *it != 0) {
                span = sum(span, scaled(bound.span, factor.into()));
                (0..AXES).filter(|&axis| bound.terms[axis] != 0).for_each(|axis| terms[axis] = 0);
            }
        }
        let rest = terms.iter().zip(&axes.extents).filter(|it| *it.0 != 0);
        rest.fold(span, |span, (&term, &extent)| {
            sum(span, scaled((0, i128::from(extent) - 1), term.into()))
        })
    }

    pub fn span_of(&self, axes: &Axes, value: &Linear) -> Option<Span> {
        let low = i128::from(value.constant);
        Some(sum(self.span(axes, value.terms), (low, low + i128::from(value.spread()?))))
    }

    /// Keeps the lanes within these bounds too. None if there are none.
    pub fn within(mut self, axes: &Axes, bounds: &[Bound]) -> Option<Region> {
        for bound in bounds {
            let common = bound.terms.iter().fold(0, |all, term| gcd(all, term.unsigned_abs()));
            let sign = bound.terms.iter().find(|term| **term != 0).map_or(1, |term| term.signum());
            let Ok(common @ 1..) = i64::try_from(common) else { continue };
            let terms = bound.terms.map(|term| (term / common).saturating_mul(sign));
            let (low, high) =
                quotients(scaled(bound.span, sign.into()), common.into()).into_inner();
            let known = self.span(axes, terms);
            let span = (low.max(known.0), high.min(known.1));
            if span.0 > span.1 {
                return None;
            }
            if span != known {
                self.0.retain(|it| it.terms != terms);
                self.0.extend((self.0.len() < MOST_BOUNDS).then_some(Bound { terms, span }));
            }
        }
        Some(self)
    }

    /// Grows to hold the other's lanes too. With `widens`, a bound that has to move is dropped.
    pub fn add(&mut self, axes: &Axes, other: &Region, widens: bool) {
        self.0.retain_mut(|bound| {
            let (theirs, old) = (other.span(axes, bound.terms), bound.span);
            bound.span = (old.0.min(theirs.0), old.1.max(theirs.1));
            bound.span == old || !widens && bound.span != Region::default().span(axes, bound.terms)
        });
    }
}
