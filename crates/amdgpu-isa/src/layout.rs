//! Tells the encodings apart, and says where each keeps its fields. An instruction is one little-endian `u128`.

use crate::{Encoding, Target};

macro_rules! fields {
    (operands: $($operand:ident)*; others: $($other:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Field { $($operand,)* $($other,)* }

        impl Field {
            pub const OPERANDS: &[(Field, &str)] = &[$((Field::$operand, stringify!($operand))),*];
            const COUNT: usize = [$(Field::$operand,)* $(Field::$other,)*].len();
        }
    };
}

// No layout has `Vcc` or `Literal`: the opcode implies them.
fields! {
    operands: Vdst Sdst Src0 Src1 Src2 Simm Data0 Data1 Vaddr Saddr Sbase Soffset Vcc Literal;
    others: Opcode Clamp Omod OpSel OpSelHi NegLo NegHi Cbsz Abid Blgp
        Control RowMask BankMask BoundCtrl Fi DstSel DstUnused Sel0 Sel1
        Offset Offset1 Offen Idxen Glc Slc Sc1 Dlc Lds Gds Tfe Format HasVaddr HasOffset HasSoffset
}

/// A further word, which a special value of the first source announces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extension {
    Plain,
    Sdwa,
    Dpp,
    Dpp8,
}

/// What shares its encoding with something that has other fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    Only,
    /// Generation 9's matrix instructions, in VOP3P.
    Matrix,
    /// The second half of VOPD.
    Y,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    pub encoding: Encoding,
    pub variant: Variant,
    pub extension: Extension,
}

const FIRST_MATRIX_OPCODE: u32 = 0x3e;

/// The bits that select each encoding, as a mask and their value. The first that matches counts.
fn patterns(target: Target) -> impl Iterator<Item = (Encoding, u32, u32)> {
    use Encoding::*;
    let top =
        |encoding, width: u32, value: u32| (encoding, !0 << (32 - width), value << (32 - width));
    let segment = if target.generation() == 11 { 16 } else { 14 };
    let flat = |encoding, number: u32| {
        (encoding, 0xfc00_0000 | 3 << segment, 0xdc00_0000 | number << segment)
    };
    let old = target.generation() == 9;
    [
        top(Vop1, 7, 0x3f),
        top(Vopc, 7, 0x3e),
        top(Vop2, 1, 0),
        top(Sop1, 9, 0x17d),
        top(Sopc, 9, 0x17e),
        top(Sopp, 9, 0x17f),
        top(Sopk, 4, 0xb),
        top(Sop2, 2, 2),
        top(Smem, 6, if old { 0x30 } else { 0x3d }),
        if old { top(Vop3p, 9, 0x1a7) } else { top(Vop3p, 8, 0xcc) },
        top(Vop3, 6, if old { 0x34 } else { 0x35 }),
        top(Ds, 6, 0x36),
        flat(Flat, 0),
        flat(Scratch, 1),
        flat(Global, 2),
        top(Mubuf, 6, 0x38),
        top(Mtbuf, 6, 0x3a),
    ]
    .into_iter()
    .chain((target.generation() == 11).then(|| top(Vopd, 6, 0x32)))
}

impl Form {
    pub fn all(target: Target) -> impl Iterator<Item = Form> {
        patterns(target).flat_map(move |(encoding, ..)| {
            let extensions = [Extension::Plain, Extension::Sdwa, Extension::Dpp, Extension::Dpp8];
            let extended =
                extensions.map(|extension| Form { encoding, variant: Variant::Only, extension });
            let variant = match encoding {
                Encoding::Vop3p if target.generation() == 9 => Some(Variant::Matrix),
                Encoding::Vopd => Some(Variant::Y),
                _ => None,
            };
            let other =
                variant.map(|variant| Form { encoding, variant, extension: Extension::Plain });
            extended
                .into_iter()
                .filter(move |form| form.extension.exists(target, encoding))
                .chain(other)
        })
    }

    pub fn of(target: Target, bits: u128) -> Option<Form> {
        let (encoding, ..) =
            patterns(target).find(|&(_, mask, value)| bits as u32 & mask == value)?;
        let is_long = matches!(encoding, Encoding::Vop3 | Encoding::Vop3p);
        let extension = match (if is_long { bits >> 32 } else { bits }) & 511 {
            249 => Extension::Sdwa,
            250 => Extension::Dpp,
            233 | 234 => Extension::Dpp8,
            _ => Extension::Plain,
        };
        let is_matrix = target.generation() == 9 && bits as u32 >> 16 & 127 >= FIRST_MATRIX_OPCODE;
        Some(Form {
            encoding,
            variant: if encoding == Encoding::Vop3p && is_matrix {
                Variant::Matrix
            } else {
                Variant::Only
            },
            extension: if extension.exists(target, encoding) {
                extension
            } else {
                Extension::Plain
            },
        })
    }

    pub fn name(self) -> String {
        format!("{:?} {:?} {:?}", self.encoding, self.variant, self.extension)
            .replace(" Only", "")
            .replace(" Plain", "")
    }

    /// In bytes, without a literal.
    pub fn size(self) -> u8 {
        use Encoding::*;
        let is_short =
            matches!(self.encoding, Sop1 | Sop2 | Sopk | Sopc | Sopp | Vop1 | Vop2 | Vopc);
        (if is_short { 4 } else { 8 }) + if self.extension == Extension::Plain { 0 } else { 4 }
    }
}

impl Extension {
    fn exists(self, target: Target, encoding: Encoding) -> bool {
        match (encoding, target.generation(), self) {
            (_, _, Extension::Plain) => true,
            (_, 11, Extension::Sdwa) | (_, 9, Extension::Dpp8) => false,
            (Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc, ..) => true,
            (Encoding::Vop3 | Encoding::Vop3p, 11, _) => true,
            _ => false,
        }
    }
}

/// A run of bits, and for a few fields one more elsewhere.
#[derive(Clone, Copy, Default)]
struct Place {
    low: u8,
    width: u8,
    top: Option<u8>,
}

pub struct Layout {
    pub form: Form,
    places: [Place; Field::COUNT],
}

impl Layout {
    pub fn new(target: Target, form: Form) -> Layout {
        use {Encoding::*, Field::*};
        let mut layout = Layout { form, places: [Place::default(); Field::COUNT] };
        let generation = target.generation();
        layout.place(match form.encoding {
            Sop1 => &[(Opcode, 8, 8), (Sdst, 16, 7), (Src0, 0, 8)],
            Sop2 => &[(Opcode, 23, 7), (Sdst, 16, 7), (Src0, 0, 8), (Src1, 8, 8)],
            Sopk => &[(Opcode, 23, 5), (Sdst, 16, 7), (Simm, 0, 16)],
            Sopc => &[(Opcode, 16, 7), (Src0, 0, 8), (Src1, 8, 8)],
            Sopp => &[(Opcode, 16, 7), (Simm, 0, 16)],
            Smem => {
                &[(Opcode, 18, 8), (Data0, 6, 7), (Sbase, 0, 6), (Offset, 32, 21), (Soffset, 57, 7)]
            }
            Vop1 => &[(Opcode, 9, 8), (Vdst, 17, 8), (Src0, 0, 9)],
            Vop2 => &[(Opcode, 25, 6), (Vdst, 17, 8), (Src0, 0, 9), (Src1, 9, 8)],
            Vopc => &[(Opcode, 17, 8), (Src0, 0, 9), (Src1, 9, 8)],
            Vop3 | Vop3p => &[(Vdst, 0, 8), (Src0, 32, 9), (Src1, 41, 9), (Src2, 50, 9)],
            Vopd if form.variant == Variant::Y => {
                &[(Opcode, 17, 5), (Vdst, 49, 7), (Src0, 32, 9), (Src1, 41, 8)]
            }
            Vopd => &[(Opcode, 22, 4), (Vdst, 56, 8), (Src0, 0, 9), (Src1, 9, 8)],
            Ds => &[
                (Offset, 0, 8),
                (Offset1, 8, 8),
                (Vaddr, 32, 8),
                (Data0, 40, 8),
                (Data1, 48, 8),
                (Vdst, 56, 8),
            ],
            Flat | Global | Scratch => {
                &[(Opcode, 18, 7), (Vaddr, 32, 8), (Data0, 40, 8), (Saddr, 48, 7), (Vdst, 56, 8)]
            }
            Mubuf | Mtbuf => &[
                (Offset, 0, 12),
                (Glc, 14, 1),
                (Vaddr, 32, 8),
                (Data0, 40, 8),
                (Sbase, 48, 5),
                (Soffset, 56, 8),
            ],
        });
        layout.place(match (form.encoding, generation) {
            (Smem, 9) => &[(HasSoffset, 14, 1), (Glc, 16, 1), (HasOffset, 17, 1)],
            (Smem, 10) => &[(Dlc, 14, 1), (Glc, 16, 1)],
            (Smem, _) => &[(Dlc, 13, 1), (Glc, 14, 1)],
            (Vop3, _) => {
                &[(Opcode, 16, 10), (Sdst, 8, 7), (OpSel, 11, 4), (Clamp, 15, 1), (Omod, 59, 2)]
            }
            (Vop3p, _) if form.variant == Variant::Matrix => {
                &[(Opcode, 16, 7), (Cbsz, 8, 3), (Abid, 11, 4), (Blgp, 61, 3)]
            }
            (Vop3p, _) => &[
                (Opcode, 16, 7),
                (NegHi, 8, 3),
                (OpSel, 11, 3),
                (Clamp, 15, 1),
                (OpSelHi, 59, 2),
                (NegLo, 61, 3),
            ],
            (Ds, 9) => &[(Opcode, 17, 8), (Gds, 16, 1)],
            (Ds, _) => &[(Opcode, 18, 8), (Gds, 17, 1)],
            (Flat | Global | Scratch, 9) if target == Target::Gfx942 => {
                &[(Offset, 0, 13), (HasVaddr, 13, 1), (Glc, 16, 1), (Slc, 17, 1), (Sc1, 25, 1)]
            }
            (Flat | Global | Scratch, 9) => {
                &[(Offset, 0, 13), (Lds, 13, 1), (Glc, 16, 1), (Slc, 17, 1), (Sc1, 25, 1)]
            }
            (Flat | Global | Scratch, 10) => {
                &[(Offset, 0, 12), (Dlc, 12, 1), (Lds, 13, 1), (Glc, 16, 1), (Slc, 17, 1)]
            }
            (Flat | Global | Scratch, _) => {
                &[(Offset, 0, 13), (Dlc, 13, 1), (Glc, 14, 1), (Slc, 15, 1), (HasVaddr, 55, 1)]
            }
            (Mubuf, 9) => &[(Opcode, 18, 7), (Sc1, 15, 1), (Lds, 16, 1), (Slc, 17, 1)],
            (Mubuf, 10) => &[(Opcode, 18, 8), (Lds, 16, 1)],
            (Mubuf, _) => &[(Opcode, 18, 8)],
            (Mtbuf, 9) => &[(Opcode, 15, 4), (Format, 19, 7), (Sc1, 53, 1), (Slc, 54, 1)],
            (Mtbuf, 10) => &[(Opcode, 16, 3), (Format, 19, 7)],
            (Mtbuf, _) => &[(Opcode, 15, 4), (Format, 19, 7)],
            _ => &[],
        });
        layout.place(match (form.encoding, generation) {
            (Mubuf | Mtbuf, 9) => &[(Offen, 12, 1), (Idxen, 13, 1)],
            (Mubuf | Mtbuf, 10) => {
                &[(Offen, 12, 1), (Idxen, 13, 1), (Dlc, 15, 1), (Slc, 54, 1), (Tfe, 55, 1)]
            }
            (Mubuf | Mtbuf, _) => {
                &[(Slc, 12, 1), (Dlc, 13, 1), (Tfe, 53, 1), (Offen, 54, 1), (Idxen, 55, 1)]
            }
            _ => &[],
        });
        match (form.encoding, form.variant) {
            (Mtbuf, _) if generation == 10 => layout.places[Opcode as usize].top = Some(53),
            (Vop3p, Variant::Only) => layout.places[OpSelHi as usize].top = Some(14),
            _ => {}
        }
        layout.extend();
        layout
    }

    fn extend(&mut self) {
        use Field::*;
        let word = (self.form.size() - 4) * 8;
        let announcer = self.places[Src0 as usize].low;
        match self.form.extension {
            Extension::Plain => return,
            Extension::Dpp => {
                self.place(&[
                    (Control, word + 8, 9),
                    (Fi, word + 18, 1),
                    (BoundCtrl, word + 19, 1),
                ]);
                self.place(&[(BankMask, word + 24, 4), (RowMask, word + 28, 4)]);
            }
            Extension::Dpp8 => self.place(&[(Control, word + 8, 24), (Fi, announcer + 1, 1)]),
            Extension::Sdwa if self.form.encoding == Encoding::Vopc => self.place(&[(Sdst, 40, 8)]),
            Extension::Sdwa => {
                self.place(&[(DstSel, 40, 3), (DstUnused, 43, 2), (Clamp, 45, 1), (Omod, 46, 2)])
            }
        }
        self.place(&[(Src0, word, 8)]);
        if self.form.extension == Extension::Sdwa {
            self.place(&[(Sel0, 48, 3), (Sel1, 56, 3)]);
            self.places[Src0 as usize].top = Some(55);
            self.places[Src1 as usize].top = self.has(Src1).then_some(63);
        }
    }

    fn place(&mut self, fields: &[(Field, u8, u8)]) {
        for &(field, low, width) in fields {
            self.places[field as usize] = Place { low, width, top: None };
        }
    }

    pub fn width(&self, field: Field) -> u8 {
        let place = self.places[field as usize];
        place.width + u8::from(place.top.is_some())
    }

    pub fn has(&self, field: Field) -> bool {
        self.width(field) > 0
    }

    /// Gives zero for a field that the layout lacks. A source of nine bits names a vector register from 256 on.
    pub fn get(&self, bits: u128, field: Field) -> u32 {
        let Place { low, width, top } = self.places[field as usize];
        let top = top.map_or(0, |top| (bits >> top) as u32 & 1);
        ((bits >> low) as u32 & !(!0 << width) | top << width) ^ self.inverted(field)
    }

    /// SDWA's ninth bit is set for a scalar source, where that of the other encodings is clear.
    fn inverted(&self, field: Field) -> u32 {
        let is_source = matches!(field, Field::Src0 | Field::Src1) && self.has(field);
        if is_source && self.form.extension == Extension::Sdwa { 256 } else { 0 }
    }

    /// What a register's number is divided by in this field.
    pub fn scale(&self, field: Field) -> u32 {
        match (field, self.form.encoding) {
            (Field::Sbase, Encoding::Smem) => 2,
            (Field::Sbase, _) => 4,
            (Field::Vdst, _) if self.form.variant == Variant::Y => 2,
            _ => 1,
        }
    }
}

#[cfg(test)]
impl Layout {
    pub fn mask(&self, field: Field) -> u128 {
        let Place { low, width, top } = self.places[field as usize];
        !(!0 << width) << low | top.map_or(0, |top| 1 << top)
    }

    pub fn set(&self, bits: u128, field: Field, value: u32) -> u128 {
        let Place { low, width, top } = self.places[field as usize];
        let value = u128::from(value ^ self.inverted(field));
        let placed =
            (value & !(!0 << width)) << low | top.map_or(0, |top| (value >> width & 1) << top);
        bits & !self.mask(field) | placed
    }

    /// The bits that select the form, as a mask and their value.
    pub fn pattern(&self, target: Target) -> (u128, u128) {
        let (_, mask, value) =
            patterns(target).find(|pattern| pattern.0 == self.form.encoding).unwrap();
        let shift = if self.form.size() == 12 { 32 } else { 0 };
        let (announcer_mask, announcer) = match self.form.extension {
            Extension::Plain => (0, 0),
            Extension::Sdwa => (511, 249),
            Extension::Dpp => (511, 250),
            Extension::Dpp8 => (511, 233),
        };
        (u128::from(mask) | announcer_mask << shift, u128::from(value) | announcer << shift)
    }
}
