//! What an instruction's text has after its operands.

use crate::Select;

/// All are zero where the encoding lacks them. In the masks, bit 0 is for the first source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modifiers {
    pub clamp: bool,
    pub omod: OutputModifier,
    /// Picks high halves. In VOP3, bit 3 is for the destination, however many sources there are, and
    /// `v_permlane16_b32` keeps `fi` in bit 0 and `bound_ctrl` in bit 1.
    pub op_sel: u8,
    pub op_sel_hi: u8,
    pub neg_lo: u8,
    pub neg_hi: u8,
    pub dpp: Option<Dpp>,
    pub sdwa: Option<Sdwa>,

    /// In bytes and sign-extended, except that it is `offset0` for DS instructions with two addresses, which
    /// count in elements. In SMEM it is added to the last operand, which may be an immediate itself.
    pub offset: i32,
    pub offset1: u8,
    /// Generation 9's SMEM says that it adds `offset` to a register, even if that is zero.
    pub adds_offset: bool,
    pub offen: bool,
    pub idxen: bool,
    /// On gfx942 these three are spelt `sc0`, `nt` and `sc1`. `glc` makes a vector atomic return a value.
    pub glc: bool,
    pub slc: bool,
    pub sc1: bool,
    pub dlc: bool,
    pub lds: bool,
    pub gds: bool,
    pub tfe: bool,
    /// MTBUF's, as the target encodes it.
    pub format: u8,

    pub cbsz: u8,
    pub abid: u8,
    /// For gfx942's `v_mfma_f64_*`, this negates the sources.
    pub blgp: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputModifier {
    #[default]
    None,
    Mul2,
    Mul4,
    Div2,
}

/// Data-parallel primitives: the first source comes from another lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dpp {
    pub control: DppControl,
    /// Which rows of 16 lanes, and which banks of 4 in each row, are written. Both are 15 for DPP8.
    pub row_mask: u8,
    pub bank_mask: u8,
    /// A lane with no valid source reads zero, and is not disabled.
    pub bound_ctrl: bool,
    /// Inactive lanes are valid sources.
    pub fi: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DppControl {
    QuadPerm([u8; 4]),
    RowShl(u8),
    RowShr(u8),
    RowRor(u8),
    WaveShl,
    WaveRol,
    WaveShr,
    WaveRor,
    RowMirror,
    RowHalfMirror,
    RowBcast15,
    RowBcast31,
    /// Each row reads this lane of its own. Generation 9 spells it `row_newbcast`.
    RowShare(u8),
    RowXmask(u8),
    /// The lane that each of eight reads, among those eight.
    Dpp8([u8; 8]),
}

/// Sub-dword addressing. Each source has its own [`Select`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sdwa {
    pub dst_sel: Select,
    pub dst_unused: Unused,
}

/// What becomes of the destination's other bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unused {
    #[default]
    Pad,
    Sext,
    Preserve,
}
