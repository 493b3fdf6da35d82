//! Reads the opcode tables.
//!
//! A table has a `[section]` for each form. In it, a line gives a signature, and the indented lines below list
//! `opcode:mnemonic` for all that share it. A signature has these words:
//!
//! | Word | Meaning |
//! |---|---|
//! | `Src0(sv,2,F64,neg61)` | An operand: its field, the [`Class`]es that it takes, and its registers (`1/2` by wave size). Then its type, and the bits that modify it |
//! | `=` | The operands so far are destinations |
//! | `_e32` | The mnemonic's suffix |
//! | `live=8000` | The other bits that have a meaning |
//! | `fixed=ff00/100` | Bits that must have this value |

use crate::layout::{Field, Form, Layout};
use crate::source::Class;
use crate::{Target, Type};
use std::collections::HashMap;
use std::sync::OnceLock;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Slot {
    pub field: Field,
    /// The letters of [`Class`]es.
    pub classes: &'static str,
    /// For waves of 32 and of 64.
    pub counts: [u8; 2],
    pub ty: Type,
    /// The bits that turn each of these on.
    pub neg: u128,
    pub abs: u128,
    pub sext: u128,
    pub acc: u128,
}

impl Slot {
    pub fn takes(&self, class: Class) -> bool {
        self.classes.as_bytes().contains(&(class as u8))
    }
}

#[derive(Default)]
pub struct Signature {
    pub slots: Vec<Slot>,
    pub destinations: u8,
    pub suffix: &'static str,
    pub live: u128,
    pub fixed_mask: u128,
    pub fixed_value: u128,
}

pub struct Section {
    pub layout: Layout,
    signatures: Vec<Signature>,
    opcodes: HashMap<u32, (&'static str, usize)>,
}

impl Section {
    pub fn of(target: Target, form: Form) -> &'static Section {
        static TABLES: [OnceLock<HashMap<Form, Section>>; 4] = [const { OnceLock::new() }; 4];
        &TABLES[target as usize].get_or_init(|| read(target).expect("the table is well formed"))
            [&form]
    }

    pub fn look_up(&self, opcode: u32) -> Option<(&'static str, &Signature)> {
        self.opcodes
            .get(&opcode)
            .map(|&(mnemonic, signature)| (mnemonic, &self.signatures[signature]))
    }
}

fn read(target: Target) -> Option<HashMap<Form, Section>> {
    let text = match target {
        Target::Gfx90a => include_str!("../tables/gfx90a.txt"),
        Target::Gfx942 => include_str!("../tables/gfx942.txt"),
        Target::Gfx1030 => include_str!("../tables/gfx1030.txt"),
        Target::Gfx1100 => include_str!("../tables/gfx1100.txt"),
    };
    let section = |form: Form| {
        let mut section = Section {
            layout: Layout::new(target, form),
            signatures: vec![],
            opcodes: HashMap::new(),
        };
        let (_, rest) = text.split_once(&format!("[{}]", form.name()))?;
        for line in rest.split('[').next()?.lines().filter(|line| !line.is_empty()) {
            if !line.starts_with(' ') {
                section.signatures.push(signature(line)?);
                continue;
            }
            for entry in line.split_whitespace() {
                let (opcode, mnemonic) = entry.split_once(':')?;
                section
                    .opcodes
                    .insert(opcode.parse().ok()?, (mnemonic, section.signatures.len() - 1));
            }
        }
        Some((form, section))
    };
    Form::all(target).map(section).collect()
}

fn signature(line: &'static str) -> Option<Signature> {
    let hex = |digits| u128::from_str_radix(digits, 16).ok();
    let mut signature = Signature::default();
    for word in line.split_whitespace() {
        match word.split_once('=') {
            Some(("", _)) => signature.destinations = signature.slots.len() as u8,
            Some(("live", bits)) => signature.live = hex(bits)?,
            Some((_, fixed)) => {
                let (mask, value) = fixed.split_once('/')?;
                (signature.fixed_mask, signature.fixed_value) = (hex(mask)?, hex(value)?);
            }
            None if word.starts_with('_') => signature.suffix = word,
            None => signature.slots.push(slot(word)?),
        }
    }
    Some(signature)
}

fn slot(word: &'static str) -> Option<Slot> {
    let mut parts = word.strip_suffix(')')?.split(['(', ',']);
    let (name, classes, counts) = (parts.next()?, parts.next()?, parts.next()?);
    let (narrow, wide) = counts.split_once('/').unwrap_or((counts, counts));
    let mut slot = Slot {
        field: Field::OPERANDS.iter().find(|field| field.1 == name)?.0,
        classes,
        counts: [narrow.parse().ok()?, wide.parse().ok()?],
        ty: Type::B32,
        neg: 0,
        abs: 0,
        sext: 0,
        acc: 0,
    };
    for part in parts {
        let (name, number) = part.split_at(part.find(|letter: char| letter.is_ascii_digit())?);
        let bit = 1 << number.parse::<u8>().ok()?;
        match (name, part) {
            ("neg", _) => slot.neg = bit,
            ("abs", _) => slot.abs = bit,
            ("sext", _) => slot.sext = bit,
            ("acc", _) => slot.acc = bit,
            (_, "I16") => slot.ty = Type::I16,
            (_, "F16") => slot.ty = Type::F16,
            (_, "Bf16") => slot.ty = Type::Bf16,
            (_, "PackedI16") => slot.ty = Type::PackedI16,
            (_, "PackedF16") => slot.ty = Type::PackedF16,
            (_, "PackedBf16") => slot.ty = Type::PackedBf16,
            (_, "B64") => slot.ty = Type::B64,
            (_, "I64") => slot.ty = Type::I64,
            (_, "F64") => slot.ty = Type::F64,
            _ => return None,
        }
    }
    Some(slot)
}
