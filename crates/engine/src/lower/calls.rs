//! The call graph: what can be inlined, and what a function pointer can name.

use crate::code::Intrinsic;
use wavescope_ir::{Function, FunctionId, FunctionKind, Instruction, Module, Operand, Symbol};

/// What the engine does for a function that the module only declares.
pub(super) fn intrinsic_for(id: FunctionId, function: &Function) -> Intrinsic {
    match (function.name.as_str(), function.parameters.len()) {
        ("__wavescope_barrier", 1) => Intrinsic::Barrier,
        ("__wavescope_agree", 1) => Intrinsic::Agree,
        ("__wavescope_name_copies", 1) => Intrinsic::NameCopies,
        ("__wavescope_await_copies", 1) => Intrinsic::AwaitCopies,
        ("vprintf", 2) => Intrinsic::Printf { counts: true },
        ("printf", 2) => Intrinsic::Printf { counts: false },
        ("malloc", 1) | ("__nv_aligned_device_malloc", 2) => Intrinsic::Malloc,
        ("free", 1) => Intrinsic::Free,
        ("__assertfail", 5) => Intrinsic::AssertFail,
        _ => Intrinsic::External(id),
    }
}

/// Whether the function can call itself, directly or through others.
pub(super) fn is_recursive(module: &Module, function: FunctionId) -> bool {
    let mut seen = rustc_hash::FxHashSet::default();
    let mut pending = vec![function];
    while let Some(caller) = pending.pop() {
        let callees =
            module.function(caller).body.iter().filter_map(Instruction::get_direct_callee);
        pending.extend(callees.filter(|&callee| seen.insert(callee)));
    }
    seen.contains(&function)
}

/// The device functions whose address the module takes.
pub(super) fn address_taken(module: &Module) -> Vec<FunctionId> {
    let instructions = module.functions.iter().flat_map(|function| &function.body);
    let operands =
        instructions.filter(|it| it.get_direct_callee().is_none()).flat_map(|it| &it.inputs);
    let in_code = operands.filter_map(|operand| match operand {
        Operand::Function(id) => Some(*id),
        _ => None,
    });
    let relocations = module.variables.iter().flat_map(|variable| &variable.relocations);
    let in_data = relocations.filter_map(|relocation| match relocation.target {
        Symbol::Function(id) => Some(id),
        Symbol::Variable(_) => None,
    });
    let mut taken: Vec<_> = in_code.chain(in_data).collect();
    taken.retain(|&id| module.function(id).kind == FunctionKind::Device);
    taken.sort_unstable();
    taken.dedup();
    taken
}
