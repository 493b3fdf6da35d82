//! Numbers that are linear in a lane's coordinates.

/// Coordinates that only ever are zero take none, and the rest may be split into digits.
pub(super) const AXES: usize = 12;

/// A factor for each axis.
pub(super) type Terms = [i64; AXES];

/// The [`Linear::count`] of a value that may be any number of steps away, in either direction.
pub(super) const ENDLESS: u64 = u64::MAX;

/// `terms · coordinates + constant`, plus up to `count` times `step`. It is right only modulo its
/// register's width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Linear {
    pub terms: Terms,
    pub constant: i64,
    pub step: u64,
    pub count: u64,
    /// Only its low 32 bits are right.
    pub is_loose: bool,
    /// It comes from a variable's address, which is not the real one. It may only be added to.
    pub is_made_up: bool,
}

pub(super) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The factor by which `terms` repeat `part`, on the axes that `part` has.
pub(super) fn multiple_of(terms: &Terms, part: &Terms) -> Option<i64> {
    let mut pairs = terms.iter().zip(part).filter(|(_, part)| **part != 0).peekable();
    let factor = pairs.peek().and_then(|(term, part)| term.checked_div(**part))?;
    pairs.all(|(&term, part)| part.checked_mul(factor) == Some(term)).then_some(factor)
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { constant, ..Linear::default() }
    }

    /// Any number from `low` to `high`.
    pub fn between(low: i64, high: i64) -> Linear {
        let count = high.abs_diff(low);
        Linear { constant: low, step: count.min(1), count, ..Linear::default() }
    }

    pub fn is_constant(&self) -> bool {
        self.step == 0 && self.terms == [0; AXES]
    }

    pub fn known(&self) -> Option<i64> {
        (self.is_constant() && !self.is_loose).then_some(self.constant)
    }

    /// How far the steps reach. None if they are endless.
    pub fn spread(&self) -> Option<i64> {
        i64::try_from(self.count).ok()?.checked_mul(self.step.try_into().ok()?)
    }

    pub fn with_doubts_of(mut self, other: &Linear) -> Linear {
        self.is_loose |= other.is_loose;
        self.is_made_up |= other.is_made_up;
        self
    }

    fn with_steps(self, step: u64, spread: Option<i64>) -> Linear {
        let count = match step {
            0 => 0,
            _ => spread.map_or(ENDLESS, |spread| spread as u64 / step),
        };
        Linear { step, count, ..self }
    }

    pub fn plus(mut self, other: &Linear) -> Option<Linear> {
        for (term, other) in self.terms.iter_mut().zip(other.terms) {
            *term = term.checked_add(other)?;
        }
        self.constant = self.constant.checked_add(other.constant)?;
        if other.step != 0 {
            let spread = self.spread().zip(other.spread()).and_then(|(a, b)| a.checked_add(b));
            self = self.with_steps(gcd(self.step, other.step), spread);
        }
        Some(self.with_doubts_of(other))
    }

    pub fn minus(self, other: &Linear) -> Option<Linear> {
        self.plus(&other.times(-1)?)
    }

    pub fn times(mut self, factor: i64) -> Option<Linear> {
        for term in &mut self.terms {
            *term = term.checked_mul(factor)?;
        }
        if factor < 0 && self.count != ENDLESS {
            self.constant = self.constant.checked_add(self.spread()?)?;
        }
        self.constant = self.constant.checked_mul(factor)?;
        self.step = self.step.checked_mul(factor.unsigned_abs())?;
        self.count = if factor == 0 { 0 } else { self.count };
        Some(self)
    }

    /// A form that both have. With `widens`, it changes only a few more times however often this repeats.
    pub fn or(&self, other: &Linear, widens: bool) -> Option<Linear> {
        if self.terms != other.terms {
            return None;
        }
        let step = gcd(gcd(self.step, other.step), self.constant.abs_diff(other.constant));
        let low = self.constant.min(other.constant);
        let reach = |it: &Linear| it.constant.checked_add(it.spread()?)?.checked_sub(low);
        let spread = reach(self).zip(reach(other)).map(|(a, b)| a.max(b));
        let grows = spread != self.spread();
        let joined = match spread.filter(|_| !(widens && grows)) {
            Some(_) => Linear { constant: low, ..*self }.with_steps(step, spread),
            None => self.with_steps(step, None),
        };
        Some(joined.with_doubts_of(other))
    }
}
