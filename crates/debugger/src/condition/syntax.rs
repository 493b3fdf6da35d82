//! The part of C's expressions that conditions use.

use anyhow::{Context, Result, bail, ensure};

const DEEPEST: usize = 64;
const LONGEST: usize = 4096;

/// Those that bind least come first.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PAIRS: [&str; 11] = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>", "->", "++", "--"];
const TYPE_WORDS: [&str; 8] =
    ["float", "double", "int", "unsigned", "long", "short", "char", "bool"];

#[derive(Debug)]
pub enum Expression<'a> {
    Number(&'a str),
    Name(&'a str),
    Member(Box<Expression<'a>>, &'a str),
    Unary(&'a str, Box<Expression<'a>>),
    Binary(&'a str, Box<[Expression<'a>; 2]>),
    Cast(Vec<&'a str>, Box<Expression<'a>>),
    Call(&'a str, Box<Expression<'a>>),
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

pub fn parse(text: &str) -> Result<Expression<'_>> {
    ensure!(text.len() <= LONGEST && text.is_ascii(), "it is too long, or not ASCII");
    let mut parser = Parser { rest: text, depth: 0 };
    let expression = parser.binary(0)?;
    parser.expect("").map(|()| expression)
}

fn is_number(token: &str) -> bool {
    token.trim_start_matches('.').starts_with(|it: char| it.is_ascii_digit())
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &'a str {
        let rest = self.rest.trim_start();
        let mut last = ' ';
        let word = rest.find(|it: char| {
            let is_exponent = "+-".contains(it) && "eE".contains(last) && !rest.starts_with("0x");
            last = it;
            !(it.is_alphanumeric()
                || "_$".contains(it)
                || is_number(rest) && (it == '.' || is_exponent))
        });
        match word.unwrap_or(rest.len()) {
            0 => PAIRS
                .into_iter()
                .find(|pair| rest.starts_with(pair))
                .unwrap_or(&rest[..rest.len().min(1)]),
            length => &rest[..length],
        }
    }

    fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.rest = &self.rest.trim_start()[token.len()..];
        token
    }

    fn take_any(&mut self, wanted: &[&str]) -> Option<&'a str> {
        wanted.contains(&self.peek()).then(|| self.take())
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        self.take_any(&[wanted])
            .map(drop)
            .with_context(|| format!("`{}` is not supported", self.peek()))
    }

    fn binary(&mut self, level: usize) -> Result<Expression<'a>> {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = self.take_any(operators) {
            left = Expression::Binary(operator, [left, self.binary(level + 1)?].into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression<'a>> {
        self.depth += 1;
        ensure!(self.depth < DEEPEST, "it is nested too deeply");
        let expression = match self.take() {
            operator @ ("-" | "+" | "!" | "~" | "*") => {
                Expression::Unary(operator, self.unary()?.into())
            }
            "(" if TYPE_WORDS.contains(&self.peek()) => {
                let words = std::iter::from_fn(|| self.take_any(&TYPE_WORDS)).collect();
                self.expect(")")?;
                Expression::Cast(words, self.unary()?.into())
            }
            "(" => self.enclosed(")").and_then(|it| self.suffixes(it))?,
            number if is_number(number) => Expression::Number(number),
            name if name.starts_with(|it: char| it.is_alphabetic() || "_$".contains(it)) => {
                match self.take_any(&["("]) {
                    Some(_) => Expression::Call(name, self.enclosed(")")?.into()),
                    None => self.suffixes(Expression::Name(name))?,
                }
            }
            other => bail!("`{other}` is not supported"),
        };
        self.depth -= 1;
        Ok(expression)
    }

    fn enclosed(&mut self, end: &str) -> Result<Expression<'a>> {
        let inner = self.binary(0)?;
        self.expect(end).map(|()| inner)
    }

    fn suffixes(&mut self, mut base: Expression<'a>) -> Result<Expression<'a>> {
        let target = |pointer: Expression<'a>| Expression::Unary("*", pointer.into());
        while let Some(suffix) = self.take_any(&["[", ".", "->"]) {
            base = match suffix {
                "[" => target(Expression::Binary("+", [base, self.enclosed("]")?].into())),
                "." => Expression::Member(base.into(), self.take()),
                _ => Expression::Member(target(base).into(), self.take()),
            };
        }
        Ok(base)
    }
}
