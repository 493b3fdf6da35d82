//! The bugs of clang 19 that random HIP programs meet, each with its evidence in clang's own output.

use std::collections::{BTreeMap, BTreeSet};

/// Whether the compiler's `diagnostics` report a crash or an internal error of its back end.
pub fn is_crash(diagnostics: &str) -> bool {
    ["PLEASE submit a bug report", "fatal error: error in backend"]
        .iter()
        .any(|text| diagnostics.contains(text))
}

/// The quotient of `(unsigned)-1 / 1` has 32 bits, but clang counts a dividend's sign bits as zeros.
pub const DIVISION_REPRODUCER: &str = "__device__ __attribute__((used)) \
    u32 divide(int16_t dividend, uint8_t divisor) { return (u32)dividend / (divisor | 1u); }";

/// Whether the `assembly` of [`DIVISION_REPRODUCER`] masks the quotient to at most 16 bits.
pub fn truncates_quotient(assembly: &str) -> bool {
    let function = assembly.lines().skip_while(|line| !line.starts_with("_Z6divide"));
    let function = function.take_while(|line| !line.contains("s_setpc_b64"));
    let mut after_division = function.skip_while(|line| !line.contains("v_rcp_"));
    after_division
        .any(|line| line.split([' ', ',']).any(|word| ["0x7fff", "0xffff"].contains(&word)))
}

/// Returns `source` with the sign bits of each unsigned 32-bit division's operands unknown to clang.
pub fn hide_dividends(source: &str) -> String {
    const INCLUDE: &str = "#include \"random.h\"\n";
    // The divisor's type selects this operator, and `volatile` hides the dividend.
    const OPERATORS: &str = "struct Divisor { u32 value; DEVICE explicit Divisor(u32 value) : value(value) {} };\n\
        DEVICE inline Divisor operator|(Divisor divisor, int bits) { return Divisor(divisor.value | bits); }\n\
        DEVICE inline u32 operator/(volatile u32 dividend, Divisor divisor) { return dividend / divisor.value; }\n";
    source.replace(" / ((u32)", " / ((Divisor)").replacen(
        INCLUDE,
        &[INCLUDE, OPERATORS].concat(),
        1,
    )
}

/// A miscompilation that a flag avoids.
pub struct BackEndBug {
    pub description: &'static str,
    /// Whether a program's assembly has the faulty sequence.
    pub is_in_assembly: fn(&str) -> bool,
    pub workaround_flags: &'static str,
}

pub const BACK_END_BUGS: [BackEndBug; 4] = [
    BackEndBug {
        description: "overwrites a variable's inactive lanes",
        is_in_assembly: shares_spill_register,
        workaround_flags: "-mllvm -amdgpu-prealloc-sgpr-spill-vgprs",
    },
    BackEndBug {
        description: "takes a divergent operand of an atomic addition for uniform",
        is_in_assembly: multiplies_vector_by_lane_count,
        workaround_flags: "-mllvm -amdgpu-atomic-optimizer-strategy=None",
    },
    BackEndBug {
        description: "branches on a lane mask from a divergent loop's last iteration",
        is_in_assembly: reuses_mask_after_loop,
        workaround_flags: "-mllvm -disable-machine-cse",
    },
    BackEndBug {
        description: "narrows an unsigned 64-bit remainder to 24 bits",
        is_in_assembly: computes_remainder_in_float,
        workaround_flags: "-mllvm -amdgpu-codegenprepare-disable-idiv-expansion",
    },
];

/// clang counts the sign bits of the dividend in `(u64)a_short % 3` as zeros, and uses the `float`
/// sequence for 24-bit operands. Returns whether `assembly` has that sequence for a constant divisor.
fn computes_remainder_in_float(assembly: &str) -> bool {
    // The reciprocals of 3, 5 and 7, which are the generator's odd divisors of 64-bit values.
    let reciprocals = [3.0f32, 5.0, 7.0].map(|divisor| format!("{:#x}", divisor.recip().to_bits()));
    Vec::from_iter(assembly.lines()).windows(8).any(|window| {
        reciprocals.iter().any(|reciprocal| window[0].contains(reciprocal))
            && window.iter().any(|line| line.contains("v_trunc_f32"))
    })
}

/// Returns the words of each instruction in `assembly`, with the header labels of the loops that
/// contain it, outermost first. clang's comment on each basic block names them.
fn parse_instructions(assembly: &str) -> Vec<(Vec<&str>, Vec<&str>)> {
    let mut parent_loops = BTreeMap::<&str, Vec<&str>>::new();
    let mut instructions = Vec::new();
    let (mut label, mut innermost_loop) = ("", None);
    for line in assembly.lines() {
        let get_word_after = |prefix: &str| line.split_once(prefix)?.1.split(' ').next();
        if !line.starts_with([' ', '\t']) {
            label = line.trim_start_matches(".L").split(':').next().unwrap_or_default();
            innermost_loop = get_word_after("in Loop: Header=");
        }
        if let Some(parent) = get_word_after("Parent Loop ") {
            parent_loops.entry(label).or_default().push(parent);
        } else if line.contains("Loop Header:") {
            innermost_loop = Some(label);
        } else if line.starts_with('\t') {
            let words = line.split([' ', '\t', ',']).filter(|word| !word.is_empty());
            instructions.push((Vec::from_iter(words), innermost_loop));
        }
    }
    // A loop's header, which lists the parent loops, can follow the loop's other blocks.
    let collect_loops = |innermost_loop| {
        let parents = parent_loops.get(innermost_loop).into_iter().flatten().copied();
        parents.chain([innermost_loop]).collect()
    };
    let instructions = instructions.into_iter();
    instructions
        .map(|(words, header)| (words, header.map(collect_loops).unwrap_or_default()))
        .collect()
}

/// clang negates a uniform condition with `v_cmp_ne_u32`, which clears the bits of inactive lanes. It
/// reuses that mask after a divergent loop, although lanes that exited early have no bit in it.
/// Returns whether `assembly` computes a branch condition from such a mask.
fn reuses_mask_after_loop(assembly: &str) -> bool {
    let instructions = parse_instructions(assembly);
    let mut divergent_loops = BTreeSet::<&str>::new();
    for (words, loops) in &instructions {
        if let ["s_andn2_b64" | "s_andn2_b32" | "s_and_not1_b32", "exec" | "exec_lo", ..] =
            words[..]
        {
            divergent_loops.extend(loops.last());
        }
    }
    let mut defining_loops = BTreeMap::new();
    instructions.iter().any(|(words, loops)| {
        match words[..] {
            ["v_cmp_ne_u32_e64", mask, "1", _] => {
                defining_loops.insert(mask, loops.iter().rfind(|header| divergent_loops.contains(*header)));
            }
            ["s_and_b64" | "s_and_b32", "vcc" | "vcc_lo", "exec" | "exec_lo", mask] => {
                return matches!(defining_loops.get(mask), Some(Some(header)) if !loops.contains(header));
            }
            [_, destination, ..] => {
                defining_loops.remove(destination);
            }
            _ => {}
        }
        false
    })
}

/// clang replaces the atomic additions of a uniform value by one of that value times the number of
/// active lanes. After it expands a 64-bit division, it also does so for a result that differs between
/// lanes. Returns whether `assembly` has such a product of a vector register.
fn multiplies_vector_by_lane_count(assembly: &str) -> bool {
    let instructions = assembly.lines().map(str::trim).filter(|line| !line.starts_with(['.', ';']));
    Vec::from_iter(instructions).windows(4).any(|window| {
        window[0].starts_with("s_bcnt1_i32")
            && window.iter().any(|line| line.starts_with("v_mul_lo_u32") && line.contains(", v"))
    })
}

/// clang spills scalars to the lanes of a vector register, and reloads or copies that register for
/// all lanes, although inactive lanes can still keep a variable in the destination. Returns whether
/// a function in `assembly` has such a destination that also holds variables.
fn shares_spill_register(assembly: &str) -> bool {
    let shares_register = |function: &str| {
        let (mut reloaded, mut computed) = (BTreeSet::new(), BTreeSet::new());
        let mut is_whole_wave = false;
        for line in function.lines() {
            match Vec::from_iter(line.split([' ', '\t', ',']).filter(|word| !word.is_empty()))[..] {
                [name, _, "-1"] if name.starts_with("s_or_saveexec") => is_whole_wave = true,
                [_, "exec" | "exec_lo", ..] => is_whole_wave = false,
                [name, register, ..] if is_whole_wave => {
                    let is_reload = ["_load", "v_accvgpr_read", "v_mov_b32_e32"]
                        .iter()
                        .any(|part| name.contains(part));
                    reloaded.extend(is_reload.then_some(register))
                }
                [name, register, ..] if name.starts_with("v_") && !name.contains("lane") => {
                    computed.extend([register])
                }
                _ => {}
            }
        }
        !reloaded.is_disjoint(&computed)
    };
    assembly.split(".Lfunc_end").any(shares_register)
}
