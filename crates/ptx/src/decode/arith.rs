//! Integer, bit and floating-point arithmetic, and comparisons.

use super::{Carrying, Condition, Form, Modifiers};
use wavescope_ir::ArithOp::*;
use wavescope_ir::Type::*;
use wavescope_ir::{Arith, ArithOp, Comparison, FloatClass, Rounding, Type};

const SCALARS: &[Type] = &[U16, U32, U64, S16, S32, S64, F32, F64];

pub fn decode(name: &str, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    if name == "mov" {
        let (count, wide) = (modifiers.vector(), modifiers.flag("b128"));
        return Some(Form::Move { ty: if wide { U64 } else { modifiers.ty()? }, count, wide });
    }
    let ty = modifiers.ty()?;
    let form = match (name, ty) {
        ("setp", _) => Form::SetPredicate(condition(ty, modifiers)?),
        ("set", _) => set(ty, modifiers)?,
        ("selp", _) if SCALARS.contains(&ty) => plain(Select, ty),
        ("slct", _) if SCALARS.contains(&ty) => {
            let compare = Arith::new(Compare(Comparison::Ge), modifiers.ty_in(&[S32, F32])?);
            Form::SelectBySign { compare: Arith { flush: modifiers.flag("ftz"), ..compare }, ty }
        }
        (_, Pred | U16 | U32 | U64) if let Some(op) = logic(name) => plain(op, ty),
        (_, U16x2 | S16x2) => match name {
            "add" => plain(Add, ty),
            _ => integer_extreme(name, ty, modifiers)?,
        },
        (_, F16 | F16x2 | BF16 | BF16x2 | F32 | F64) => float(name, ty, modifiers)?,
        (_, U16 | U32 | U64 | S16 | S32 | S64) => integer(name, ty, modifiers)?,
        _ => return None,
    };
    Some(form)
}

fn plain(op: ArithOp, ty: Type) -> Form {
    Form::Arith(Arith::new(op, ty))
}

pub fn with_relu(arith: Arith, modifiers: &mut Modifiers<'_>) -> Form {
    if modifiers.flag("relu") {
        Form::Chain(arith, Arith::new(Relu, arith.ty))
    } else {
        Form::Arith(arith)
    }
}

fn logic(name: &str) -> Option<ArithOp> {
    Some(match name {
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "not" => Not,
        _ => return None,
    })
}

fn condition(ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Condition> {
    let of_floats = matches!(ty, F16 | F16x2 | BF16 | BF16x2 | F32 | F64);
    (of_floats || SCALARS.contains(&ty)).then_some(())?;
    let compare = Arith::new(Compare(modifiers.comparison(of_floats)?), ty);
    Some(Condition {
        compare: Arith { flush: modifiers.flag("ftz") && of_floats && ty != F64, ..compare },
        combine: modifiers.one_of(&[("and", And), ("or", Or), ("xor", Xor)]),
    })
}

fn set(ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let condition = condition(modifiers.ty()?, modifiers)?;
    let truth = match (ty, condition.compare.ty.is_packed()) {
        (F32, false) => 0x3f80_0000,
        (F16, false) | (F16x2, true) => 0x3c00,
        (BF16, false) | (BF16x2, true) => 0x3f80,
        (U16 | S16, false) | (U32 | S32, true) => 0xffff,
        (U32 | S32, false) => 0xffff_ffff,
        _ => return None,
    };
    Some(Form::Set { condition, ty: Type::unsigned(ty.bytes()), truth })
}

fn integer_extreme(name: &str, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let op = match name {
        "min" => Min,
        "max" => Max,
        _ => return None,
    };
    Some(with_relu(Arith::new(op, ty), modifiers))
}

fn integer(name: &str, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let carry_in = matches!(name, "addc" | "subc" | "madc");
    let carry_out = modifiers.flag("cc");
    if carry_in || carry_out {
        let (product, subtract) = match name {
            "add" | "addc" => (None, false),
            "sub" | "subc" => (None, true),
            "mad" | "madc" => {
                (Some(Arith::new(modifiers.one_of(&[("lo", Mul), ("hi", MulHigh)])?, ty)), false)
            }
            _ => return None,
        };
        let ty = Type::unsigned(ty.bytes());
        return Some(Form::Carrying(Carrying { ty, product, subtract, carry_in, carry_out }));
    }
    let mut saturating =
        |op| Arith { saturate: ty == S32 && modifiers.flag("sat"), ..Arith::new(op, ty) };
    Some(match name {
        "add" => Form::Arith(saturating(Add)),
        "sub" => Form::Arith(saturating(Sub)),
        "mad" | "mad24" => {
            let add = saturating(Add);
            match product(name == "mad24", ty, modifiers)? {
                Mul if !add.saturate => plain(MulAdd, ty),
                MulWide if !add.saturate => plain(MulAddWide, ty),
                Mul | MulWide => return None,
                op => Form::Chain(Arith::new(op, ty), add),
            }
        }
        "mul" | "mul24" => plain(product(name == "mul24", ty, modifiers)?, ty),
        "sad" => Form::Chain(Arith::new(Distance, ty), Arith::new(Add, ty)),
        "div" => plain(Div, ty),
        "rem" => plain(Rem, ty),
        "neg" if ty.is_signed() => plain(Neg, ty),
        "abs" if ty.is_signed() => plain(Abs, ty),
        "min" | "max" => integer_extreme(name, ty, modifiers)?,
        "shl" => plain(ShiftLeft, ty),
        "shr" => plain(ShiftRight, ty),
        "cnot" => Form::IsZero(ty),
        _ if ty.bytes() >= 4 => bits(name, ty, modifiers)?,
        _ => return None,
    })
}

fn product(of_24_bits: bool, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<ArithOp> {
    if of_24_bits {
        let high = modifiers.one_of(&[("lo", false), ("hi", true)])?;
        return (ty.bytes() == 4).then_some(Mul24 { high });
    }
    let op = modifiers.one_of(&[("lo", Mul), ("hi", MulHigh), ("wide", MulWide)])?;
    (op != MulWide || ty.bytes() < 8).then_some(op)
}

fn bits(name: &str, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let mut clamp = || modifiers.one_of(&[("clamp", true), ("wrap", false)]);
    let op = match (name, ty) {
        ("bfe", _) => BitFieldExtract,
        ("bfind", _) => FindLeading { from_top: modifiers.flag("shiftamt") },
        ("bfi", U32 | U64) => BitFieldInsert,
        ("popc", U32 | U64) => CountOnes,
        ("clz", U32 | U64) => LeadingZeros,
        ("brev", U32 | U64) => ReverseBits,
        ("fns", U32) => FindNthSet,
        ("lop3", U32) => match modifiers.one_of(&[("and", And), ("or", Or)]) {
            Some(combine) => return Some(Form::TruthTableAnd(combine)),
            None => TruthTable,
        },
        ("bmsk", U32) => BitMask { clamp: clamp()? },
        ("szext", U32 | S32) => Extend { clamp: clamp()? },
        ("shf", U32) => {
            let clamp = clamp()?;
            modifiers.one_of(&[("l", FunnelLeft { clamp }), ("r", FunnelRight { clamp })])?
        }
        ("dp4a", U32 | S32) => DotBytes { signed_b: modifiers.ty_in(&[U32, S32])? == S32 },
        ("dp2a", U32 | S32) => DotHalves {
            signed_b: modifiers.ty_in(&[U32, S32])? == S32,
            high: modifiers.one_of(&[("lo", false), ("hi", true)])?,
        },
        ("prmt", U32) => {
            let table = modifiers.one_of(&[
                ("f4e", 0x6543_5432_4321_3210),
                ("b4e", 0x0123_7012_6701_5670),
                ("rc8", 0x3333_2222_1111_0000),
                ("ecl", 0x3333_3222_3211_3210),
                ("ecr", 0x3210_2210_1110_0000),
                ("rc16", 0x3232_1010_3232_1010),
            ]);
            return Some(table.map_or(plain(Permute, ty), Form::PermuteByTable));
        }
        _ => return None,
    };
    Some(plain(op, ty))
}

fn float(name: &str, ty: Type, modifiers: &mut Modifiers<'_>) -> Option<Form> {
    let op = match (name, ty) {
        ("add", _) => Add,
        ("sub", _) => Sub,
        ("mul", _) => Mul,
        ("fma" | "mad", _) => MulAdd,
        ("neg", _) => Neg,
        ("abs", _) => Abs,
        ("min" | "max", _) => {
            let (keep_nan, xor_sign) =
                (modifiers.flag("NaN"), modifiers.flag("xorsign") && modifiers.flag("abs"));
            match (name == "max", keep_nan || xor_sign) {
                (largest, true) => Extreme { largest, keep_nan, xor_sign },
                (true, false) => Max,
                (false, false) => Min,
            }
        }
        ("div", F32 | F64) => Div,
        ("rcp", F32 | F64) => Reciprocal,
        ("sqrt", F32 | F64) => SquareRoot,
        ("rsqrt", F32 | F64) => ReciprocalSquareRoot,
        ("copysign", F32 | F64) => CopySign,
        ("testp", F32 | F64) => Test(modifiers.one_of(&[
            ("finite", FloatClass::Finite),
            ("infinite", FloatClass::Infinite),
            ("number", FloatClass::Number),
            ("notanumber", FloatClass::NotANumber),
            ("normal", FloatClass::Normal),
            ("subnormal", FloatClass::Subnormal),
        ])?),
        ("sin", F32) => Sin,
        ("cos", F32) => Cos,
        ("lg2", F32) => Log2,
        ("ex2", _) if ty != F64 => Exp2,
        ("tanh", _) if ty != F64 => Tanh,
        _ => return None,
    };
    let rounding = match op {
        Div | Reciprocal | SquareRoot if modifiers.flag("approx") => Some(Rounding::Approximate),
        // The exact quotient is within the error that `.full` allows.
        Div if modifiers.flag("full") => None,
        Add | Sub | Mul | MulAdd if !matches!(ty, F32 | F64) => {
            modifiers.one_of(&[("rn", Rounding::NearestEven)])
        }
        Add | Sub | Mul | MulAdd | Div | Reciprocal | SquareRoot => modifiers.rounding(),
        ReciprocalSquareRoot | Sin | Cos | Log2 | Exp2 | Tanh => {
            Some(modifiers.one_of(&[("approx", Rounding::Approximate)])?)
        }
        _ => None,
    };
    let rounding = rounding.unwrap_or(Rounding::NearestEven);
    let flush = modifiers.flag("ftz") && (ty != F64 || rounding == Rounding::Approximate);
    let arith = Arith { op, ty, rounding, flush, saturate: modifiers.flag("sat") };
    let is_in_turns = matches!(op, Sin | Cos) && modifiers.flag("2pi");
    Some(if is_in_turns { Form::InTurns(arith) } else { with_relu(arith, modifiers) })
}
