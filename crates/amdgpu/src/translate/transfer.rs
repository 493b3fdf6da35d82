//! What a memory instruction does, whichever unit runs it and however the target spells it.

use wavescope_ir::{AtomicOp, Type};

/// What moves between memory and registers.
#[derive(Clone, Copy, Debug)]
pub struct Data {
    /// Words, unless there is just one smaller value.
    pub ty: Type,
    pub words: usize,
    /// The first bit of the half that it goes to or comes from, if the other half is not involved.
    pub half: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum Transfer {
    Load(Data),
    Store(Data),
    /// The operand is negated first if it subtracts.
    Atomic {
        op: AtomicOp,
        ty: Type,
        subtracts: bool,
    },
}

fn data(tokens: &[&str]) -> Option<Data> {
    let size = |token: &&str| {
        Some(match *token {
            "ubyte" | "byte" | "u8" | "b8" => (Type::U8, 1),
            "sbyte" | "i8" => (Type::S8, 1),
            "ushort" | "short" | "u16" | "b16" => (Type::U16, 1),
            "sshort" | "i16" => (Type::S16, 1),
            "dword" => (Type::U32, 1),
            _ if let Some(count) = token.strip_prefix("dwordx") => (Type::U32, count.parse().ok()?),
            _ => (Type::U32, token.strip_prefix('b')?.parse::<usize>().ok()? / 32),
        })
    };
    let (ty, words) = tokens.iter().find_map(size).filter(|_| !tokens.contains(&"addtid"))?;
    Some(Data {
        ty,
        words,
        half: tokens.contains(&"d16").then_some(if tokens.contains(&"hi") { 16 } else { 0 }),
    })
}

fn atomic(tokens: &[&str]) -> Option<Transfer> {
    use AtomicOp::*;
    let (is_packed, name) =
        (tokens.contains(&"pk"), *tokens.iter().find(|it| !["atomic", "pk"].contains(it))?);
    let ty = match (*tokens.last()?, is_packed) {
        ("f16", true) => Type::F16x2,
        ("bf16", true) => Type::BF16x2,
        ("f32", _) => Type::F32,
        ("f64", _) => Type::F64,
        ("i32", _) => Type::S32,
        ("i64", _) => Type::S64,
        (last, _) => {
            let choices = match name {
                "fmin" | "fmax" => [Type::F32, Type::F64],
                "smin" | "smax" => [Type::S32, Type::S64],
                _ => [Type::U32, Type::U64],
            };
            choices[usize::from(matches!(last, "x2" | "u64" | "b64"))]
        }
    };
    let op = match name {
        "add" if ty == Type::F32 => AddWithSubnormals,
        "add" | "sub" => Add,
        "min" | "smin" | "umin" | "fmin" => Min,
        "max" | "smax" | "umax" | "fmax" => Max,
        "and" => And,
        "or" => Or,
        "xor" => Xor,
        "inc" => Increment,
        "dec" => Decrement,
        "swap" | "wrxchg" | "storexchg" if !tokens.contains(&"2addr") => Exchange,
        "cmpswap" | "cmpst" | "cmpstore" if ty.is_integer() => CompareExchange,
        _ => return None,
    };
    Some(Transfer::Atomic { op, ty, subtracts: name == "sub" })
}

impl Transfer {
    pub fn of(mnemonic: &str) -> Option<Transfer> {
        let tokens: Vec<&str> = mnemonic.split('_').skip(1).filter(|&it| it != "buffer").collect();
        match *tokens.first()? {
            "load" | "read" | "read2" | "read2st64" => data(&tokens).map(Transfer::Load),
            "store" | "write" | "write2" | "write2st64" => data(&tokens).map(Transfer::Store),
            _ => atomic(&tokens),
        }
    }
}
