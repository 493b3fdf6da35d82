//! The words that assemblers have for the numbers inside some instructions.

use crate::print::constant;
use crate::{Encoding, Instruction, Target, Type};

pub fn text(instruction: &Instruction, index: usize, number: i32) -> String {
    let target = instruction.target;
    match instruction.mnemonic {
        "s_waitcnt" => wait(instruction),
        "s_waitcnt_depctr" => dependency_counters(number),
        "s_delay_alu" => delay(number),
        "s_version" => version(number),
        "s_endpgm" if number == 0 => String::new(),
        "s_endpgm" => number.to_string(),
        "s_set_gpr_idx_on" | "s_set_gpr_idx_mode" if number < 16 => {
            let modes = ["SRC0", "SRC1", "SRC2", "DST"]
                .into_iter()
                .enumerate()
                .filter(|(bit, _)| number >> bit & 1 != 0);
            format!("gpr_idx({})", Vec::from_iter(modes.map(|mode| mode.1)).join(","))
        }
        "s_set_gpr_idx_on"
        | "s_set_gpr_idx_mode"
        | "s_clause"
        | "s_ttracedata_imm"
        | "s_round_mode"
        | "s_inst_prefetch"
        | "s_set_inst_prefetch_distance"
        | "s_wait_event" => format!("{number:#x}"),
        name if name.starts_with("s_sendmsg") => message(target, number),
        name if name.contains("etreg") => hardware_register(target, number),
        _ if instruction.branch_target().is_some() => number.to_string(),
        _ if instruction.encoding == Encoding::Smem && index > 0 => signed_hex(number),
        _ if instruction.encoding == Encoding::Sopk => format!("{number:#x}"),
        _ => constant(number as u64, Type::B32),
    }
}

pub fn signed_hex(number: i32) -> String {
    format!("{}{:#x}", if number < 0 { "-" } else { "" }, number.unsigned_abs())
}

/// Names the counters that are below their greatest value, or all if none is.
fn counters(counters: &[(&str, i32, i32)]) -> String {
    let shows_all = counters.iter().all(|(_, count, most)| count == most);
    let shown = counters.iter().filter(|(_, count, most)| shows_all || count != most);
    Vec::from_iter(shown.map(|(name, count, _)| format!("{name}({count})"))).join(" ")
}

fn wait(instruction: &Instruction) -> String {
    let wait = instruction.wait().unwrap_or_default();
    let most_lgkm = if instruction.target.generation() == 9 { 15 } else { 63 };
    let all = [("vmcnt", wait.vm, 63), ("expcnt", wait.exp, 7), ("lgkmcnt", wait.lgkm, most_lgkm)];
    counters(&all.map(|(name, count, most)| (name, count.map_or(most, i32::from), most)))
}

fn dependency_counters(number: i32) -> String {
    if number & 0x60 != 0 {
        return format!("{number:#x}");
    }
    let all = [
        ("depctr_hold_cnt", 7, 1),
        ("depctr_sa_sdst", 0, 1),
        ("depctr_va_vdst", 12, 15),
        ("depctr_va_sdst", 9, 7),
        ("depctr_va_ssrc", 8, 1),
        ("depctr_va_vcc", 1, 1),
        ("depctr_vm_vsrc", 2, 7),
    ];
    counters(&all.map(|(name, shift, most)| (name, number >> shift & most, most)))
}

fn delay(number: i32) -> String {
    let dependency = |id: i32| match id {
        1..=4 => format!("VALU_DEP_{id}"),
        5..=7 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".to_owned(),
        9..=11 => format!("SALU_CYCLE_{}", id - 8),
        _ => "/* reserved */".to_owned(),
    };
    let (first, skip, second) = (number & 15, number >> 4 & 7, number >> 7 & 15);
    let distance = match skip {
        1 => "NEXT".to_owned(),
        2..=5 => format!("SKIP_{}", skip - 1),
        _ => "/* reserved */".to_owned(),
    };
    let parts = [
        (first, "instid0", dependency(first)),
        (skip, "instskip", distance),
        (second, "instid1", dependency(second)),
    ];
    let parts = Vec::from_iter(
        parts.iter().filter(|part| part.0 != 0).map(|(_, name, value)| format!("{name}({value})")),
    );
    if parts.is_empty() { "0".to_owned() } else { parts.join(" | ") }
}

fn version(number: i32) -> String {
    let mut text = match number & 0xff {
        _ if number & 0x1f00 != 0 => return format!("{number:#x}"),
        0 => "UC_VERSION_GFX7".to_owned(),
        4 => "UC_VERSION_GFX10".to_owned(),
        6 => "UC_VERSION_GFX11".to_owned(),
        9 => "UC_VERSION_GFX12".to_owned(),
        other => other.to_string(),
    };
    for (bit, name) in [(13, "W64"), (14, "W32"), (15, "MDP")] {
        if number >> bit & 1 != 0 {
            text = format!(
                "{}|UC_VERSION_{name}_BIT",
                if text.contains('|') { format!("({text})") } else { text }
            );
        }
    }
    text
}

fn hardware_register(target: Target, number: i32) -> String {
    let (id, offset, width) = (number & 63, number >> 6 & 31, (number >> 11) + 1);
    let name = match (id, target.generation()) {
        (1..=3, _) => ["MODE", "STATUS", "TRAPSTS"][id as usize - 1],
        (4, 9) => "HW_ID",
        (5..=7, _) => ["GPR_ALLOC", "LDS_ALLOC", "IB_STS"][id as usize - 5],
        (15, _) => "SH_MEM_BASES",
        (16..=19, 9 | 10) => ["TBA_LO", "TBA_HI", "TMA_LO", "TMA_HI"][id as usize - 16],
        (18 | 19, _) => ["PERF_SNAPSHOT_PC_LO", "PERF_SNAPSHOT_PC_HI"][id as usize - 18],
        (20, _) if target == Target::Gfx942 => "XCC_ID",
        (21 | 22, _) if target == Target::Gfx942 => {
            ["SQ_PERF_SNAPSHOT_DATA", "SQ_PERF_SNAPSHOT_DATA1"][id as usize - 21]
        }
        (23 | 24, _) if target == Target::Gfx942 => {
            ["SQ_PERF_SNAPSHOT_PC_LO", "SQ_PERF_SNAPSHOT_PC_HI"][id as usize - 23]
        }
        (20 | 21, 10..) => ["FLAT_SCR_LO", "FLAT_SCR_HI"][id as usize - 20],
        (23 | 24, 10..) => ["HW_ID1", "HW_ID2"][id as usize - 23],
        (25, 10) => "POPS_PACKER",
        (27, 11) => "PERF_SNAPSHOT_DATA",
        (29, 10..) => "SHADER_CYCLES",
        _ => "",
    };
    let name = if name.is_empty() { id.to_string() } else { format!("HW_REG_{name}") };
    if (offset, width) == (0, 32) {
        format!("hwreg({name})")
    } else {
        format!("hwreg({name}, {offset}, {width})")
    }
}

fn message(target: Target, number: i32) -> String {
    let generation = target.generation();
    let (id, operation, stream) = if generation == 11 {
        (number & 0xff, 0, 0)
    } else {
        (number & 15, number >> 4 & 7, number >> 8 & 3)
    };
    let name = match (id, generation) {
        (1, _) => "INTERRUPT",
        (2 | 3, 11) => ["HS_TESSFACTOR", "DEALLOC_VGPRS"][id as usize - 2],
        (2..=4, ..11) => ["GS", "GS_DONE", "SAVEWAVE"][id as usize - 2],
        (5 | 6, _) => ["STALL_WAVE_GEN", "HALT_WAVES"][id as usize - 5],
        (7 | 8, ..11) => ["ORDERED_PS_DONE", "EARLY_PRIM_DEALLOC"][id as usize - 7],
        (9, _) => "GS_ALLOC_REQ",
        (10, ..11) => "GET_DOORBELL",
        (11, 10) => "GET_DDID",
        (15, ..11) => "SYSMSG",
        (128..=130, _) => ["RTN_GET_DOORBELL", "RTN_GET_DDID", "RTN_GET_TMA"][id as usize - 128],
        (131..=134, _) => ["RTN_GET_REALTIME", "RTN_SAVE_WAVE", "RTN_GET_TBA", "RTN_GET_TBA_TO_PC"]
            [id as usize - 131],
        _ => "",
    };
    let details = match (name, operation, stream) {
        ("GS" | "GS_DONE", 1..=3, _) => Some(format!(
            ", GS_OP_{}, {stream}",
            ["CUT", "EMIT", "EMIT_CUT"][operation as usize - 1]
        )),
        ("GS_DONE", 0, 0) => Some(", GS_OP_NOP".to_owned()),
        ("SYSMSG", 1 | 2 | 4, 0) => Some(format!(
            ", SYSMSG_OP_{}",
            ["ECC_ERR_INTERRUPT", "REG_RD", "TTRACE_PC"][operation as usize / 2]
        )),
        ("" | "GS" | "SYSMSG", ..) => None,
        _ => ((operation, stream) == (0, 0)).then(String::new),
    };
    match details {
        Some(details) => format!("sendmsg(MSG_{name}{details})"),
        None if id | operation << 4 | stream << 8 == number => {
            format!("sendmsg({id}, {operation}, {stream})")
        }
        None => number.to_string(),
    }
}

/// The offset of `ds_swizzle_b32`.
pub fn swizzle(offset: i32) -> String {
    let (and, or, xor) = (offset as u32 & 31, offset as u32 >> 5 & 31, offset as u32 >> 10 & 31);
    let group = 32 - and;
    let pattern = match offset >> 8 {
        0x80 => format!(
            "QUAD_PERM,{},{},{},{}",
            offset & 3,
            offset >> 2 & 3,
            offset >> 4 & 3,
            offset >> 6 & 3
        ),
        0x81.. => return offset.to_string(),
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => format!("SWAP,{xor}"),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => {
            format!("REVERSE,{}", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            format!("BROADCAST,{group},{or}")
        }
        _ => {
            // Each bit of a lane's number is cleared, set, preserved or inverted.
            let [from_zero, from_one] = [or ^ xor, (and | or) ^ xor];
            let letter = |bit: u32| {
                ['0', 'p', 'i', '1'][((from_zero >> bit & 1) * 2 + (from_one >> bit & 1)) as usize]
            };
            format!("BITMASK_PERM,\"{}\"", String::from_iter((0..5).rev().map(letter)))
        }
    };
    format!("swizzle({pattern})")
}

/// MTBUF's format with a space before it, or nothing for the default.
pub fn buffer_format(target: Target, format: u8) -> String {
    const NUMBERS: [&str; 8] =
        ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];
    // Each layout, and which of `NUMBERS` generations 10 and 11 pair it with.
    const LAYOUTS: [(&str, [u8; 2]); 16] = [
        ("INVALID", [0, 0]),
        ("8", [0x3f, 0x3f]),
        ("16", [0xbf, 0xbf]),
        ("8_8", [0x3f, 0x3f]),
        ("32", [0xb0, 0xb0]),
        ("16_16", [0xbf, 0xbf]),
        ("10_11_11", [0xbf, 0x80]),
        ("11_11_10", [0xbf, 0x80]),
        ("10_10_10_2", [0x3f, 0x33]),
        ("2_10_10_10", [0x3f, 0x3f]),
        ("8_8_8_8", [0x3f, 0x3f]),
        ("32_32", [0xb0, 0xb0]),
        ("16_16_16_16", [0xbf, 0xbf]),
        ("32_32_32", [0xb0, 0xb0]),
        ("32_32_32_32", [0xb0, 0xb0]),
        ("RESERVED_15", [0, 0]),
    ];
    let format = usize::from(format);
    let name = match (format, target.generation() as usize) {
        (1, _) => return String::new(),
        (_, 9) => {
            let layout =
                (format & 15 != 1).then(|| format!("BUF_DATA_FORMAT_{}", LAYOUTS[format & 15].0));
            let number =
                (format >> 4 != 0).then(|| format!("BUF_NUM_FORMAT_{}", NUMBERS[format >> 4]));
            Vec::from_iter(layout.into_iter().chain(number)).join(",")
        }
        (0, _) => "BUF_FMT_INVALID".to_owned(),
        (_, generation) => {
            let mut pairs = LAYOUTS.iter().flat_map(|(layout, masks)| {
                (0..8)
                    .filter(move |number| masks[generation - 10] >> number & 1 != 0)
                    .map(move |number| (layout, number))
            });
            let Some((layout, number)) = pairs.nth(format - 1) else {
                return format!(" format:{format}");
            };
            format!("BUF_FMT_{layout}_{}", NUMBERS[number])
        }
    };
    format!(" format:[{name}]")
}
