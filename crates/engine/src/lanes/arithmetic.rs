//! Handlers for steps that only compute.

use super::registers::{read, read_mask, write, write_mask};
use super::simd::Simd;
use super::{Handler, Now, Op, Run, handler};
use crate::code::{Action, Intrinsic, Pc, Step, Width};
use crate::exec::{Core, either_origin};
use std::marker::PhantomData;
use wavescope_arith::{Kernels, Lane};
use wavescope_ir::{Arith, ArithOp, Special, Type};

/// One lane's result, for any operation.
pub(crate) fn evaluate(arith: &Arith, [a, b, c, d]: [u64; 4]) -> u64 {
    match (arith.op, arith.ty) {
        (ArithOp::Move, _) => a,
        (ArithOp::Select, _) => {
            if c & 1 == 1 {
                a
            } else {
                b
            }
        }
        (op, Type::Pred) if let Some(table) = truth_table(op) => {
            table as u64 >> ((a & 1) + 2 * (b & 1)) & 1
        }
        _ => wavescope_arith::evaluate(arith, [a, b, c, d]),
    }
}

/// Bit `a + 2 * b` is the result.
fn truth_table(op: ArithOp) -> Option<u32> {
    match op {
        ArithOp::Move => Some(0b1010),
        ArithOp::Not => Some(0b0101),
        ArithOp::And => Some(0b1000),
        ArithOp::Or => Some(0b1110),
        ArithOp::Xor => Some(0b0110),
        _ => None,
    }
}

/// The value of a closure that captures nothing.
#[inline(always)]
pub(super) fn formula<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "formulas capture nothing") };
    // SAFETY: it has no bytes, and one was passed to `Kernels`, so it may be copied.
    unsafe { std::mem::zeroed() }
}

macro_rules! lanewise {
    ($($handler:ident, $method:ident: $($input:ident $ty:ident),*;)*) => {
        $(
            struct $handler<$($ty,)* R, F>(PhantomData<($($ty,)* R, F)>);

            impl<$($ty: Lane,)* R: Lane, F: Fn($($ty),*) -> R + Copy> Handler for $handler<$($ty,)* R, F> {
                #[inline(always)]
                unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
                    // SAFETY: `op` picked this handler by the widths of the step's slots.
                    unsafe {
                        let op = *now.op;
                        for member in core.gang.members().iter() {
                            $(let $input = read::<$ty>(member.registers(), op.$input);)*
                            write::<S, R>(member.registers(), op.d, member.parked, #[inline(always)] |lane| formula::<F>()($($input(lane)),*));
                        }
                        now.next(0, core)
                    }
                }
            }
        )*

        impl Kernels for Fitting<'_> {
            type Kernel = Option<Run>;
            $(
                fn $method<$($ty: Lane,)* R: Lane, F: Fn($($ty),*) -> R + Copy>(self, _: F) -> Option<Run> {
                    has_widths(self.0, &[$(width::<$ty>()),*], width::<R>()).then(handler::<$handler<$($ty,)* R, F>>)
                }
            )*
        }
    };
}

lanewise! {
    Unary, unary: a A;
    Binary, binary: a A, b B;
    Ternary, ternary: a A, b B, c C;
    Quaternary, quaternary: a A, b B, c C, extra D;
}

pub(super) fn width<T: Lane>() -> Width {
    match T::BITS {
        1 => Width::Pred,
        64 => Width::Wide,
        _ => Width::Narrow,
    }
}

/// Makes a formula's handler, if the step's slots have the widths that it takes.
#[derive(Clone, Copy)]
struct Fitting<'a>(&'a Step);

pub(super) fn has_widths(step: &Step, inputs: &[Width], output: Width) -> bool {
    step.inputs.iter().map(|slot| slot.width).eq(inputs.iter().copied())
        && matches!(step.outputs[..], [slot] if slot.width == output)
}

struct Logic<const TABLE: u32>;

impl<const TABLE: u32> Handler for Logic<TABLE> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: all three slots are predicates.
        unsafe {
            let op = *now.op;
            for member in core.gang.members().iter() {
                let (a, b) =
                    (read_mask(member.registers(), op.a), read_mask(member.registers(), op.b));
                let terms = [!a & !b, a & !b, !a & b, a & b].into_iter().enumerate();
                let result = terms.fold(
                    0,
                    |all, (bit, term)| if TABLE >> bit & 1 == 1 { all | term } else { all },
                );
                write_mask(member.registers(), op.d, member.parked, result);
            }
            now.next(0, core)
        }
    }
}

fn logic(step: &Step, op: ArithOp) -> Option<Op> {
    let run = match truth_table(op)? {
        0b1010 => handler::<Logic<0b1010>>(),
        0b0101 => handler::<Logic<0b0101>>(),
        0b1000 => handler::<Logic<0b1000>>(),
        0b1110 => handler::<Logic<0b1110>>(),
        _ => handler::<Logic<0b0110>>(),
    };
    let all_predicates =
        step.inputs.iter().chain(&step.outputs).all(|slot| slot.width == Width::Pred);
    all_predicates.then(|| Op::new(run, step))
}

/// Splits a `W` into two `H`s, at slots `d` and `b`.
struct Halves<W, H>(PhantomData<(W, H)>);

impl<W: Lane, H: Lane> Handler for Halves<W, H> {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: `op` checked the slots' widths.
        unsafe {
            let op = *now.op;
            for member in core.gang.members().iter() {
                let whole = read::<W>(member.registers(), op.a);
                write::<S, H>(member.registers(), op.d, member.parked, |lane| {
                    H::from_lane(whole(lane).to_lane())
                });
                write::<S, H>(member.registers(), op.b, member.parked, |lane| {
                    H::from_lane(whole(lane).to_lane() >> H::BITS)
                });
            }
            now.next(0, core)
        }
    }
}

struct GroupId;

impl Handler for GroupId {
    #[inline(always)]
    unsafe fn run<S: Simd>(now: Now, core: &mut Core<'_>) -> Pc {
        // SAFETY: `op` checked that the output is narrow.
        unsafe {
            let op = *now.op;
            for member in core.gang.members().iter() {
                let id = core.group.id[op.extra as usize % 3];
                write::<S, u32>(member.registers(), op.d, member.parked, |_| id);
            }
            now.next(0, core)
        }
    }
}

/// The handler of a step in which each lane computes one value from its own.
pub(super) fn lanewise<K: Kernels<Kernel = Option<Run>> + Copy>(
    step: &Step,
    fitting: K,
) -> Option<Run> {
    match step.action {
        Action::Arith(Arith { ty: Type::Pred, .. }) => None,
        Action::Arith(Arith { op: ArithOp::Move, .. }) => {
            fitting.unary(|a: u32| a).or(fitting.unary(|a: u64| a))
        }
        Action::Arith(Arith { op: ArithOp::Select, .. }) => {
            use std::hint::select_unpredictable as select;
            let narrow = fitting.ternary(|a: u32, b: u32, c: bool| select(c, a, b));
            narrow.or(fitting.ternary(|a: u64, b: u64, c: bool| select(c, a, b)))
        }
        Action::Arith(arith) => wavescope_arith::vectorise(&arith, fitting)?,
        Action::Pack(ty) if ty.bytes() == 1 => {
            fitting.binary(|a: u8, b: u8| u16::from(a) | u16::from(b) << 8)
        }
        Action::Pack(ty) if ty.bytes() == 2 => {
            fitting.binary(|a: u16, b: u16| u32::from(a) | u32::from(b) << 16)
        }
        Action::Pack(ty) if ty.bytes() == 4 => {
            fitting.binary(|a: u32, b: u32| u64::from(a) | u64::from(b) << 32)
        }
        Action::Intrinsic(Intrinsic::EitherOrigin) => fitting.binary(either_origin),
        _ => None,
    }
}

pub(super) fn op(step: &Step) -> Option<Op> {
    let run = match step.action {
        Action::Arith(Arith { op, ty: Type::Pred, .. }) => return logic(step, op),
        Action::Unpack(ty) => {
            let run = match (ty.bytes(), step.inputs[0].width) {
                (1, Width::Narrow) => handler::<Halves<u16, u8>>(),
                (2, Width::Narrow) => handler::<Halves<u32, u16>>(),
                (4, Width::Wide) => handler::<Halves<u64, u32>>(),
                _ => return None,
            };
            let [low, high] = step.outputs[..] else { return None };
            let narrow = low.width == Width::Narrow && high.width == Width::Narrow;
            return narrow.then(|| Op { b: high.offset, ..Op::new(run, step) });
        }
        Action::Special(Special::GroupId(axis)) if has_widths(step, &[], Width::Narrow) => {
            return Some(Op { extra: axis.into(), ..Op::new(handler::<GroupId>(), step) });
        }
        _ => lanewise(step, Fitting(step)),
    };
    Some(Op::new(run?, step))
}
