//! The operands of an instruction as written, with their names looked up.

use crate::body::Body;
use crate::constant::Constant;
use crate::module::Parser;
use crate::names::{Binding, Layout};
use crate::scanner::starts_name;
use crate::{Result, special};
use wavescope_ir::{RegisterId, Special, Symbol, VariableId};

const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Register(RegisterId),
    /// The lower of the two registers that hold 128 bits.
    Wide(RegisterId),
    Variable(VariableId),
    Function(wavescope_ir::FunctionId),
    Special(Special),
    HighHalf(Special),
    Constant(Constant),
    Targets(usize),
    /// `_`, a result that nobody wants.
    Sink,
    /// A special register that the IR lacks.
    Unsupported,
    /// A label, or a mistake.
    Undeclared,
}

#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    pub value: Value,
    pub name: &'a str,
    /// Follows `!`, or the `-` of a video instruction.
    pub negated: bool,
    pub offset: i64,
    /// The `b0` of a video instruction's `r1.b0`.
    pub selector: &'a str,
}

impl Term<'_> {
    pub fn constant(value: i64) -> Self {
        let value = Value::Constant(Constant::Signed(value));
        Term { value, name: "", negated: false, offset: 0, selector: "" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Single,
    /// `a|b`
    Pair,
    /// `{a, b}`
    Vector,
    /// `[a + 4]`
    Address,
    /// `(a, b)`
    List,
}

#[derive(Clone, Copy, Debug)]
pub struct Written<'t, 'a> {
    pub shape: Shape,
    pub terms: &'t [Term<'a>],
}

/// One instruction's operands. It is reused, to spare allocations.
#[derive(Default)]
pub struct Operands<'a> {
    terms: Vec<Term<'a>>,
    /// Each operand's shape, and where its terms end.
    ends: Vec<(Shape, usize)>,
}

impl<'a> Operands<'a> {
    pub fn iter(&self) -> impl Iterator<Item = Written<'_, 'a>> {
        let mut start = 0;
        self.ends.iter().map(move |&(shape, end)| Written {
            shape,
            terms: &self.terms[std::mem::replace(&mut start, end)..end],
        })
    }
}

fn axis(selector: &str) -> Option<u8> {
    match selector {
        "x" | "r" => Some(0),
        "y" | "g" => Some(1),
        "z" | "b" => Some(2),
        "w" | "a" => Some(3),
        _ => None,
    }
}

impl<'a> Parser<'a> {
    /// Reads up to and including the semicolon.
    pub fn operands(&mut self, body: &mut Body<'a>, operands: &mut Operands<'a>) -> Result<()> {
        operands.terms.clear();
        operands.ends.clear();
        while !self.scanner.eat(b';') {
            if !operands.ends.is_empty() && !self.scanner.eat(b',') {
                return self.scanner.expected("`,` or `;`");
            }
            let mut shape = self.operand(body, &mut operands.terms, 0)?;
            if self.scanner.eat(b'|') {
                self.operand(body, &mut operands.terms, 0)?;
                shape = Shape::Pair;
            }
            operands.ends.push((shape, operands.terms.len()));
        }
        Ok(())
    }

    fn operand(
        &mut self,
        body: &mut Body<'a>,
        terms: &mut Vec<Term<'a>>,
        depth: u32,
    ) -> Result<Shape> {
        let open = self.scanner.peek();
        let (shape, close) = match open {
            b'{' => (Shape::Vector, b'}'),
            b'[' => (Shape::Address, b']'),
            b'(' if !self.at_expression() => (Shape::List, b')'),
            _ => return self.term(body, terms),
        };
        if depth == MAX_DEPTH {
            return self.scanner.fail("an operand is nested too deeply");
        }
        self.scanner.eat(open);
        while !self.scanner.eat(close) {
            self.operand(body, terms, depth + 1)?;
            if self.scanner.peek() != close {
                self.scanner.expect(b',')?;
            }
        }
        if shape == Shape::Address {
            self.scanner.eat_text(".unified");
        }
        Ok(shape)
    }

    fn at_expression(&self) -> bool {
        let mut ahead = self.scanner.clone();
        ahead.eat(b'(');
        !starts_name(ahead.peek()) && self.scanner.clone().constant().is_ok()
    }

    #[inline]
    fn term(&mut self, body: &mut Body<'a>, terms: &mut Vec<Term<'a>>) -> Result<Shape> {
        let mut term = Term::constant(0);
        if let prefix @ (b'!' | b'-') = self.scanner.peek() {
            let mut ahead = self.scanner.clone();
            ahead.eat(prefix);
            if starts_name(ahead.peek()) {
                (self.scanner, term.negated) = (ahead, true);
            }
        }
        let first = self.scanner.peek();
        if !starts_name(first) || first == b'W' && self.scanner.clone().word() == "WARP_SZ" {
            terms.push(Term { value: Value::Constant(self.scanner.constant()?), ..term });
            return Ok(Shape::Single);
        }
        term.name = self.scanner.word();
        term.offset = self.scanner.offset()?;
        let mut binding = body.names.find(term.name, &mut body.registers);
        let mut base = term.name;
        if binding.is_none()
            && let Some((name, selector)) = term.name.split_once('.')
        {
            (base, term.selector) = (name, selector);
            binding = body.names.find(name, &mut body.registers);
        }
        term.value = match binding {
            Some(Binding::Register(id, Layout::Scalar)) => Value::Register(id),
            Some(Binding::Register(id, Layout::Wide)) => Value::Wide(id),
            Some(Binding::Register(id, Layout::Vector(count))) => {
                return Ok(elements(term, count, terms, |axis| {
                    Some(Value::Register(RegisterId(id.0 + u32::from(axis))))
                }));
            }
            Some(Binding::Variable(id)) => Value::Variable(id),
            Some(Binding::Targets(list)) => Value::Targets(list),
            None if special::vector_element(base, 0).is_some() => {
                return Ok(elements(term, 4, terms, |axis| special::vector_element(base, axis)));
            }
            None => match self.symbols.get(term.name) {
                Some(&Symbol::Variable(id)) => Value::Variable(id),
                Some(&Symbol::Function(id)) => Value::Function(id),
                None if term.name == "_" => Value::Sink,
                None => special::scalar(term.name, self.emulates).unwrap_or(Value::Undeclared),
            },
        };
        terms.push(term);
        Ok(Shape::Single)
    }
}

/// Adds the element of a vector that the term selects, or else all of them.
fn elements<'a>(
    term: Term<'a>,
    count: u8,
    terms: &mut Vec<Term<'a>>,
    element: impl Fn(u8) -> Option<Value>,
) -> Shape {
    let with = |value: Option<Value>| Term {
        value: value.unwrap_or(Value::Undeclared),
        selector: "",
        ..term
    };
    if term.selector.is_empty() {
        terms.extend((0..count).map(|axis| with(element(axis))));
        Shape::Vector
    } else {
        terms.push(with(axis(term.selector).filter(|&axis| axis < count).and_then(element)));
        Shape::Single
    }
}
