//! Compiles a condition's text, with C's conversions, for one address.

use super::syntax::{Expression, parse};
use super::{Binary, Condition, Domain, Op};
use crate::host::registers::RSP;
use anyhow::{Context, Result, bail, ensure};
use wavescope_debuginfo::addresses::FRAME_BYTES;
use wavescope_debuginfo::{Lookup, Step, Type, TypeId};

const INT: Type = Type::Integer { bytes: 4, signed: true };
const DOUBLE: Type = Type::Float { bytes: 8 };

/// Code that leaves a value of this type. Integers are extended, and floats are doubles.
struct Value(Condition, Type);

pub fn compile(text: &str, lookup: &Lookup<'_>) -> Result<Condition> {
    Ok(truth(Compiler(lookup).value(&parse(text)?)?).0)
}

fn domain(ty: Type) -> Domain {
    match ty {
        Type::Float { .. } => Domain::Double,
        Type::Integer { signed: true, .. } => Domain::Signed,
        _ => Domain::Unsigned,
    }
}

/// Makes the bits fit the type.
fn fitted(mut code: Condition, ty: Type) -> Value {
    match ty {
        Type::Integer { bytes, .. } => code.push(Op::Extend(8 * bytes.min(8), domain(ty))),
        Type::Float { bytes: 4 } => code.push(Op::RoundToFloat),
        _ => {}
    }
    Value(code, ty)
}

fn convert(Value(mut code, from): Value, to: Type) -> Value {
    if (domain(from) == Domain::Double) != (domain(to) == Domain::Double) {
        code.push(Op::Convert { from: domain(from) });
    }
    fitted(code, to)
}

/// Zero or one.
fn truth(Value(mut code, ty): Value) -> Value {
    code.extend([Op::Constant(0), Op::Binary(Binary::Equal, domain(ty)), Op::Not]);
    Value(code, INT)
}

/// The type in which arithmetic on the two is done.
fn common(a: Type, b: Type) -> Type {
    let rank = |ty: &Type| match *ty {
        Type::Float { bytes } => (2, bytes, false),
        Type::Integer { bytes, signed } => (0, bytes, !signed),
        _ => (1, 8, true),
    };
    [a, b, INT].into_iter().max_by_key(rank).unwrap_or(INT)
}

fn number(text: &str) -> Result<Value> {
    let text = text.to_ascii_lowercase();
    if !text.starts_with("0x") && text.contains(['.', 'e']) {
        let ty = if text.ends_with('f') { Type::Float { bytes: 4 } } else { DOUBLE };
        let value: f64 = text.trim_end_matches('f').parse()?;
        return Ok(fitted(vec![Op::Constant(value.to_bits())], ty));
    }
    let digits = text.trim_end_matches(['u', 'l']);
    let radix = if digits.starts_with("0x") {
        16
    } else if digits.starts_with('0') {
        8
    } else {
        10
    };
    let value = u64::from_str_radix(digits.trim_start_matches("0x"), radix)?;
    // GDB gives a number that only just fits the unsigned type.
    let bytes = if text.contains('l') || value > u32::MAX.into() { 8 } else { 4 };
    let signed = !text.contains('u') && value >> (8 * bytes - 1) == 0;
    Ok(Value(vec![Op::Constant(value)], Type::Integer { bytes, signed }))
}

struct Compiler<'a, 'b>(&'a Lookup<'b>);

impl Compiler<'_, '_> {
    /// Code that leaves an object's address.
    fn place(&self, expression: &Expression<'_>) -> Result<(Condition, TypeId)> {
        let add = |amount: u64| [Op::Constant(amount), Op::Binary(Binary::Add, Domain::Unsigned)];
        let (mut code, mut ty) = match expression {
            Expression::Name(name) => {
                let variable = self.0.variable(name)?;
                let ops = variable.address.iter().flat_map(|step| match *step {
                    Step::Frame(offset) => [
                        &[Op::Register(RSP as u16)][..],
                        &add(FRAME_BYTES.wrapping_add_signed(offset)),
                    ]
                    .concat(),
                    Step::Constant(value) => vec![Op::Constant(value)],
                    Step::Load => vec![Op::Load(8)],
                    Step::Add => add(0)[1..].into(),
                });
                (ops.collect(), variable.ty)
            }
            Expression::Member(record, name) => {
                let (code, record) = self.place(record)?;
                let (offset, ty) = self.0.member(record, name)?;
                ([&code[..], &add(offset)].concat(), ty)
            }
            Expression::Unary("*", pointer) => match self.value(pointer)? {
                Value(code, Type::Pointer(Some(target))) => (code, target),
                _ => bail!("only a pointer can be followed"),
            },
            _ => bail!("it names no object"),
        };
        if let Type::Reference(target) = self.0.shape(ty)? {
            code.push(Op::Load(8));
            ty = target;
        }
        Ok((code, ty))
    }

    fn load(&self, expression: &Expression<'_>) -> Result<Value> {
        let (mut code, ty) = self.place(expression)?;
        let ty = self.0.shape(ty)?;
        match ty {
            Type::Array(element) => return Ok(Value(code, Type::Pointer(Some(element)))),
            Type::Pointer(_) | Type::Float { bytes: 8 } => code.push(Op::Load(8)),
            Type::Float { bytes: 4 } => code.extend([Op::Load(4), Op::FloatToDouble]),
            Type::Integer { bytes: bytes @ ..=8, .. } => code.push(Op::Load(bytes)),
            _ => bail!("it has a value that is no plain number"),
        }
        Ok(fitted(code, ty))
    }

    fn value(&self, expression: &Expression<'_>) -> Result<Value> {
        let constant = |text| number(text);
        match expression {
            Expression::Number(text) => number(text),
            Expression::Name("true") => constant("1"),
            Expression::Name("false") => constant("0"),
            Expression::Name(_) | Expression::Member(..) | Expression::Unary("*", _) => {
                self.load(expression)
            }
            Expression::Unary("-", operand) => {
                self.binary("-", constant("0")?, self.value(operand)?)
            }
            Expression::Unary("!", operand) => {
                self.binary("==", constant("0")?, self.value(operand)?)
            }
            Expression::Unary("~", operand) => {
                self.binary("^", Value(vec![Op::Constant(u64::MAX)], INT), self.value(operand)?)
            }
            Expression::Unary(_, operand) => self.value(operand),
            Expression::Binary(operator, operands) => {
                self.binary(operator, self.value(&operands[0])?, self.value(&operands[1])?)
            }
            Expression::Cast(words, operand) => {
                let has = |word| words.contains(&word);
                let sizes = [("char", 1), ("short", 2), ("long", 8), ("double", 8)];
                let bytes = sizes.into_iter().find(|it| has(it.0)).map_or(4, |it| it.1);
                Ok(match self.value(operand)? {
                    value if has("bool") => truth(value),
                    value if has("float") || has("double") => convert(value, Type::Float { bytes }),
                    value => convert(value, Type::Integer { bytes, signed: !has("unsigned") }),
                })
            }
            Expression::Call(function, argument) => self.call(function, argument),
        }
    }

    /// These are the macros that our commands for GDB define.
    fn call(&self, function: &str, argument: &Expression<'_>) -> Result<Value> {
        let (value, infinite) = (|| self.value(argument), || number("1e999"));
        let magnitude = || {
            let Value(mut code, _) = convert(value()?, DOUBLE);
            code.extend([Op::Constant(u64::MAX >> 1), Op::Binary(Binary::And, Domain::Unsigned)]);
            anyhow::Ok(Value(code, DOUBLE))
        };
        match function {
            "isnan" => self.binary("!=", value()?, value()?),
            "isinf" => self.binary("==", magnitude()?, infinite()?),
            "isfinite" => self.binary("<", magnitude()?, infinite()?),
            _ => {
                let name = function
                    .strip_prefix("get_")
                    .with_context(|| format!("it calls `{function}`"))?;
                let array = self.load(&Expression::Name(&format!("__{name}")))?;
                let Value(mut code, _) = self.binary("+", array, value()?)?;
                code.push(Op::Load(8));
                Ok(Value(code, Type::Integer { bytes: 8, signed: false }))
            }
        }
    }

    fn binary(&self, operator: &str, left: Value, mut right: Value) -> Result<Value> {
        if let "&&" | "||" = operator {
            let (Value(mut code, _), Value(second, _)) = (truth(left), truth(right));
            code.push(Op::Pick(0));
            code.extend((operator == "&&").then_some(Op::Not));
            code.extend([Op::SkipIf(second.len() + 1), Op::Pop].into_iter().chain(second));
            return Ok(Value(code, INT));
        }
        if let "+" | "-" = operator {
            ensure!(!matches!(right.1, Type::Pointer(_)), "a pointer must come first");
            if let Type::Pointer(target) = left.1 {
                let size = self.0.size(target.context("it points to nothing")?)?;
                right
                    .0
                    .extend([Op::Constant(size), Op::Binary(Binary::Multiply, Domain::Unsigned)]);
                right.1 = left.1;
            }
        }
        let ty = common(left.1, if let "<<" | ">>" = operator { left.1 } else { right.1 });
        let mut code = [convert(left, ty).0, convert(right, ty).0].concat();
        let op = |op| Op::Binary(op, domain(ty));
        // Nothing is less than, or equal to, a NaN.
        let at_most = [Op::Pick(1), Op::Pick(1), op(Binary::Less), Op::Rotate, op(Binary::Equal)];
        let at_most = [&at_most[..], &[Op::Binary(Binary::Or, Domain::Unsigned)]].concat();
        let comparison = match operator {
            "==" => vec![op(Binary::Equal)],
            "!=" => vec![op(Binary::Equal), Op::Not],
            "<" => vec![op(Binary::Less)],
            ">" => vec![Op::Swap, op(Binary::Less)],
            "<=" => at_most,
            ">=" => [&[Op::Swap][..], &at_most].concat(),
            _ => {
                use Binary::*;
                let operators = ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"].into_iter();
                let ops = [
                    Add, Subtract, Multiply, Divide, Remainder, ShiftLeft, ShiftRight, And, Or, Xor,
                ];
                code.extend(operators.zip(ops).find(|it| it.0 == operator).map(|it| op(it.1)));
                return Ok(fitted(code, ty));
            }
        };
        Ok(Value([code, comparison].concat(), INT))
    }
}
