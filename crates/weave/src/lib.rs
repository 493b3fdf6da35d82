//! Weaves checks into the PTX text of one kernel, and reads what they record. It calls no driver.
//!
//! A [`Survey`] tells what a kernel needs to know about a launch. The launch's [`Variant`] says
//! that, and [`weave`] makes a module for it, which holds that kernel and its callees alone.

pub mod abi;
mod claims;
mod emit;
mod faults;
mod footprints;
pub mod maps;
mod numbering;
mod plan;
pub mod probes;
mod statement;
mod survey;
mod text;
mod tiles;

pub use claims::{Claims, Shape};
pub use faults::{Finding, Objects, Sites};
pub use plan::{Needs, RootNeeds};
pub use survey::{Root, Source, Survey};

use std::collections::HashMap;
use wavescope_findings::{Checks, Trace};
use wavescope_ir::{FunctionId, VariableId};

/// The kernel's name in every woven module.
pub const KERNEL: &std::ffi::CStr = c"ws_kernel";

/// The driver takes about half a minute for 2 MB, and more than in proportion beyond that.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// What a woven kernel takes for granted about its launches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    pub checks: Checks,
    /// For each of the survey's roots; None if it points into no allocation.
    pub roots: Vec<Option<RootState>>,
    /// Upper bounds.
    pub group: [u32; 3],
    pub dynamic_shared: u32,
    /// The groups in a cluster, or zero.
    pub cluster: u32,
    /// The kernel's statements that [`Claims`] found to need no tags.
    pub owned: Vec<u32>,
    pub footprints: bool,
    pub max_registers: Option<u32>,
    /// The shared memory that a group can have, the kernel's own included.
    pub shared_room: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RootState {
    /// The first root that points into the same allocation.
    pub first_alias: u16,
    /// To 16 bytes.
    pub is_aligned: bool,
    pub contents: Contents,
}

/// What the `init` check knows about an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    /// It may have bytes that were never written.
    Unwritten,
    Written,
    /// It counts as written, whatever is copied into it.
    Untracked,
}

/// What stays the same for all launches of a module in one context.
pub struct Surroundings<'a> {
    /// Where the program's own module keeps its variables. Those not listed are copied.
    pub variables: &'a HashMap<VariableId, u64>,
    /// The values by which the program's own module points to functions, where they are known.
    pub functions: &'a HashMap<FunctionId, u64>,
    pub capability: u32,
    /// The newest PTX that the driver reads, as in `(8, 7)`.
    pub newest_version: (u32, u32),
    /// Whether the user suppressed bad accesses at this place, which then run.
    pub is_excused: Option<&'a dyn Fn(&Trace) -> bool>,
    /// What plug-ins want of the kernel.
    pub probes: Option<&'a wavescope_probes::Plan>,
}

impl Surroundings<'_> {
    /// The value that stands for a function in woven code and in memory.
    pub fn function_value(known: &HashMap<FunctionId, u64>, function: FunctionId) -> u64 {
        const UNLIKE_ANY_ADDRESS: u64 = 0x0077_0000_0000_0000;
        known.get(&function).copied().unwrap_or(UNLIKE_ANY_ADDRESS + 16 * u64::from(function.0))
    }
}

pub struct Woven {
    pub text: String,
    pub needs: Needs,
    pub sites: Sites,
}

/// Fails with a clause that says why the kernel cannot be woven.
pub fn weave(survey: &Survey, variant: &Variant, around: &Surroundings) -> Result<Woven, String> {
    // The instrumented kernel reads constants as global memory, whose addresses need 64 bits.
    if survey.module().has_narrow_constant_load(survey.kernel) {
        return Err("it keeps addresses of constant memory in 32 bits".into());
    }
    let plan = plan::Plan::new(survey, variant, around);
    let text = emit::module(&plan)?;
    let Checks { race, init, sync, .. } = variant.checks;
    let costly = [("race", race), ("init", init), ("sync", sync)].into_iter().filter(|it| it.1);
    if text.len() > MAX_TEXT_BYTES && (race || init || sync) {
        let checks = Checks { race: false, init: false, sync: false, ..variant.checks };
        let mut woven =
            weave(survey, &Variant { checks, footprints: false, ..variant.clone() }, around)?;
        let why = "it is too large for the driver to compile with this check in reasonable time";
        woven.needs.gaps.extend(costly.map(|(check, _)| (check, why.to_owned())));
        return Ok(woven);
    }
    Ok(Woven { text, sites: Sites::new(&plan), needs: plan.needs })
}
