//! Literals and constant expressions, which follow C.

use crate::Result;
use crate::scanner::Scanner;
use wavescope_ir::Type;

const MAX_DEPTH: u32 = 64;

/// Longer operators come before those that they start with.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 6),
    ("!=", 6),
    ("<=", 7),
    (">=", 7),
    ("<<", 8),
    (">>", 8),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Signed(i64),
    Unsigned(u64),
    Single(f32),
    Double(f64),
}

use Constant::*;

impl Constant {
    /// Its bits as an operand of this type, unless the two do not go together.
    pub fn bits(self, ty: Type) -> Option<u64> {
        Some(match (self, ty) {
            (Single(value), _) if ty.bytes() == 4 => u64::from(value.to_bits()),
            (_, Type::F32) => u64::from((self.float() as f32).to_bits()),
            (_, Type::F64) | (Double(_), Type::U64) => self.float().to_bits(),
            (_, Type::Pred) => u64::from(self.integer()? != 0),
            _ => self.integer()? as u64 & ty.mask(),
        })
    }

    pub fn integer(self) -> Option<i64> {
        match self {
            Signed(value) => Some(value),
            Unsigned(value) => Some(value as i64),
            Single(_) | Double(_) => None,
        }
    }

    fn float(self) -> f64 {
        match self {
            Signed(value) => value as f64,
            Unsigned(value) => value as f64,
            Single(value) => value.into(),
            Double(value) => value,
        }
    }

    fn negate(self) -> Constant {
        match self {
            Signed(value) => Signed(value.wrapping_neg()),
            Unsigned(value) => Unsigned(value.wrapping_neg()),
            Single(value) => Single(-value),
            Double(value) => Double(-value),
        }
    }
}

fn literal(word: &str) -> Option<Constant> {
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'f' | b'F', ..] => {
            return Some(Single(f32::from_bits(u32::from_str_radix(&word[2..], 16).ok()?)));
        }
        [b'0', b'd' | b'D', ..] => {
            return Some(Double(f64::from_bits(u64::from_str_radix(&word[2..], 16).ok()?)));
        }
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', b'0'..=b'9', ..] => (word, 8),
        _ => (word, 10),
    };
    let unsigned = digits.strip_suffix('U');
    match u64::from_str_radix(unsigned.unwrap_or(digits), radix) {
        Ok(value) if unsigned.is_none() && value as i64 >= 0 => Some(Signed(value as i64)),
        Ok(value) => Some(Unsigned(value)),
        Err(_) if word.contains(['.', 'e', 'E']) => word.parse().ok().map(Double),
        Err(_) => None,
    }
}

fn apply(operator: &str, left: Constant, right: Constant) -> Option<Constant> {
    let truth = |holds: bool| Some(Signed(holds.into()));
    let (Some(a), Some(b)) = (left.integer(), right.integer()) else {
        let (a, b) = (left.float(), right.float());
        return match operator {
            "+" => Some(Double(a + b)),
            "-" => Some(Double(a - b)),
            "*" => Some(Double(a * b)),
            "/" => Some(Double(a / b)),
            _ => truth(compare(operator, a, b)?),
        };
    };
    let is_shift = matches!(operator, "<<" | ">>");
    let unsigned = matches!(left, Unsigned(_)) || !is_shift && matches!(right, Unsigned(_));
    let widen = |value: i64| if unsigned { i128::from(value as u64) } else { value.into() };
    let value = match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => widen(a).checked_div(widen(b))? as i64,
        "%" => (a as u64).checked_rem(b as u64)? as i64,
        "<<" => a.unbounded_shl(b as u32),
        ">>" => widen(a).unbounded_shr(b as u32) as i64,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "&&" => return truth(a != 0 && b != 0),
        "||" => return truth(a != 0 || b != 0),
        _ => return truth(compare(operator, widen(a), widen(b))?),
    };
    Some(if unsigned { Unsigned(value as u64) } else { Signed(value) })
}

fn compare<T: PartialOrd>(operator: &str, a: T, b: T) -> Option<bool> {
    Some(match operator {
        "==" => a == b,
        "!=" => a != b,
        "<" => a < b,
        "<=" => a <= b,
        ">" => a > b,
        ">=" => a >= b,
        _ => return None,
    })
}

impl Scanner<'_> {
    pub fn constant(&mut self) -> Result<Constant> {
        self.conditional(0)
    }

    pub fn integer(&mut self) -> Result<i64> {
        let constant = self.constant()?;
        self.whole(constant)
    }

    /// A number on its own, where what follows could be mistaken for an operator.
    pub fn number(&mut self) -> Result<u32> {
        let constant = self.literal()?;
        u32::try_from(self.whole(constant)?).or_else(|_| self.fail("the number is too large"))
    }

    /// The `+ 4` or `- 4` that may follow a name.
    pub fn offset(&mut self) -> Result<i64> {
        if matches!(self.peek(), b'+' | b'-') { self.integer() } else { Ok(0) }
    }

    fn whole(&self, constant: Constant) -> Result<i64> {
        constant.integer().map_or_else(|| self.fail("expected a whole number"), Ok)
    }

    fn literal(&mut self) -> Result<Constant> {
        if !matches!(self.peek(), b'0'..=b'9' | b'.') {
            return self.expected("a number");
        }
        let start = self.here();
        let mut word = self.word();
        let is_decimal =
            || word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E'));
        if word.ends_with(['e', 'E']) && is_decimal() && (self.eat(b'-') || self.eat(b'+')) {
            self.word();
            word = self.text_since(start);
        }
        literal(word).map_or_else(
            || self.fail(format_args!("`{}` is not a number", word.escape_debug())),
            Ok,
        )
    }

    fn conditional(&mut self, depth: u32) -> Result<Constant> {
        let condition = self.binary(0, depth)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let chosen = self.conditional(depth + 1)?;
        self.expect(b':')?;
        let other = self.conditional(depth + 1)?;
        Ok(if self.whole(condition)? != 0 { chosen } else { other })
    }

    /// Takes operators that bind tighter than `floor`.
    fn binary(&mut self, floor: u8, depth: u32) -> Result<Constant> {
        let mut left = self.unary(depth)?;
        while !matches!(self.peek(), b',' | b';' | b']' | b'}') {
            let mut ahead = self.clone();
            let found = OPERATORS.iter().find(|(operator, _)| ahead.eat_text(operator));
            let Some(&(operator, strength)) = found.filter(|(_, strength)| *strength > floor)
            else {
                break;
            };
            *self = ahead;
            let right = self.binary(strength, depth + 1)?;
            match apply(operator, left, right) {
                Some(value) => left = value,
                None => {
                    return self
                        .fail(format_args!("`{operator}` has no result for these constants"));
                }
            }
        }
        Ok(left)
    }

    fn unary(&mut self, depth: u32) -> Result<Constant> {
        if depth > MAX_DEPTH {
            return self.fail(format_args!("an expression is nested more than {MAX_DEPTH} deep"));
        }
        let prefix = self.peek();
        if !matches!(prefix, b'+' | b'-' | b'!' | b'~' | b'(') {
            return if prefix == b'W' && self.eat_text("WARP_SZ") {
                Ok(Signed(32))
            } else {
                self.literal()
            };
        }
        self.eat(prefix);
        let cast = ["s64", "u64"]
            .into_iter()
            .find(|ty| prefix == b'(' && self.clone().directive() == Some(ty));
        if prefix == b'(' && cast.is_none() {
            let inner = self.conditional(depth + 1)?;
            return self.expect(b')').map(|()| inner);
        }
        if cast.is_some() {
            self.directive();
            self.expect(b')')?;
        }
        let inner = self.unary(depth + 1)?;
        Ok(match (prefix, cast) {
            (b'+', _) => inner,
            (b'-', _) => inner.negate(),
            (b'!', _) => Signed((self.whole(inner)? == 0).into()),
            (b'~', _) => Unsigned(!self.whole(inner)? as u64),
            (_, Some("s64")) => Signed(self.whole(inner)?),
            _ => Unsigned(self.whole(inner)? as u64),
        })
    }
}
