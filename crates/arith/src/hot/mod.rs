//! The common operations, as formulas that a compiler can vectorise.

/// Hands a formula to the kernels, and makes sure that it is inlined into their loop.
macro_rules! formula {
    ($kernels:ident, |$($input:ident: $ty:ty),*| $body:expr) => {
        formula!(@$($input)*, $kernels, #[inline(always)] |$($input: $ty),*| $body)
    };
    (@$a:ident, $kernels:ident, $formula:expr) => { $kernels.unary($formula) };
    (@$a:ident $b:ident, $kernels:ident, $formula:expr) => { $kernels.binary($formula) };
    (@$a:ident $b:ident $c:ident, $kernels:ident, $formula:expr) => { $kernels.ternary($formula) };
    (@$a:ident $b:ident $c:ident $d:ident, $kernels:ident, $formula:expr) => { $kernels.quaternary($formula) };
}

mod approximate;
mod convert;
mod float;
mod half;
mod integer;
mod rounding;

use crate::Kernels;
use wavescope_ir::{Arith, ArithOp, Type};

/// Hands `kernels` the formula of a common operation. Rarer ones have only
/// [`evaluate`](crate::evaluate).
///
/// Where the sign makes no difference to a result, signed and unsigned types share a formula. Only
/// a conversion's result has the type that extends it rightly into a wider register.
pub fn vectorise<K: Kernels>(arith: &Arith, kernels: K) -> Option<K::Kernel> {
    match (arith.op, arith.ty) {
        (ArithOp::Convert { from }, _) => convert::formula(arith, from, kernels),
        _ if arith.saturate => None,
        (_, Type::F32) if arith.flush => float::single::<K, true>(arith, kernels),
        (_, Type::F32) => float::single::<K, false>(arith, kernels),
        _ if arith.flush => None,
        (_, Type::F64) => float::double(arith, kernels),
        (_, Type::F16 | Type::F16x2 | Type::BF16 | Type::BF16x2) => half::formula(arith, kernels),
        _ => integer::formula(arith, kernels),
    }
}
