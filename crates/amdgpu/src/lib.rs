//! Lifts the machine code of AMD GPUs to the IR.
//!
//! The machine runs a wave through all the code that any of its lanes needs, and masks the others out
//! with `exec`. [`Mode::Exact`] does just that. [`Mode::Fast`] gives the same results from code that
//! looks like its source: lanes that `exec` leaves out branch round, unless what they would skip
//! involves them anyway, and pointers are whole again. The engine's analyses then work as for PTX.

mod accesses;
mod activity;
mod assertion;
mod calls;
mod divergence;
mod emit;
mod facts;
mod flags;
mod frame;
mod function;
mod graph;
mod grid_barrier;
mod image;
mod names;
mod ordering;
mod places;
mod rewrite;
mod routine;
mod shared;
mod single_copy;
mod translate;
mod waits;

pub use shared::shared_offsets;

use accesses::MachineAccesses;
use calls::Callees;
use image::Image;
use rustc_hash::FxHashMap;
use wavescope_amdgpu_isa::Target;
use wavescope_amdgpu_object::{CodeObject, Error, Lines, Variables};
use wavescope_ir::Module;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Fast,
    /// For a debugger. Every lane follows its wave, and registers have the machine's names and values.
    Exact,
}

/// What all of a module's functions are lifted with.
struct Lifter<'a> {
    object: &'a CodeObject,
    mode: Mode,
    target: Target,
    wave_size: u32,
    /// Whether subnormal singles count as zero.
    flushes: bool,
    image: Image,
    lines: Lines<'a>,
    variables: Variables,
    callees: Callees,
    accesses: MachineAccesses,
    /// For each copy of `__assert_fail`.
    conditions: FxHashMap<u64, assertion::Condition>,
    module: Module,
}

/// Each kernel has two parameters: its kernarg segment and its dispatch packet. An instruction's
/// span is the range of its addresses. One that cannot be lifted is an error only when it runs.
pub fn lift(object: &CodeObject, mode: Mode) -> Result<Module, Error> {
    let target = Target::from_name(&object.target).ok_or_else(|| {
        let known = Target::ALL.map(Target::name).join(", ");
        Error(format!("the code is for {}, and not for one of {known}", object.target))
    })?;
    let mut descriptors = object.kernels.iter().map(|kernel| kernel.descriptor);
    let wave_size = descriptors.clone().next().map_or(64, |it| it.wave_size);
    if descriptors.clone().any(|it| it.wave_size != wave_size) {
        return Err(Error("its kernels have wavefronts of both 32 and 64 lanes".into()));
    }
    let mut module = Module { lockstep: Some(wave_size), ..Module::default() };
    let mut lifter = Lifter {
        object,
        mode,
        target,
        wave_size,
        flushes: descriptors.all(|it| it.float_mode.denorm_32 == 0),
        image: Image::new(object, &mut module),
        lines: object.lines(),
        variables: object.variables(),
        callees: Callees::default(),
        accesses: MachineAccesses::default(),
        conditions: FxHashMap::default(),
        module,
    };
    object.kernels.iter().for_each(|kernel| lifter.lift_kernel(kernel));
    lifter.relocate();
    lifter.lift_postponed();
    if object.kernels.iter().any(|kernel| kernel.has_argument("hidden_multigrid_sync_arg")) {
        lifter.module.functions.iter_mut().for_each(grid_barrier::order_counter);
    }
    if mode == Mode::Exact && flags::may_have_flags(&lifter.module, &lifter.accesses) {
        // The machine's registers hide the data flow that the inference needs.
        flags::copy_orderings(&lift(object, Mode::Fast)?, &mut lifter.module);
    } else {
        flags::infer_orderings(&mut lifter.module, target, &lifter.accesses);
    }
    flags::add_invisible_fences(&mut lifter.module, target);
    for function in &mut lifter.module.functions {
        single_copy::merge_strong_accesses(function, &lifter.accesses);
    }
    let mut module =
        Module { files: lifter.lines.files, locations: lifter.lines.locations, ..lifter.module };
    shared::name_parts(&lifter.variables.shared, &mut module);
    Ok(module)
}
