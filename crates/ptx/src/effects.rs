//! Bounds the effects of an instruction that the IR cannot express.
//!
//! Only opcodes that PTX defines to have narrower effects are listed. Any other may read, write and
//! synchronise anything, so a newer PTX version cannot cause a false pass.

use wavescope_ir::{MemoryEffects, UnsupportedInstruction};

/// Opcodes that use only registers, in every form.
const REGISTER_OPCODES: &[&str] = &[
    "abs",
    "add",
    "addc",
    "and",
    "bfe",
    "bfi",
    "bfind",
    "bmsk",
    "brev",
    "clmad",
    "clz",
    "cnot",
    "copysign",
    "cos",
    "cvt",
    "div",
    "dp2a",
    "dp4a",
    "ex2",
    "fma",
    "fns",
    "istypep",
    "lg2",
    "lop3",
    "mad",
    "mad24",
    "madc",
    "max",
    "min",
    "mma",
    "mov",
    "movmatrix",
    "mul",
    "mul24",
    "neg",
    "not",
    "or",
    "popc",
    "prmt",
    "rcp",
    "redux",
    "rem",
    "rsqrt",
    "sad",
    "selp",
    "set",
    "setp",
    "shf",
    "shl",
    "shr",
    "sin",
    "slct",
    "sqrt",
    "sub",
    "subc",
    "suq",
    "szext",
    "tanh",
    "testp",
    "txq",
    "vabsdiff",
    "vadd",
    "vmad",
    "vmax",
    "vmin",
    "vset",
    "vshl",
    "vshr",
    "vsub",
    "xor",
];
const TEXTURE_OPCODES: &[&str] = &["tex", "tld4", "txq", "suld", "sust", "sured", "suq"];

/// Describes the instruction `mnemonic`, which reports show as `name`.
pub fn describe_unsupported(mnemonic: &str, name: String) -> UnsupportedInstruction {
    let opcode = mnemonic.split('.').next().unwrap_or_default().trim();
    let effects = match opcode {
        _ if REGISTER_OPCODES.contains(&opcode) => MemoryEffects::NONE,
        "tex" | "tld4" | "suld" => MemoryEffects::READ,
        // The stack instructions create memory whose bounds and contents are not tracked.
        "alloca" | "stacksave" | "stackrestore" => MemoryEffects::READ,
        "sust" | "sured" => MemoryEffects::READ_WRITE,
        _ => MemoryEffects::ALL,
    };
    let uses_texture = TEXTURE_OPCODES.contains(&opcode);
    UnsupportedInstruction { name: name.into(), effects, uses_texture }
}
