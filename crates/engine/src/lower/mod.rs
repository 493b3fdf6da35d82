//! Turns a kernel of the IR into steps that run quickly.
//!
//! The passes rewrite a private copy of the IR. None removes or moves a memory access that could
//! fault or race, so findings are those of the code as it was compiled.

mod addresses;
mod allocate;
mod branches;
mod calls;
mod classes;
mod edit;
mod emit;
mod flat;
mod flatten;
mod frames;
mod hoist;
mod indexing;
mod invariants;
mod layout;
mod pointers;
mod promote;
mod simplify;
pub(crate) mod stepping;
mod tallies;
mod unset;
mod waits;

use crate::Program;
use crate::code::Kernel;
use std::sync::Arc;
use wavescope_ir::FunctionId;
use wavescope_probes::Plan;

/// Each round can expose more variables to promote, as when a pointer to one was in another.
const PROMOTION_ROUNDS: usize = 4;
const NESTED_BRANCHES: usize = 2;

pub(crate) fn kernel(program: &Program, function: FunctionId) -> Kernel {
    let mut kernel = probed_kernel(program, function, None);
    kernel.probes.origin = Some((program.addresses.clone(), function));
    kernel
}

pub(crate) fn probed_kernel(
    program: &Program,
    function: FunctionId,
    plan: Option<Arc<Plan>>,
) -> Kernel {
    let mut flat = flatten::flatten(program, function, None, plan);
    for routine in 0..flat.module.functions.len() {
        promote::promote(&mut flat, routine);
        for _ in 0..PROMOTION_ROUNDS {
            simplify::simplify(&mut flat, routine);
            if !promote::promote(&mut flat, routine) {
                break;
            }
        }
    }
    for routine in 0..flat.module.functions.len() {
        tallies::merge(&mut flat, routine);
        for _ in 0..NESTED_BRANCHES {
            branches::select(&mut flat.module.functions[routine]);
            simplify::remove_dead(
                &mut flat.module.functions[routine],
                &flat.intrinsics,
                flat.module.lockstep,
            );
        }
        invariants::lift(&mut flat.module.functions[routine]);
    }
    let layout = layout::lay_out(program, &mut flat);
    for routine in 0..flat.module.functions.len() {
        unset::mark_undefined(&mut flat, routine);
        pointers::attach_roots(&mut flat, routine);
        simplify::simplify(&mut flat, routine);
        match program.module.scalar {
            true => stepping::address_plainly(&mut flat, routine),
            false => indexing::fuse(&mut flat, routine),
        }
    }
    emit::emit(flat, layout)
}
