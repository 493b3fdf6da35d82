//! Prints instructions as `llvm-objdump` 19 does.

use crate::source::FLOATS;
use crate::{
    Dpp, DppControl, Encoding, Instruction, Operand, OutputModifier, Select, Special, Target, Type,
    Value,
};
use crate::{immediate, scalar};
use std::fmt::{self, Display, Formatter};

/// Whether a DS instruction has `offset0` and `offset1`.
pub fn has_two_addresses(mnemonic: &str) -> bool {
    ["read2", "write2", "wrxchg2", "_2addr"].iter().any(|part| mnemonic.contains(part))
}

impl Display for Instruction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.mnemonic, self.suffix)?;
        for (index, operand) in self.operands.iter().enumerate() {
            let text = self.operand_text(index, operand);
            if !text.is_empty() {
                write!(out, "{} {text}", if index > 0 { "," } else { "" })?;
            }
        }
        match self.encoding {
            Encoding::Vop1 | Encoding::Vop2 | Encoding::Vopc | Encoding::Vop3 | Encoding::Vop3p => {
                self.print_alu(out)
            }
            Encoding::Vopd => self.dual.iter().try_for_each(|second| write!(out, " :: {second}")),
            _ => self.print_memory(out),
        }
    }
}

impl Instruction {
    fn operand_text(&self, index: usize, operand: &Operand) -> String {
        let mut text = match operand.value {
            Value::Immediate(number) => immediate::text(self, index, number),
            Value::Constant { bits, literal: false } => constant(bits, operand.ty),
            Value::Constant { .. } if self.is_implied_literal(index) => {
                format!("{:#x}", self.literal.unwrap_or_default())
            }
            Value::Constant { literal: true, .. } => self.literal_text(operand.ty),
            value if operand.select == Select::Word(1) && self.modifiers.sdwa.is_none() => {
                format!("{value}.h")
            }
            value @ Value::Vector { .. }
                if self.mnemonic == "v_mov_b16" && self.encoding == Encoding::Vop1 =>
            {
                format!("{value}.l")
            }
            value => value.to_string(),
        };
        if operand.abs {
            text = format!("|{text}|");
        }
        match operand.value {
            _ if operand.sext => format!("sext({text})"),
            Value::Constant { .. } if operand.neg && !operand.abs => format!("neg({text})"),
            _ if operand.neg => format!("-{text}"),
            _ => text,
        }
    }

    fn is_implied_literal(&self, index: usize) -> bool {
        index == 2 && self.mnemonic.contains("mk_f") || index == 3 && self.mnemonic.contains("ak_f")
    }

    fn literal_text(&self, ty: Type) -> String {
        let literal = self.literal.unwrap_or_default();
        match ty {
            _ if self.mnemonic.contains("_mix") => {
                constant(Type::F16.truncate(literal.into()), Type::F16)
            }
            Type::F64 => {
                inline(u64::from(literal) << 32, ty).unwrap_or_else(|| format!("{literal:#x}"))
            }
            Type::Bf16 => {
                inline(ty.truncate(literal.into()), ty).unwrap_or_else(|| format!("{literal:#x}"))
            }
            Type::I16 => inline(literal.into(), Type::B32)
                .unwrap_or_else(|| format!("{:#x}", literal as u16)),
            _ => constant(ty.truncate(literal.into()), ty),
        }
    }

    fn print_alu(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let modifiers = &self.modifiers;
        let reads_destination = self.mnemonic == "v_fmac_f16" && self.target == Target::Gfx1100
            || self.mnemonic.starts_with("v_cvt_sr_");
        let sources = self.sources().len() + usize::from(reads_destination);
        let mut list = |name: &str, mask: u8, default: u8, bits: &[u8]| {
            if bits.iter().all(|bit| (mask ^ default) >> bit & 1 == 0) {
                return Ok(());
            }
            write!(out, " {name}:{}", numbers(bits.iter().map(|bit| mask >> bit & 1)))
        };
        let each_source = &[0, 1, 2][..sources.min(3)];
        if self.encoding == Encoding::Vop3p {
            list("op_sel", modifiers.op_sel, 0, each_source)?;
            if self.target.generation() > 9
                || !self.mnemonic.contains("mfma") && !self.mnemonic.contains("accvgpr")
            {
                list(
                    "op_sel_hi",
                    modifiers.op_sel_hi,
                    if self.mnemonic.contains("_mix") { 0 } else { 7 },
                    each_source,
                )?;
            }
            list("neg_lo", modifiers.neg_lo, 0, each_source)?;
            list("neg_hi", modifiers.neg_hi, 0, each_source)?;
        } else if self.mnemonic.starts_with("v_permlane") {
            list("op_sel", modifiers.op_sel, 0, &[0, 1])?;
        } else {
            list("op_sel", modifiers.op_sel, 0, &[each_source, &[3]].concat())?;
        }
        number(out, "cbsz", modifiers.cbsz.into())?;
        number(out, "abid", modifiers.abid.into())?;
        if self.target == Target::Gfx942
            && self.mnemonic.starts_with("v_mfma_f64")
            && modifiers.blgp != 0
        {
            write!(out, " neg:{}", numbers((0..3).map(|bit| modifiers.blgp >> bit & 1)))?;
        } else {
            number(out, "blgp", modifiers.blgp.into())?;
        }
        flags(out, &[("clamp", modifiers.clamp)])?;
        out.write_str(match modifiers.omod {
            OutputModifier::None => "",
            OutputModifier::Mul2 => " mul:2",
            OutputModifier::Mul4 => " mul:4",
            OutputModifier::Div2 => " div:2",
        })?;
        if let Some(sdwa) = modifiers.sdwa {
            if self.encoding != Encoding::Vopc && self.destinations > 0 {
                let unused = format!("{:?}", sdwa.dst_unused).to_uppercase();
                write!(out, " dst_sel:{} dst_unused:UNUSED_{unused}", sdwa.dst_sel)?;
            }
            for (index, source) in self.sources().iter().take(2).enumerate() {
                write!(out, " src{index}_sel:{}", source.select)?;
            }
        }
        modifiers.dpp.iter().try_for_each(|dpp| self.print_dpp(out, dpp))
    }

    fn print_dpp(&self, out: &mut Formatter<'_>, dpp: &Dpp) -> fmt::Result {
        match dpp.control {
            DppControl::Dpp8(lanes) => write!(out, " dpp8:{}", numbers(lanes)),
            DppControl::QuadPerm(lanes) => write!(out, " quad_perm:{}", numbers(lanes)),
            DppControl::RowShl(lanes) => write!(out, " row_shl:{lanes}"),
            DppControl::RowShr(lanes) => write!(out, " row_shr:{lanes}"),
            DppControl::RowRor(lanes) => write!(out, " row_ror:{lanes}"),
            DppControl::WaveShl => write!(out, " wave_shl:1"),
            DppControl::WaveRol => write!(out, " wave_rol:1"),
            DppControl::WaveShr => write!(out, " wave_shr:1"),
            DppControl::WaveRor => write!(out, " wave_ror:1"),
            DppControl::RowMirror => write!(out, " row_mirror"),
            DppControl::RowHalfMirror => write!(out, " row_half_mirror"),
            DppControl::RowBcast15 => write!(out, " row_bcast:15"),
            DppControl::RowBcast31 => write!(out, " row_bcast:31"),
            DppControl::RowShare(lane) if self.target.generation() == 9 => {
                write!(out, " row_newbcast:{lane}")
            }
            DppControl::RowShare(lane) => write!(out, " row_share:{lane}"),
            DppControl::RowXmask(mask) => write!(out, " row_xmask:{mask}"),
        }?;
        if !matches!(dpp.control, DppControl::Dpp8(_)) {
            write!(out, " row_mask:{:#x} bank_mask:{:#x}", dpp.row_mask, dpp.bank_mask)?;
        }
        flags(out, &[("bound_ctrl:1", dpp.bound_ctrl), ("fi:1", dpp.fi)])
    }

    fn print_memory(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let modifiers = &self.modifiers;
        if self.encoding == Encoding::Mtbuf {
            out.write_str(&immediate::buffer_format(self.target, modifiers.format))?;
        }
        flags(out, &[("idxen", modifiers.idxen), ("offen", modifiers.offen)])?;
        match self.encoding {
            _ if modifiers.offset == 0 && !modifiers.adds_offset => {}
            Encoding::Smem => write!(out, " offset:{}", immediate::signed_hex(modifiers.offset))?,
            _ if self.mnemonic == "ds_swizzle_b32" => {
                write!(out, " offset:{}", immediate::swizzle(modifiers.offset))?
            }
            _ if has_two_addresses(self.mnemonic) => number(out, "offset0", modifiers.offset)?,
            _ => number(out, "offset", modifiers.offset)?,
        }
        number(out, "offset1", modifiers.offset1.into())?;
        let is_lds_store = self.mnemonic == "buffer_store_lds_dword";
        flags(out, &[("lds", is_lds_store)])?;
        let is_renamed = self.target == Target::Gfx942 && self.encoding != Encoding::Smem;
        let [glc, slc, sc1] = if is_renamed { ["sc0", "nt", "sc1"] } else { ["glc", "slc", "scc"] };
        flags(
            out,
            &[
                (glc, modifiers.glc),
                (slc, modifiers.slc),
                ("dlc", modifiers.dlc),
                (sc1, modifiers.sc1),
            ],
        )?;
        flags(
            out,
            &[
                ("lds", modifiers.lds && !is_lds_store),
                ("tfe", modifiers.tfe),
                ("gds", modifiers.gds),
            ],
        )
    }
}

fn flags(out: &mut Formatter<'_>, flags: &[(&str, bool)]) -> fmt::Result {
    flags.iter().filter(|flag| flag.1).try_for_each(|(name, _)| write!(out, " {name}"))
}

fn number(out: &mut Formatter<'_>, name: &str, number: i32) -> fmt::Result {
    if number == 0 { Ok(()) } else { write!(out, " {name}:{number}") }
}

fn numbers(numbers: impl IntoIterator<Item = u8>) -> String {
    format!("{:?}", Vec::from_iter(numbers)).replace(' ', "")
}

/// The text of the inline constant that has these bits, if there is one.
fn inline(bits: u64, ty: Type) -> Option<String> {
    let unused = 64 - ty.bits();
    let integer = (bits << unused) as i64 >> unused;
    if (-16..=64).contains(&integer) {
        return Some(integer.to_string());
    }
    let index =
        (0..FLOATS.len()).find(|&index| ty != Type::I16 && ty.inline_float(index) == bits)?;
    Some(
        if index == 8 && ty.bits() == 64 { "0.15915494309189532" } else { FLOATS[index].0 }
            .to_owned(),
    )
}

pub fn constant(bits: u64, ty: Type) -> String {
    inline(bits, ty).unwrap_or_else(|| format!("{bits:#x}"))
}

impl Display for Select {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Select::Byte(index) => write!(out, "BYTE_{index}"),
            Select::Word(index) => write!(out, "WORD_{index}"),
            Select::Dword => write!(out, "DWORD"),
        }
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut range = |prefix: &str, first: u8, count: u8| match count {
            1 => write!(out, "{prefix}{first}"),
            _ => write!(out, "{prefix}[{first}:{}]", first + (count - 1)),
        };
        match *self {
            Value::Vector { first, count } => range("v", first, count),
            Value::Accumulator { first, count } => range("a", first, count),
            Value::Scalar { first: first @ ..scalar::VCC_LO, count } => range("s", first, count),
            Value::Scalar { first: first @ scalar::TTMP0..scalar::M0, count } => {
                range("ttmp", first - scalar::TTMP0, count)
            }
            Value::Scalar { first: scalar::M0, .. } => write!(out, "m0"),
            Value::Scalar { first, count } => {
                let pair = match first & !1 {
                    scalar::VCC_LO => "vcc",
                    scalar::EXEC_LO => "exec",
                    scalar::FLAT_SCRATCH_LO => "flat_scratch",
                    _ => "xnack_mask",
                };
                write!(
                    out,
                    "{pair}{}",
                    if count > 1 { "" } else { ["_lo", "_hi"][usize::from(first & 1)] }
                )
            }
            Value::Special(special) => out.write_str(match special {
                Special::SharedBase => "src_shared_base",
                Special::SharedLimit => "src_shared_limit",
                Special::PrivateBase => "src_private_base",
                Special::PrivateLimit => "src_private_limit",
                Special::PopsExitingWaveId => "src_pops_exiting_wave_id",
                Special::Vccz => "src_vccz",
                Special::Execz => "src_execz",
                Special::Scc => "src_scc",
                Special::LdsDirect => "src_lds_direct",
            }),
            Value::Constant { bits, .. } => write!(out, "{bits:#x}"),
            Value::Immediate(number) => write!(out, "{number}"),
            Value::Null => write!(out, "null"),
            Value::Off => write!(out, "off"),
        }
    }
}
