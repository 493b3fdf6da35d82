//! A decoded instruction.

use crate::{Modifiers, Operand, Target, Value};
use std::fmt;

/// DPP and SDWA forms have the encoding that they extend, and the sub-kinds of VOP3 and VOP3P have those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Encoding {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub target: Target,
    pub address: u64,
    /// In bytes, with any literal.
    pub size: u8,
    /// As LLVM spells it for the target, without the suffix. VOPD's start with `v_dual_`.
    pub mnemonic: &'static str,
    /// `_e32`, `_e64`, `_dpp`, `_e64_dpp`, `_sdwa` or nothing.
    pub suffix: &'static str,
    pub encoding: Encoding,
    /// Those that LLVM prints, in its order. What it leaves out is not here: `scc`, `exec` as the destination
    /// of `v_cmpx_*`, the `vcc` of `v_dual_cndmask_b32`, and a destination that is also read.
    pub operands: Vec<Operand>,
    /// How many of the first operands are written. A buffer atomic's data counts if it returns a value.
    pub destinations: u8,
    pub modifiers: Modifiers,
    /// The word after the encoding, if an operand uses it.
    pub literal: Option<u32>,
    /// The second half of a VOPD pair. Both halves read before either writes.
    pub dual: Option<Box<Instruction>>,
}

/// How many operations of each kind may still be outstanding after a wait. `None` does not wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wait {
    /// Vector memory; from generation 10 on, only what returns data.
    pub vm: Option<u8>,
    pub exp: Option<u8>,
    /// LDS, scalar memory and messages.
    pub lgkm: Option<u8>,
    /// Vector stores, from generation 10 on.
    pub vs: Option<u8>,
}

impl Instruction {
    pub fn written(&self) -> &[Operand] {
        &self.operands[..self.destinations.into()]
    }

    pub fn sources(&self) -> &[Operand] {
        &self.operands[self.destinations.into()..]
    }

    /// The address of the next instruction.
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.size.into())
    }

    /// The last operand, if that is an immediate.
    pub fn immediate(&self) -> Option<i32> {
        match self.operands.last()?.value {
            Value::Immediate(number) => Some(number),
            _ => None,
        }
    }

    /// Where a relative branch or call goes.
    pub fn branch_target(&self) -> Option<u64> {
        let is_relative = ["s_branch", "s_cbranch_", "s_call_b64", "s_subvector_loop_"];
        let words = self
            .immediate()
            .filter(|_| is_relative.iter().any(|name| self.mnemonic.starts_with(name)))?;
        Some(self.end().wrapping_add_signed(i64::from(words as i16) * 4))
    }

    /// What `s_waitcnt` or one of `s_waitcnt_*cnt` waits for. The latter's register is taken to be `null`.
    pub fn wait(&self) -> Option<Wait> {
        let counter = self.mnemonic.strip_prefix("s_waitcnt")?;
        let bits = self.immediate()?;
        let below = |count: i32, most: i32| (count & most != most).then_some((count & most) as u8);
        let none = Wait::default();
        Some(match (counter, self.target.generation()) {
            ("", 11) => Wait {
                vm: below(bits >> 10, 63),
                exp: below(bits, 7),
                lgkm: below(bits >> 4, 63),
                vs: None,
            },
            ("", generation) => Wait {
                vm: below(bits & 15 | (bits >> 14) << 4, 63),
                exp: below(bits >> 4, 7),
                lgkm: below(bits >> 8, if generation == 9 { 15 } else { 63 }),
                vs: None,
            },
            ("_vmcnt", _) => Wait { vm: below(bits, 63), ..none },
            ("_expcnt", _) => Wait { exp: below(bits, 7), ..none },
            ("_lgkmcnt", _) => Wait { lgkm: below(bits, 63), ..none },
            ("_vscnt", _) => Wait { vs: below(bits, 63), ..none },
            _ => return None,
        })
    }
}

/// Bytes that are no instruction of the target, or one for graphics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unknown {
    pub address: u64,
    /// As many as their encoding has, where that can be told.
    pub bytes: Vec<u8>,
}

impl fmt::Display for Unknown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "unknown instruction at {:#x}:", self.address)?;
        self.bytes.iter().try_for_each(|byte| write!(out, " {byte:02x}"))
    }
}

impl std::error::Error for Unknown {}
