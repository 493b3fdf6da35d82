//! The modifiers of a mnemonic, which decoders take one by one in any order.

use smallvec::SmallVec;
use wavescope_ir::{Comparison, Rounding, Scope, Type};

const MAX_MODIFIERS: usize = 16;

pub fn type_named(name: &str) -> Option<Type> {
    Some(match name {
        "pred" => Type::Pred,
        "b8" | "u8" => Type::U8,
        "b16" | "u16" => Type::U16,
        "b32" | "u32" => Type::U32,
        "b64" | "u64" => Type::U64,
        "s8" => Type::S8,
        "s16" => Type::S16,
        "s32" => Type::S32,
        "s64" => Type::S64,
        "u16x2" => Type::U16x2,
        "s16x2" => Type::S16x2,
        "f16" => Type::F16,
        "f16x2" => Type::F16x2,
        "bf16" => Type::BF16,
        "bf16x2" => Type::BF16x2,
        "tf32" => Type::TF32,
        "f32" => Type::F32,
        "f64" => Type::F64,
        "e4m3x2" => Type::E4M3x2,
        "e5m2x2" => Type::E5M2x2,
        _ => return None,
    })
}

#[derive(Clone)]
pub struct Modifiers<'a>(SmallVec<[&'a str; 8]>);

impl<'a> Modifiers<'a> {
    pub fn split(mnemonic: &'a str) -> Option<(&'a str, Self)> {
        let mut parts = mnemonic.split('.').map(str::trim);
        let (name, rest) = (parts.next()?, Modifiers(parts.collect()));
        (rest.0.len() <= MAX_MODIFIERS).then_some((name, rest))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Takes the first modifier that `meaning` knows.
    pub fn take<T>(&mut self, meaning: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.0.iter().enumerate().find_map(|(index, part)| Some((index, meaning(part)?)))?;
        self.0.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[(name, ())]).is_some()
    }

    pub fn require(&mut self, name: &str) -> Option<()> {
        self.flag(name).then_some(())
    }

    pub fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|part| choices.iter().find(|(name, _)| *name == part).map(|&(_, value)| value))
    }

    pub fn ty(&mut self) -> Option<Type> {
        self.take(type_named)
    }

    /// The next type, if it is one of these.
    pub fn ty_in(&mut self, allowed: &[Type]) -> Option<Type> {
        self.ty().filter(|ty| allowed.contains(ty))
    }

    pub fn vector(&mut self) -> u8 {
        self.one_of(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1)
    }

    pub fn rounding(&mut self) -> Option<Rounding> {
        use Rounding::*;
        self.one_of(&[("rn", NearestEven), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    pub fn scope(&mut self) -> Option<Scope> {
        use Scope::*;
        self.one_of(&[
            ("cta", Group),
            ("cluster", Cluster),
            ("gpu", Device),
            ("gl", Device),
            ("sys", System),
        ])
    }

    pub fn comparison(&mut self, of_floats: bool) -> Option<Comparison> {
        use Comparison::*;
        let common =
            self.one_of(&[("eq", Eq), ("ne", Ne), ("lt", Lt), ("le", Le), ("gt", Gt), ("ge", Ge)]);
        if common.is_some() {
            common
        } else if of_floats {
            self.one_of(&[
                ("equ", EqUnordered),
                ("neu", NeUnordered),
                ("ltu", LtUnordered),
                ("leu", LeUnordered),
                ("gtu", GtUnordered),
                ("geu", GeUnordered),
                ("num", Ordered),
                ("nan", Unordered),
            ])
        } else {
            self.one_of(&[("lo", Lt), ("ls", Le), ("hi", Gt), ("hs", Ge)])
        }
    }
}
