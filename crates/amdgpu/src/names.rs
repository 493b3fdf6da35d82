//! Reads the types off a mnemonic, which lets one entry of a table serve them all.

use wavescope_ir::{Comparison, Type};

/// As in `mad` with `u64` and `u32`.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    /// Without the prefix of its unit.
    pub stem: &'static str,
    pub result: Type,
    pub source: Type,
    /// Of a source, or of its elements.
    pub source_bits: u32,
}

fn parse_type(token: &str) -> Option<(Type, u32)> {
    use Type::*;
    let (letters, digits) = token.split_at(token.find(|it: char| it.is_ascii_digit())?);
    let bits = digits.parse().ok()?;
    let ty = match (letters, bits) {
        ("f", 16) => F16,
        ("f", 32) => F32,
        ("f", 64) => F64,
        ("bf", 16) => BF16,
        ("i", 4 | 8) => S8,
        ("i", 16) => S16,
        ("i", 24 | 32) => S32,
        ("i", 64) => S64,
        ("b" | "u" | "iu", 4 | 8 | 16 | 24 | 32 | 64) => Type::unsigned(bits / 8),
        _ => return None,
    };
    Some((ty, bits))
}

impl Name {
    pub fn new(mnemonic: &'static str) -> Name {
        let rest = mnemonic.split_once('_').map_or(mnemonic, |it| it.1);
        let stem = rest.strip_prefix("dual_").unwrap_or(rest);
        let last_type = |stem: &'static str| {
            let (rest, token) = stem.rsplit_once('_')?;
            Some((rest, parse_type(token)?))
        };
        let (stem, (source, source_bits)) = last_type(stem).unwrap_or((stem, (Type::U32, 32)));
        let (stem, (result, _)) = last_type(stem).unwrap_or((stem, (source, 0)));
        Name { stem, result, source, source_bits }
    }
}

pub fn is_float(ty: Type) -> bool {
    matches!(ty, Type::F16 | Type::BF16 | Type::F32 | Type::F64)
}

pub fn comparison(name: &str) -> Option<Comparison> {
    use Comparison::*;
    Some(match name {
        "eq" => Eq,
        "lg" | "ne" => Ne,
        "lt" => Lt,
        "le" => Le,
        "gt" => Gt,
        "ge" => Ge,
        "o" => Ordered,
        "u" => Unordered,
        "neq" => NeUnordered,
        "nlg" => EqUnordered,
        "nlt" => GeUnordered,
        "nle" => GtUnordered,
        "ngt" => LeUnordered,
        "nge" => LtUnordered,
        _ => return None,
    })
}
