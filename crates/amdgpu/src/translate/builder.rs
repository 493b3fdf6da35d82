//! Builds a graph through a shared reference, so that formulas can nest.

use crate::graph::{Graph, Kind, Value, Width};
use smallvec::{SmallVec, smallvec};
use std::cell::{Ref, RefCell};
use wavescope_ir::{Arith, ArithOp, Comparison, Operand, Special, Type};

pub struct Builder(pub RefCell<Graph>);

macro_rules! from_graph {
    ($($name:ident($($input:ident: $ty:ty),*);)*) => {$(
        pub fn $name(&self, $($input: $ty),*) -> Value {
            self.0.borrow_mut().$name($($input),*)
        }
    )*};
}

macro_rules! shorthands {
    ($method:ident, $ty:ty: $($name:ident $op:ident),*) => {$(
        pub fn $name(&self, a: Value, b: $ty) -> Value {
            self.$method(ArithOp::$op, a, b)
        }
    )*};
}

impl Builder {
    from_graph! {
        make(kind: Kind, width: Width, inputs: &[Value]);
        constant(width: Width, bits: u64);
        word(bits: u32);
        arith(arith: Arith, inputs: &[Value]);
        op(op: ArithOp, ty: Type, inputs: &[Value]);
        bits(op: ArithOp, a: Value, b: Value);
        by(op: ArithOp, a: Value, b: u64);
        is(a: Value, comparison: Comparison, b: u64);
        not(a: Value);
        select(condition: Value, yes: Value, no: Value);
        convert(a: Value, from: Type, to: Type);
        pack(low: Value, high: Value);
        low(pair: Value);
        high(pair: Value);
        field(word: Value, first: u32, length: u32, signed: bool);
        with_carry(op: ArithOp, highs: [Value; 2], carry: Value);
    }
    shorthands!(bits, Value: add Add, sub Sub, mul Mul, and And, or Or, xor Xor);
    shorthands!(by, u64: plus Add, masked And, left ShiftLeft, right ShiftRight);

    /// It must be dropped before anything is built.
    pub fn graph(&self) -> Ref<'_, Graph> {
        self.0.borrow()
    }

    pub fn known(&self, value: Value) -> Option<u64> {
        self.graph().known(value)
    }

    pub fn width(&self, value: Value) -> Width {
        self.graph().width(value)
    }

    pub fn special(&self, special: Special) -> Value {
        self.make(Kind::Symbol(Operand::Special(special)), Width::Word, &[])
    }

    pub fn compare(&self, comparison: Comparison, ty: Type, a: Value, b: Value) -> Value {
        self.op(ArithOp::Compare(comparison), ty, &[a, b])
    }

    pub fn is_set(&self, value: Value) -> Value {
        self.is(value, Comparison::Ne, 0)
    }

    pub fn or_zero(&self, condition: Value, value: Value) -> Value {
        self.select(condition, value, self.constant(self.width(value), 0))
    }

    pub fn float(&self, ty: Type, value: f64) -> Value {
        let double = self.constant(Width::Pair, value.to_bits());
        if ty == Type::F64 { double } else { self.convert(double, Type::F64, ty) }
    }

    pub fn words(&self, value: Value) -> SmallVec<[Value; 2]> {
        if self.width(value) == Width::Pair {
            [self.low(value), self.high(value)].into()
        } else {
            smallvec![value]
        }
    }

    /// Two halves as one word.
    pub fn join(&self, low: Value, high: Value) -> Value {
        self.or(self.masked(low, 0xffff), self.left(high, 16))
    }

    /// The word with some of its bits replaced.
    pub fn insert(&self, word: Value, value: Value, first: u32, length: u32) -> Value {
        let mask = (1 << length) - 1;
        self.or(
            self.masked(word, !(mask << first)),
            self.left(self.masked(value, mask), first.into()),
        )
    }

    /// A word with the same low 16 bits.
    pub fn low_half(&self, mut word: Value) -> Value {
        let graph = self.graph();
        let unmasked =
            |it| graph.with_constant(it, ArithOp::And).filter(|it| it.1 & 0xffff == 0xffff);
        while let Some(simpler) =
            graph.without_bits(word, !0xffff).or(unmasked(word).map(|it| it.0))
        {
            word = simpler;
        }
        word
    }

    /// Shifts by as many bits of the amount as the type's size needs.
    pub fn shift(&self, op: ArithOp, ty: Type, value: Value, amount: Value) -> Value {
        self.op(op, ty, &[value, self.masked(amount, u64::from(8 * ty.bytes() - 1))])
    }

    /// `length` ones from bit `first` on.
    pub fn ones_from(&self, ty: Type, length: Value, first: Value) -> Value {
        let all = self.constant(Width::of(ty), u64::MAX);
        self.shift(
            ArithOp::ShiftLeft,
            ty,
            self.not(self.shift(ArithOp::ShiftLeft, ty, all, length)),
            first,
        )
    }

    pub fn extract(&self, ty: Type, value: Value, first: Value, length: Value) -> Value {
        let first = self.masked(first, u64::from(8 * ty.bytes() - 1));
        match (self.known(first), self.known(length), ty.bytes()) {
            (Some(first), Some(length @ 1..), 4) => {
                self.field(value, first as u32, length as u32, ty.is_signed())
            }
            _ => self.op(ArithOp::BitFieldExtract, ty, &[value, first, length]),
        }
    }

    /// The place of the lowest one, or all ones.
    pub fn first_one(&self, value: Value) -> Value {
        let ty = self.width(value).ty();
        self.op(
            ArithOp::FindLeading { from_top: true },
            ty,
            &[self.op(ArithOp::ReverseBits, ty, &[value])],
        )
    }
}
