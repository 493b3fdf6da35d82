//! Conversions between types.

use super::arith::with_relu;
use super::{Form, Modifiers};
use wavescope_ir::Rounding::*;
use wavescope_ir::Type::*;
use wavescope_ir::{Arith, ArithOp, Type};

fn is_number(ty: Type) -> bool {
    ty.is_integer() || matches!(ty, F16 | BF16 | F32 | F64)
}

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    if name != "cvt" {
        return None;
    }
    if modifiers.flag("pack") {
        return pack(modifiers);
    }
    let (ty, from) = (modifiers.ty()?, modifiers.ty()?);
    match (ty, from) {
        (F16x2 | BF16x2 | TF32 | E4M3x2 | E5M2x2, F32)
        | (E4M3x2 | E5M2x2, F16x2)
        | (F16x2, E4M3x2 | E5M2x2) => {}
        _ if is_number(ty) && is_number(from) => {}
        _ => return None,
    }
    let to_whole =
        modifiers.one_of(&[("rni", NearestEven), ("rzi", Zero), ("rmi", Down), ("rpi", Up)]);
    let op = if to_whole.is_some() && !ty.is_integer() {
        (ty == from).then_some(ArithOp::Round)?
    } else if !ty.is_integer() && !from.is_integer() && modifiers.flag("satfinite") {
        ArithOp::ConvertFinite { from }
    } else {
        ArithOp::Convert { from }
    };
    let rounding = to_whole
        .or_else(|| modifiers.rounding())
        .or_else(|| modifiers.one_of(&[("rna", NearestAway)]));
    let arith = Arith {
        op,
        ty,
        rounding: rounding.unwrap_or(NearestEven),
        flush: modifiers.flag("ftz"),
        saturate: modifiers.flag("sat"),
    };
    Some(with_relu(arith, modifiers))
}

fn pack(modifiers: &mut Modifiers<'_>) -> Option<Form> {
    modifiers.require("sat")?;
    modifiers.require("s32")?;
    let (sign, bits) = modifiers.take(|part| part.split_at_checked(1))?;
    let bits = bits.parse().ok().filter(|bits| matches!(bits, 2 | 4 | 8 | 16))?;
    modifiers.flag("b32");
    matches!(sign, "s" | "u").then_some(Form::PackClamped { bits, signed: sign == "s" })
}
