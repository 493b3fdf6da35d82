//! Decodes one instruction by its table's signature, and applies the rules by which its modifiers change its operands.

use crate::layout::{Extension, Field, Form, Layout, Variant};
use crate::source::{self, Class};
use crate::table::{Section, Signature, Slot};
use crate::{
    Dpp, DppControl, Encoding, Instruction, Modifiers, Operand, OutputModifier, Sdwa, Select,
    Target,
};
use crate::{Type, Unknown, Unused, Value};

/// Decodes the instruction at the start of `bytes`, which lie at `address`. `wave_size` is 32 or 64.
pub fn decode(
    target: Target,
    wave_size: u32,
    bytes: &[u8],
    address: u64,
) -> Result<Instruction, Unknown> {
    let mut padded = [0; 16];
    let length = bytes.len().min(padded.len());
    padded[..length].copy_from_slice(&bytes[..length]);
    let bits = u128::from_le_bytes(padded);
    let form = Form::of(target, bits);
    let is_wide = wave_size == 64 || target.generation() == 9;
    let part = |form| Decoder::new(target, is_wide, form, bits)?.instruction(address);
    let whole = |form: Form| {
        let mut instruction = part(form)?;
        if form.encoding == Encoding::Vopd {
            let mut second = part(Form { variant: Variant::Y, ..form }).filter(|_| !is_wide)?;
            instruction.size = instruction.size.max(second.size);
            second.size = instruction.size;
            instruction.dual = Some(Box::new(second));
        }
        Some(instruction)
    };
    // What has no source, such as `v_nop`, may hold anything in its place.
    let exists = |form| Decoder::new(target, is_wide, form, bits).is_some();
    let found = form.and_then(|form| {
        whole(if exists(form) { form } else { Form { extension: Extension::Plain, ..form } })
    });
    found.filter(|instruction| usize::from(instruction.size) <= length).ok_or_else(|| {
        let size = form.map_or(8, Form::size);
        Unknown { address, bytes: bytes[..length.min(size.into())].to_vec() }
    })
}

struct Decoder {
    target: Target,
    is_wide: bool,
    layout: &'static Layout,
    mnemonic: &'static str,
    signature: &'static Signature,
    bits: u128,
}

impl Decoder {
    fn new(target: Target, is_wide: bool, form: Form, bits: u128) -> Option<Decoder> {
        let section = Section::of(target, form);
        let (mnemonic, signature) = section.look_up(section.layout.get(bits, Field::Opcode))?;
        let decoder =
            Decoder { target, is_wide, layout: &section.layout, mnemonic, signature, bits };
        (bits & signature.fixed_mask == signature.fixed_value).then_some(decoder)
    }

    fn instruction(&self, address: u64) -> Option<Instruction> {
        let form = self.layout.form;
        let mut modifiers = self.modifiers()?;
        let mut operands = Vec::with_capacity(self.signature.slots.len());
        let mut destinations = self.signature.destinations;
        let is_atomic = self.mnemonic.contains("_atomic_");
        for slot in &self.signature.slots {
            let is_result =
                slot.field == Field::Vdst || slot.field == Field::Data0 && destinations > 0;
            if is_result && modifiers.lds {
                destinations = (self.bits & slot.acc == 0 && !modifiers.tfe).then_some(0)?;
            } else if slot.field == Field::Vdst && is_atomic && !modifiers.glc {
                destinations = 0;
            } else {
                operands.push(self.operand(slot, &mut modifiers)?);
            }
        }
        if is_atomic && modifiers.glc {
            destinations = 1;
        }
        let is_literal =
            |operand: &Operand| matches!(operand.value, Value::Constant { literal: true, .. });
        let literal = operands.iter().any(is_literal).then(|| self.literal());
        Some(Instruction {
            target: self.target,
            address,
            size: form.size() + if literal.is_some() { 4 } else { 0 },
            mnemonic: self.mnemonic,
            suffix: self.signature.suffix,
            encoding: form.encoding,
            operands,
            destinations,
            modifiers,
            literal,
            dual: None,
        })
    }

    fn literal(&self) -> u32 {
        (self.bits >> (self.layout.form.size() * 8)) as u32
    }

    /// A field that is no operand. Bits that mean nothing to this opcode read as zero.
    fn modifier(&self, field: Field) -> u32 {
        self.layout.get(self.bits & (self.signature.live | self.signature.fixed_mask), field)
    }

    fn flag(&self, field: Field) -> bool {
        self.modifier(field) != 0
    }

    fn operand(&self, slot: &Slot, modifiers: &mut Modifiers) -> Option<Operand> {
        use {Encoding::*, Field::*};
        let form = self.layout.form;
        let field = self.layout.get(self.bits, slot.field);
        let mut code = field * self.layout.scale(slot.field);
        let mut count = slot.counts[usize::from(self.is_wide)];
        let mut ty = slot.ty;
        let has_saddr = self.layout.get(self.bits, Saddr) != source::off_code(self.target);
        match (slot.field, form.encoding) {
            _ if slot.takes(Class::Immediate) => {
                return Some(Value::Immediate(field as i32).into());
            }
            (Vcc, _) => code = source::VCC,
            (Literal, _) => code = source::LITERAL,
            (Sdst, Vopc) => code = field.checked_sub(128).unwrap_or(source::VCC),
            (Vdst, Vopd) if form.variant == Variant::Y => code |= !(self.bits >> 56) as u32 & 1,
            (Src0 | Src1 | Src2, Vop3p) if self.mnemonic.contains("_mix") => {
                ty = if modifiers.op_sel_hi >> (slot.field as u8 - Src0 as u8) & 1 == 0 {
                    Type::B32
                } else {
                    ty
                };
            }
            (Soffset, Smem) => match self.scalar_offset(field) {
                Some(register) => code = register,
                None => {
                    return Some(Value::Immediate(std::mem::take(&mut modifiers.offset)).into());
                }
            },
            (Saddr, Scratch) if field == 127 => {
                count = (self.target.generation() < 11).then_some(0)?
            }
            (Saddr, _) if !has_saddr => count = 0,
            (Vaddr, Global) if has_saddr => count = 1,
            (Vaddr, Scratch) if self.layout.has(HasVaddr) => count = self.flag(HasVaddr).into(),
            (Vaddr, Scratch) if has_saddr => count = 0,
            (Vaddr, Mubuf | Mtbuf) => count = u8::from(modifiers.offen) + u8::from(modifiers.idxen),
            (Data0, Mubuf | Mtbuf) => count += u8::from(modifiers.tfe),
            _ => {}
        }
        if count == 0 {
            return Some(Value::Off.into());
        }
        if slot.takes(Class::Vector) || slot.takes(Class::Accumulator) {
            code |= if self.layout.width(slot.field) < 9 { source::VECTOR } else { 0 };
        }
        let (class, mut value) = source::value(self.target, code, count, ty, self.literal())?;
        let mut select = match slot.field {
            Src0 if modifiers.sdwa.is_some() => select(self.modifier(Sel0))?,
            Src1 if modifiers.sdwa.is_some() => select(self.modifier(Sel1))?,
            _ => Select::Dword,
        };
        match value {
            Value::Vector { first, count }
                if slot.takes(Class::Accumulator) || self.bits & slot.acc != 0 =>
            {
                value = Value::Accumulator { first, count };
            }
            Value::Vector { first: first @ 128.., count } if slot.takes(Class::Half) => {
                (value, select) = (Value::Vector { first: first - 128, count }, Select::Word(1));
            }
            _ if slot.takes(class) => {}
            _ => return None,
        }
        let [neg, abs, sext] = [slot.neg, slot.abs, slot.sext].map(|bit| self.bits & bit != 0);
        Some(Operand { value, ty, neg, abs, sext, select })
    }

    /// The register that SMEM adds to its base, if any.
    fn scalar_offset(&self, soffset: u32) -> Option<u32> {
        match self.target.generation() {
            9 if self.flag(Field::HasSoffset) => Some(soffset),
            9 => (!self.flag(Field::HasOffset)).then(|| self.modifier(Field::Offset) & 127),
            _ => (soffset != source::null_code(self.target) || !self.flag(Field::Offset))
                .then_some(soffset),
        }
    }

    fn modifiers(&self) -> Option<Modifiers> {
        use Field::*;
        let byte = |field| self.modifier(field) as u8;
        let form = self.layout.form;
        let has_two_addresses =
            form.encoding == Encoding::Ds && crate::print::has_two_addresses(self.mnemonic);
        let mut op_sel_hi = byte(OpSelHi);
        if self.layout.has(OpSelHi) {
            op_sel_hi |= self.layout.get(!self.signature.live, OpSelHi) as u8;
        }
        let (dpp, sdwa) = match form.extension {
            Extension::Plain => (None, None),
            Extension::Sdwa => (None, Some(self.sdwa()?)),
            Extension::Dpp | Extension::Dpp8 => (Some(self.dpp()?), None),
        };
        Some(Modifiers {
            clamp: self.flag(Clamp),
            omod: [
                OutputModifier::None,
                OutputModifier::Mul2,
                OutputModifier::Mul4,
                OutputModifier::Div2,
            ][self.modifier(Omod) as usize],
            op_sel: byte(OpSel),
            op_sel_hi,
            neg_lo: byte(NegLo),
            neg_hi: byte(NegHi),
            dpp,
            sdwa,
            offset: if has_two_addresses { byte(Offset).into() } else { self.offset() },
            offset1: if has_two_addresses { byte(Offset1) } else { 0 },
            adds_offset: self.flag(HasOffset) && self.flag(HasSoffset),
            offen: self.flag(Offen),
            idxen: self.flag(Idxen),
            glc: self.flag(Glc),
            slc: self.flag(Slc),
            sc1: self.flag(Sc1),
            dlc: self.flag(Dlc),
            lds: self.flag(Lds),
            gds: self.flag(Gds),
            tfe: self.flag(Tfe),
            format: byte(Format),
            cbsz: byte(Cbsz),
            abid: byte(Abid),
            blgp: byte(Blgp),
        })
    }

    fn offset(&self) -> i32 {
        let offset = self.modifier(Field::Offset) as i32;
        let unused = 32 - self.layout.width(Field::Offset);
        match self.layout.form.encoding {
            Encoding::Smem if self.layout.has(Field::HasOffset) && !self.flag(Field::HasOffset) => {
                0
            }
            Encoding::Smem | Encoding::Global | Encoding::Scratch => offset << unused >> unused,
            _ => offset | (self.modifier(Field::Offset1) as i32) << 8,
        }
    }

    fn sdwa(&self) -> Option<Sdwa> {
        if self.layout.get(self.signature.live, Field::DstSel) == 0 {
            return Some(Sdwa::default());
        }
        let dst_unused = *[Unused::Pad, Unused::Sext, Unused::Preserve]
            .get(self.modifier(Field::DstUnused) as usize)?;
        Some(Sdwa { dst_sel: select(self.modifier(Field::DstSel))?, dst_unused })
    }

    fn dpp(&self) -> Option<Dpp> {
        let control = self.layout.get(self.bits, Field::Control);
        if self.layout.form.extension == Extension::Dpp8 {
            let control =
                DppControl::Dpp8(std::array::from_fn(|lane| (control >> (3 * lane)) as u8 & 7));
            let fi = self.layout.get(self.bits, Field::Fi) != 0;
            return Some(Dpp { control, row_mask: 15, bank_mask: 15, bound_ctrl: false, fi });
        }
        let (number, is_old) = (control as u8 & 15, self.target.generation() == 9);
        let control = match control {
            0x150..=0x15f => DppControl::RowShare(number),
            _ if is_old
                && self
                    .signature
                    .slots
                    .iter()
                    .any(|slot| slot.field != Field::Vcc && slot.counts[1] > 1) =>
            {
                return None;
            }
            0..=0xff => {
                DppControl::QuadPerm(std::array::from_fn(|lane| (control >> (2 * lane)) as u8 & 3))
            }
            0x101..=0x10f => DppControl::RowShl(number),
            0x111..=0x11f => DppControl::RowShr(number),
            0x121..=0x12f => DppControl::RowRor(number),
            0x130 if is_old => DppControl::WaveShl,
            0x134 if is_old => DppControl::WaveRol,
            0x138 if is_old => DppControl::WaveShr,
            0x13c if is_old => DppControl::WaveRor,
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x142 if is_old => DppControl::RowBcast15,
            0x143 if is_old => DppControl::RowBcast31,
            0x160..=0x16f if !is_old => DppControl::RowXmask(number),
            _ => return None,
        };
        let [row_mask, bank_mask] =
            [Field::RowMask, Field::BankMask].map(|field| self.modifier(field) as u8);
        Some(Dpp {
            control,
            row_mask,
            bank_mask,
            bound_ctrl: self.flag(Field::BoundCtrl),
            fi: self.flag(Field::Fi),
        })
    }
}

fn select(field: u32) -> Option<Select> {
    match field as u8 {
        byte @ 0..=3 => Some(Select::Byte(byte)),
        word @ 4..=5 => Some(Select::Word(word - 4)),
        6 => Some(Select::Dword),
        _ => None,
    }
}
