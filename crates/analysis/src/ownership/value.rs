//! What arithmetic makes of linear numbers, and of comparisons between them.

use super::linear::{AXES, Linear};
use super::region::{Axes, Bound, MOST_BOUNDS, Region, Span};
use std::cell::Cell;
use std::rc::Rc;
use wavescope_ir::{Arith, ArithOp, Comparison, Type};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    /// A predicate that is the same for all lanes is one too.
    Number(Linear),
    /// A predicate: what holds of the lanes where it is false, and of those where it is true.
    Test(Rc<[Vec<Bound>; 2]>),
}

impl From<Option<Linear>> for Value {
    fn from(number: Option<Linear>) -> Value {
        number.map_or(Value::Unknown, Value::Number)
    }
}

impl Value {
    pub fn number(&self) -> Option<Linear> {
        if let Value::Number(number) = self { Some(*number) } else { None }
    }

    fn truth(holds: bool) -> Value {
        Value::Number(Linear::constant(holds.into()))
    }

    pub fn decided(&self) -> Option<bool> {
        Some(self.number()?.known()? & 1 == 1)
    }

    pub fn facts(&self, when: bool) -> &[Bound] {
        if let Value::Test(facts) = self { &facts[usize::from(when)] } else { &[] }
    }

    pub fn or(&self, other: &Value, widens: bool) -> Value {
        match (self, other) {
            _ if self == other => self.clone(),
            (Value::Number(a), Value::Number(b)) => a.or(b, widens).into(),
            _ => Value::Unknown,
        }
    }

    fn negated(&self) -> Value {
        match (self.decided(), self) {
            (Some(holds), _) => Value::truth(!holds),
            (_, Value::Test(it)) => Value::Test(Rc::new([it[1].clone(), it[0].clone()])),
            _ => Value::Unknown,
        }
    }

    fn both(&self, other: &Value) -> Value {
        match (self.decided(), other.decided()) {
            (Some(false), _) | (_, Some(true)) => self.clone(),
            (_, Some(false)) | (Some(true), _) => other.clone(),
            _ => {
                let facts = self.facts(true).iter().chain(other.facts(true));
                match Vec::from_iter(facts.take(2 * MOST_BOUNDS).copied()) {
                    facts if facts.is_empty() => Value::Unknown,
                    facts => Value::Test(Rc::new([Vec::new(), facts])),
                }
            }
        }
    }
}

/// As an operand of this type. Sums wrap at its width, so any extension would do for a constant,
/// and steps back are usually small.
fn read_as(mut number: Linear, ty: Type) -> Linear {
    number.is_loose &= ty.bytes() == 8;
    if number.is_constant() {
        let unused = 64 - 8 * ty.bytes().min(8);
        number.constant = number.constant << unused >> unused;
    }
    number
}

/// Whether the result moves by as much as this input does.
fn is_addend(arith: &Arith, input: usize) -> bool {
    use ArithOp::*;
    arith.ty.bytes() >= 4
        && matches!(
            (arith.op, input),
            (Add, _) | (Sub | Convert { .. }, 0) | (MulAdd | MulAddWide, 2)
        )
}

/// Computes for the lanes of one region.
pub(super) struct Calculator<'a> {
    pub axes: &'a Axes,
    pub region: &'a Region,
    /// An axis and a radix to split it by, after which a division would have been linear.
    pub wanted_split: &'a Cell<Option<(usize, u64)>>,
}

impl Calculator<'_> {
    /// The values of a number that does not wrap as a signed one of this width.
    fn exact(&self, number: &Linear, ty: Type) -> Option<Span> {
        let limit = 1 << (8 * ty.bytes() - 1);
        let fits = |&(low, high): &Span| -limit <= low && high < limit && !number.is_loose;
        self.region.span_of(self.axes, number).filter(fits)
    }

    fn is_natural(&self, number: &Linear, ty: Type) -> bool {
        self.exact(number, ty).is_some_and(|(low, _)| low >= 0)
    }

    /// From 32 bits to 64.
    fn extended(&self, number: Linear, from: Type) -> Linear {
        let is_exact = self.exact(&number, from).is_some_and(|it| it.0 >= 0 || from.is_signed());
        Linear { is_loose: !is_exact, ..number }
    }

    /// The quotient, rounded down, and the remainder, if both are linear.
    fn divided(&self, number: &Linear, divisor: i64) -> Option<(Linear, Linear)> {
        let (mut quotient, mut rest) = (*number, *number);
        for axis in 0..AXES {
            let term = number.terms[axis];
            (quotient.terms[axis], rest.terms[axis]) =
                if term % divisor == 0 { (term / divisor, 0) } else { (0, term) };
        }
        if number.step.is_multiple_of(divisor as u64) {
            (quotient.step, rest.step, rest.count) = (number.step / divisor as u64, 0, 0);
        } else {
            (quotient.step, quotient.count) = (0, 0);
        }
        let (low, high) = self.region.span_of(self.axes, &rest)?;
        quotient.constant = low.div_euclid(divisor.into()).try_into().ok()?;
        rest.constant = rest.constant.checked_sub(quotient.constant.checked_mul(divisor)?)?;
        if high.div_euclid(divisor.into()) == quotient.constant.into() {
            return Some((quotient, rest));
        }
        let straddles = |(axis, &extent): (usize, &u64)| {
            let term = rest.terms[axis].unsigned_abs();
            let radix = (divisor as u64).checked_div(term).filter(|it| it * term == divisor as u64);
            radix.filter(|&radix| radix < extent).map(|radix| (axis, radix))
        };
        let split = self.axes.extents.iter().enumerate().find_map(straddles);
        self.wanted_split.set(self.wanted_split.get().or(split));
        None
    }

    fn low_bits(&self, number: Option<&Linear>, count: u32) -> Linear {
        let number = number.filter(|it| !it.is_loose || count <= 32);
        match number.and_then(|it| self.divided(it, 1 << count)) {
            Some((_, rest)) => Linear { is_loose: false, ..rest },
            None => Linear::between(0, (1 << count) - 1),
        }
    }

    /// The bits from `start` up to `end`, left in their places.
    fn field(&self, number: Option<&Linear>, start: u32, end: u32) -> Option<Linear> {
        let kept = match end {
            64.. if start < 62 => *number?,
            ..62 => self.low_bits(number, end),
            _ => return None,
        };
        let field = kept.minus(&self.low_bits(number, start))?;
        match field.terms == [0; AXES] && field.step != 0 && end < 62 {
            true => Linear::between(0, (1 << (end - start)) - 1).times(1 << start),
            false => Some(field),
        }
    }

    fn masked(&self, number: Option<&Linear>, mut mask: i64) -> Option<Linear> {
        let mut sum = Linear::default();
        while mask != 0 {
            let start = mask.trailing_zeros();
            let end = start + (mask >> start).trailing_ones();
            sum = sum.plus(&self.field(number, start, end)?)?;
            mask &= (-1i64).unbounded_shl(end);
        }
        Some(sum)
    }

    /// The bits that can be set in a number.
    fn possible_bits(&self, number: &Linear, ty: Type) -> u64 {
        let up_to = |most: u64| u64::MAX.unbounded_shr(most.leading_zeros());
        let from = |unit: u64| u64::MAX.unbounded_shl(unit.trailing_zeros());
        let units = number
            .terms
            .iter()
            .fold(number.constant as u64 | number.step, |all, &it| all | it as u64);
        let Some((0.., most)) = self.exact(number, ty) else {
            return from(units | u64::from(number.is_loose) << 32);
        };
        // Digits that keep to bits of their own leave those between them clear.
        let add = |bits: u64, (&term, extent): (&i64, &u64)| {
            let own = from(term as u64) & up_to(u64::try_from(term).ok()?.checked_mul(extent - 1)?);
            (bits & own == 0).then_some(bits | own)
        };
        let digits = || number.terms.iter().zip(&self.axes.extents);
        let constant = u64::try_from(number.constant).ok().filter(|_| number.step == 0);
        let apart = constant.and_then(|constant| digits().try_fold(constant, add));
        apart.unwrap_or(u64::MAX) & from(units) & up_to(most as u64)
    }

    fn compared(&self, comparison: Comparison, a: &Linear, b: &Linear, ty: Type) -> Option<Value> {
        use Comparison::*;
        const FAR: i128 = 1 << 100;
        let spans = [self.exact(a, ty)?, self.exact(b, ty)?];
        let wraps = !ty.is_signed() && spans.iter().any(|span| span.0 < 0);
        let last = -i128::from(matches!(comparison, Lt | Ge));
        // The test, or its opposite, is whether the subject lies from `low` to `high`.
        let (subject, low, high) = match comparison {
            Eq | Ne => (a.minus(b)?, 0, 0),
            Lt | Le | Gt | Ge if !wraps => (a.minus(b)?, -FAR, last),
            Lt | Le | Gt | Ge => (*a, 0, i128::from(b.known().filter(|it| *it >= 0)?) + last),
            _ => return None,
        };
        let (least, most) = self.region.span_of(self.axes, &subject)?;
        let bound = |low: i128, high: i128| {
            let constant = i128::from(subject.constant);
            vec![Bound { terms: subject.terms, span: (low - constant, high - constant) }]
        };
        let inside = match (low <= least, most <= high) {
            (true, true) => Value::truth(true),
            _ if most < low || high < least => Value::truth(false),
            _ if subject.step != 0 => return None,
            (true, false) => Value::Test(Rc::new([bound(high + 1, most), bound(least, high)])),
            (false, true) => Value::Test(Rc::new([bound(least, low - 1), bound(low, most)])),
            (false, false) => Value::Test(Rc::new([Vec::new(), bound(low, high)])),
        };
        Some(if matches!(comparison, Ne | Gt | Ge) { inside.negated() } else { inside })
    }

    pub fn compute(&self, arith: &Arith, inputs: &[Value]) -> Value {
        let choose = |test: &Value, a: &Value, b: &Value| match test.decided() {
            Some(holds) => if holds { a } else { b }.clone(),
            None => a.or(b, false),
        };
        match (arith.op, arith.ty, inputs) {
            (ArithOp::Move, _, [a]) => return a.clone(),
            (ArithOp::Select, _, [a, b, test]) => return choose(test, a, b),
            (ArithOp::Not, Type::Pred, [a]) => return a.negated(),
            (ArithOp::And, Type::Pred, [a, b]) => return a.both(b),
            (ArithOp::Or, Type::Pred, [a, b]) => return a.negated().both(&b.negated()).negated(),
            (ArithOp::Xor, Type::Pred, [a, b]) if let Some(flips) = b.decided() => {
                return if flips { a.negated() } else { a.clone() };
            }
            (_, Type::Pred, _) => return Value::Unknown,
            _ => {}
        }
        let numbers: [Option<Linear>; 4] = std::array::from_fn(|index| {
            let number = inputs.get(index)?.number()?;
            (!number.is_made_up || is_addend(arith, index))
                .then(|| read_as(number, arith.input_type(index)))
        });
        let given = || numbers[..inputs.len()].iter();
        let is_made_up = given().flatten().any(|it| it.is_made_up);
        if given().all(|it| it.is_some_and(|it| it.known().is_some())) {
            let bits = numbers.map(|it| it.map_or(0, |it| it.constant as u64));
            let result = Linear::constant(wavescope_arith::evaluate(arith, bits) as i64);
            return Value::Number(Linear { is_made_up, ..result });
        }
        match (arith.op, numbers) {
            _ if arith.ty.bytes() < 4 || arith.saturate => Value::Unknown,
            (ArithOp::Compare(comparison), [Some(a), Some(b), ..]) => {
                self.compared(comparison, &a, &b, arith.ty).unwrap_or(Value::Unknown)
            }
            (op @ (ArithOp::Min | ArithOp::Max), [Some(a), Some(b), ..]) => {
                let wins = if op == ArithOp::Min { Comparison::Le } else { Comparison::Ge };
                let test = self.compared(wins, &a, &b, arith.ty).unwrap_or(Value::Unknown);
                choose(&test, &Value::Number(a), &Value::Number(b))
            }
            (_, [a, b, c, _]) => {
                self.linear(arith, a, b, c).map(|it| Linear { is_made_up, ..it }).into()
            }
        }
    }

    fn linear(
        &self,
        arith: &Arith,
        a: Option<Linear>,
        b: Option<Linear>,
        c: Option<Linear>,
    ) -> Option<Linear> {
        let (ty, known) = (arith.ty, b.and_then(|it| it.known()));
        let product = |a: Linear, b: Linear| {
            let (a, b) = if b.is_constant() { (a, b) } else { (b, a) };
            a.times(b.constant).filter(|_| b.is_constant()).map(|it| it.with_doubts_of(&b))
        };
        let wide_product = || product(self.extended(a?, ty), self.extended(b?, ty));
        let power =
            || Some(1 << known.filter(|it| (0..(8 * ty.bytes()).min(62).into()).contains(it))?);
        let divided = |divisor: Option<i64>| {
            self.divided(&a.filter(|it| self.is_natural(it, ty))?, divisor.filter(|it| *it > 0)?)
        };
        match arith.op {
            ArithOp::Convert { from } if from.bytes() < 4 => None,
            ArithOp::Convert { from } if from.bytes() < ty.bytes() => Some(self.extended(a?, from)),
            ArithOp::Convert { .. } => a,
            ArithOp::Add => a?.plus(&b?),
            ArithOp::Sub => a?.minus(&b?),
            ArithOp::Neg => a?.times(-1),
            ArithOp::Not => Linear::constant(-1).minus(&a?),
            ArithOp::ShiftLeft => a?.times(power()?),
            ArithOp::Mul => product(a?, b?),
            ArithOp::MulAdd => product(a?, b?)?.plus(&c?),
            ArithOp::MulWide if ty.bytes() == 4 => wide_product(),
            ArithOp::MulAddWide if ty.bytes() == 4 => wide_product()?.plus(&c?),
            ArithOp::ShiftRight => Some(divided(power())?.0),
            ArithOp::Div => Some(divided(known)?.0),
            ArithOp::Rem => Some(divided(known)?.1),
            ArithOp::BitFieldExtract if !ty.is_signed() => {
                let (start, length) =
                    (u32::try_from(known?).ok()?, u32::try_from(c?.known()?).ok()?);
                let end = start.checked_add(length).filter(|end| *end <= 32)?;
                Some(self.divided(&self.field(a.as_ref(), start, end)?, 1 << start)?.0)
            }
            ArithOp::And => self.masked(a.as_ref(), known?),
            ArithOp::Or | ArithOp::Xor
                if self.possible_bits(&a?, ty) & self.possible_bits(&b?, ty) == 0 =>
            {
                a?.plus(&b?)
            }
            ArithOp::Or | ArithOp::Xor => {
                let common = self.masked(a.as_ref(), known?)?;
                a?.plus(&b?)?.minus(&common.times(if arith.op == ArithOp::Or { 1 } else { 2 })?)
            }
            _ => None,
        }
    }
}
