//! The less common operations on integers and bits, for any width.

use crate::extend;
use wavescope_ir::ArithOp::*;
use wavescope_ir::{Arith, Comparison, Type};

pub fn saturate(value: i128, ty: Type) -> i128 {
    let highest = i128::from(ty.mask() >> u32::from(ty.is_signed()));
    value.clamp(if ty.is_signed() { !highest } else { 0 }, highest)
}

/// Whether a comparison holds of two values with this order.
pub fn holds(comparison: Comparison, order: Option<std::cmp::Ordering>) -> bool {
    use Comparison::*;
    let Some(order) = order else {
        return !matches!(comparison, Eq | Ne | Lt | Le | Gt | Ge | Ordered);
    };
    match comparison {
        Eq | EqUnordered => order.is_eq(),
        Ne | NeUnordered => order.is_ne(),
        Lt | LtUnordered => order.is_lt(),
        Le | LeUnordered => order.is_le(),
        Gt | GtUnordered => order.is_gt(),
        Ge | GeUnordered => order.is_ge(),
        Ordered => true,
        Unordered => false,
    }
}

fn ones(count: i128) -> i128 {
    (1 << count) - 1
}

pub fn evaluate(arith: &Arith, inputs: [u64; 4]) -> u64 {
    let ty = arith.ty;
    let width = i128::from(ty.mask().count_ones());
    let [a, b, c, _] = std::array::from_fn(|index| extend(inputs[index], arith.input_type(index)));
    let limit = |amount: i128, clamp| if clamp { (amount & ones(32)).min(32) } else { amount & 31 };
    let place = |bit: i128| if width == 32 { bit & 0xff } else { bit }.min(width);
    let low_24 = |value: i128| if ty.is_signed() { value << 104 >> 104 } else { value & ones(24) };
    let result = match arith.op {
        Add => a + b,
        Sub => a - b,
        Mul | MulWide => a.wrapping_mul(b),
        MulAdd | MulAddWide => a.wrapping_mul(b).wrapping_add(c),
        MulHigh => a.wrapping_mul(b) >> width,
        Mul24 { high } => (low_24(a) * low_24(b)) >> if high { 16 } else { 0 },
        Div => a.checked_div(b).unwrap_or(-1),
        Rem => a.checked_rem(b).unwrap_or(-1),
        Neg => -a,
        Abs => a.abs(),
        Distance => (a - b).abs(),
        Min => a.min(b),
        Max => a.max(b),
        Relu => a.max(0),
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Not => !a,
        ShiftLeft => a << b.min(width),
        ShiftRight => a >> b.min(width),
        Compare(comparison) => holds(comparison, Some(a.cmp(&b))).into(),
        CountOnes => a.count_ones().into(),
        LeadingZeros => width - i128::from(128 - a.leading_zeros()),
        ReverseBits => ((a as u64).reverse_bits() >> (64 - width)).into(),
        FindLeading { from_top } => match a.max(!a).checked_ilog2() {
            Some(place) if from_top => width - 1 - i128::from(place),
            Some(place) => place.into(),
            None => -1,
        },
        FindNthSet => find_nth_set(a as u32, b as u32, c as i32),
        BitFieldExtract => field(a >> place(b), place(c), ty),
        Extend { clamp } => field(a, limit(b, clamp), ty),
        BitMask { clamp } => ones(limit(b, clamp)) << limit(a, clamp),
        DotHalves { signed_b, high } => (0..2).fold(c, |sum, index| {
            let byte = b >> (8 * index + if high { 16 } else { 0 });
            sum + field(a >> (16 * index), 16, ty)
                * field(byte, 8, if signed_b { Type::S8 } else { Type::U8 })
        }),
        op => unreachable!("{op:?} does not exist for {ty:?}"),
    };
    (if arith.saturate { saturate(result, ty) } else { result }) as u64
}

/// The low `length` bits, extended with the sign that `ty` has.
fn field(value: i128, length: i128, ty: Type) -> i128 {
    if ty.is_signed() && length > 0 {
        value << (128 - length) >> (128 - length)
    } else {
        value & ones(length)
    }
}

fn find_nth_set(mask: u32, base: u32, offset: i32) -> i128 {
    let steps = if offset == 0 { 1 } else { 32 };
    let places = (0..steps).map(|step| i128::from(base) + if offset < 0 { -step } else { step });
    let mut set =
        places.take_while(|place| (0..32).contains(place)).filter(|&place| mask >> place & 1 != 0);
    set.nth(offset.unsigned_abs().saturating_sub(1) as usize).unwrap_or(-1)
}
