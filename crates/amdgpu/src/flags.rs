//! Infers the atomic accesses and fences that a target leaves unmarked, from how memory is used.
//!
//! A *flag* is a synchronisation variable: memory that a marked load or a lock acquisition reads.

use crate::accesses::{Atomicity, MachineAccesses};
use crate::rewrite::rewrite_function;
use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_amdgpu_isa::Target;
use wavescope_analysis::{Cfg, Definitions, Liveness, Loops, Origin, Origins};
use wavescope_ir::{
    Access, AtomicOp, Function, FunctionId, Instruction, Module, Op, Operand, Ordering, Scope,
    Space, VariableId,
};

/// The memory that a pointer leads to, as one function sees it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Object {
    Variable(VariableId),
    /// The pointer at this offset among the function's arguments.
    Argument(u64),
    Unknown,
}

/// An object that `bytes` bytes of are read as a flag.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Flag {
    function: usize,
    object: Object,
    bytes: u32,
}

/// The objects of one function's instructions, by instruction index.
#[derive(Default)]
struct PointerSummary {
    accessed: FxHashMap<usize, Object>,
    /// Each call's callee, and its arguments by offset.
    calls: Vec<(usize, FxHashMap<u64, Object>)>,
}

/// Whether it can wait for a flag: a load that is marked, or the taking of a lock.
fn reads_flag(instruction: &Instruction) -> bool {
    match instruction.op {
        Op::Load(access) => access.ordering != Ordering::Weak && access.space != Space::Shared,
        Op::Atomic(AtomicOp::Exchange, _) => !instruction.outputs.is_empty(),
        Op::Atomic(AtomicOp::CompareExchange, _) => {
            matches!(instruction.inputs[1], Operand::Immediate(_))
        }
        _ => false,
    }
}

fn is_flag_read_or_exchange(instruction: &Instruction) -> bool {
    let is_exchange = matches!(instruction.op, Op::Atomic(AtomicOp::CompareExchange, _));
    reads_flag(instruction) || is_exchange && !instruction.outputs.is_empty()
}

fn may_be_global(access: &Access) -> bool {
    matches!(access.space, Space::Global | Space::Generic)
}

/// The device library's own flags are none of the program's.
fn is_library(function: &Function) -> bool {
    function.name.starts_with("__ockl_")
}

/// Returns `start` and all that `find_successors` leads to from it.
fn compute_closure<T: Copy + Eq + std::hash::Hash>(
    start: impl IntoIterator<Item = T>,
    find_successors: impl Fn(T) -> Vec<T>,
) -> FxHashSet<T> {
    let (mut found, mut pending) = (FxHashSet::default(), Vec::from_iter(start));
    while let Some(node) = pending.pop() {
        if found.insert(node) {
            pending.extend(find_successors(node));
        }
    }
    found
}

/// Returns the indices of the functions that can run in one kernel with a read of a flag.
fn find_synchronising_functions(module: &Module) -> FxHashSet<usize> {
    let functions = &module.functions;
    let list_callees = |function: &Function| {
        let callees = function.body.iter().filter_map(Instruction::get_direct_callee);
        let callees = callees.filter(|&callee| !is_library(module.function(callee)));
        callees.map(FunctionId::index).collect()
    };
    let callees: Vec<Vec<usize>> = functions.iter().map(list_callees).collect();
    let readers =
        (0..functions.len()).filter(|&index| functions[index].body.iter().any(reads_flag));
    let callers = compute_closure(readers, |callee| {
        (0..functions.len()).filter(|&caller| callees[caller].contains(&callee)).collect()
    });
    compute_closure(callers, |caller| callees[caller].clone())
}

fn summarise_pointers(module: &Module, function: &Function) -> PointerSummary {
    let (cfg, definitions) = (Cfg::new(&function.body), Definitions::new(function));
    let origins = Origins::new(module, function, &cfg, &Liveness::new(function, &cfg));
    let find_object = |pointer: Operand| match origins.of(pointer) {
        Origin::Parameter { offset, .. } => Object::Argument(offset),
        Origin::Variable { id, .. } => Object::Variable(id),
        Origin::Value(register) => {
            let definition = definitions.only(register).map(|index| &function.body[index]);
            match definition.map(|load| (&load.op, &load.inputs[..])) {
                Some((Op::Load(access), &[Operand::Variable(id)]))
                    if function.parameters.contains(&id) =>
                {
                    Object::Argument(access.offset as u64)
                }
                _ => Object::Unknown,
            }
        }
        _ => Object::Unknown,
    };
    let (mut summary, mut arguments) = (PointerSummary::default(), FxHashMap::default());
    for (index, instruction) in function.body.iter().enumerate() {
        match &instruction.op {
            Op::Store(access) if access.space == Space::Param => {
                // A guarded call's results are zeroed after its arguments are stored.
                let object = || find_object(instruction.inputs[1]);
                arguments.entry(access.offset as u64).or_insert_with(object);
            }
            Op::Call(_) | Op::Return => {
                let (callee, arguments) =
                    (instruction.get_direct_callee(), std::mem::take(&mut arguments));
                let callee = callee.filter(|&callee| !is_library(module.function(callee)));
                summary.calls.extend(callee.map(|callee| (callee.index(), arguments)));
            }
            op if op.access().is_some_and(may_be_global) => {
                summary.accessed.insert(index, find_object(instruction.inputs[0]));
            }
            _ => {}
        }
    }
    summary
}

/// Returns the function and instruction index of each store to an object that holds flags. Flags are
/// followed from the functions that read them to their callers, and from all of those to their callees.
fn find_flag_stores(
    module: &Module,
    functions: &FxHashSet<usize>,
    accesses: &MachineAccesses,
) -> Vec<(usize, usize)> {
    let summarise = |&index: &usize| (index, summarise_pointers(module, &module.functions[index]));
    let summaries: FxHashMap<usize, PointerSummary> = functions.iter().map(summarise).collect();
    let all_accesses = summaries.iter().flat_map(|(&function, summary)| {
        summary.accessed.iter().filter_map(move |(&index, &object)| {
            let instruction = &module.functions[function].body[index];
            let whole = accesses.get(instruction)?;
            // Only the size tells apart the accesses through unknown pointers.
            let flag = Flag { function, object, bytes: whole.access.bytes() };
            Some((flag, index, instruction, whole.atomicity))
        })
    });
    let reads = all_accesses.clone().filter(|&(flag, _, instruction, _)| {
        let is_load = matches!(instruction.op, Op::Load(_));
        reads_flag(instruction) && (is_load || flag.object != Object::Unknown)
    });
    let in_callers = compute_closure(reads.map(|(flag, ..)| flag), |flag| {
        let mut flags = Vec::new();
        for (&function, summary) in &summaries {
            for (_, arguments) in summary.calls.iter().filter(|call| call.0 == flag.function) {
                let object = match flag.object {
                    Object::Argument(offset) => arguments.get(&offset).copied(),
                    object => Some(object),
                };
                flags.extend(object.map(|object| Flag { function, object, ..flag }));
            }
        }
        flags
    });
    let flags = compute_closure(in_callers, |flag| {
        let mut flags = Vec::new();
        for (callee, arguments) in &summaries[&flag.function].calls {
            let passed = arguments.iter().filter(|(_, object)| **object == flag.object);
            let inherited =
                Some(flag.object).filter(|object| !matches!(object, Object::Argument(_)));
            let objects = passed.map(|(&offset, _)| Object::Argument(offset)).chain(inherited);
            flags.extend(objects.map(|object| Flag { function: *callee, object, ..flag }));
        }
        flags
    });
    let holds_flags = |flag: Flag| match flag.object {
        Object::Unknown => flags.contains(&flag),
        _ => [1, 2, 4, 8, 16].into_iter().any(|bytes| flags.contains(&Flag { bytes, ..flag })),
    };
    let stores = all_accesses.filter(|&(flag, _, instruction, atomicity)| {
        matches!(instruction.op, Op::Store(_)) && atomicity != Atomicity::Plain && holds_flags(flag)
    });
    stores.map(|(flag, index, ..)| (flag.function, index)).collect()
}

/// Returns the accesses to addresses that a loop reads repeatedly without writing any memory.
/// An optimiser would have moved a plain load out of such a loop. `is_candidate` selects accesses.
fn find_polled_accesses(
    function: &Function,
    is_candidate: impl Fn(&Instruction) -> bool,
) -> Vec<usize> {
    let (cfg, definitions, body) =
        (Cfg::new(&function.body), Definitions::new(function), &function.body);
    let loops = Loops::new(&cfg);
    let get_address = |index: usize| {
        let access = body[index].op.access().filter(|_| is_candidate(&body[index]))?;
        Some((body[index].inputs[0], access.offset))
    };
    let writes = |index: usize| {
        matches!(body[index].op, Op::Barrier { .. } | Op::Store(_) | Op::Atomic(..) | Op::Call(_))
    };
    let mut polled = FxHashSet::default();
    for found in &loops.loops {
        let inside =
            loops.blocks(found).iter().flat_map(|&block| cfg.blocks[block].instructions.clone());
        let is_invariant = |(base, _): (Operand, i64)| {
            let mut all = base.register().into_iter().flat_map(|register| definitions.of(register));
            !all.any(|index| found.positions.contains(&loops.position[cfg.block_of(index)]))
        };
        if !inside.clone().any(writes) && inside.clone().filter_map(get_address).all(is_invariant) {
            polled.extend(inside.filter_map(get_address));
        }
    }
    let is_polled = |&index: &usize| get_address(index).is_some_and(|key| polled.contains(&key));
    (0..body.len()).filter(is_polled).collect()
}

/// Makes an unmarked load an acquire, and an unmarked store a release. Their fences can be invisible.
fn mark_atomic(instruction: &mut Instruction, target: Target) {
    // A target that marks stores leaves out only those that stay within the work-group.
    let marks_stores = target == Target::Gfx942;
    match &mut instruction.op {
        Op::Load(access) if access.ordering == Ordering::Weak => {
            (access.ordering, access.scope) = (Ordering::Acquire, Scope::Group)
        }
        Op::Store(access) | Op::Atomic(_, access) if access.space == Space::Shared => {
            (access.ordering, access.scope) = (Ordering::Release, Scope::Group)
        }
        Op::Store(access) if matches!(access.ordering, Ordering::Weak | Ordering::Volatile) => {
            let scope = if marks_stores { Scope::Group } else { Scope::Device };
            (access.ordering, access.scope) = (Ordering::Release, scope)
        }
        _ => {}
    }
}

/// Decides the stores that only look volatile, which they can be only in a program that has flags.
fn resolve_volatile_stores(module: &mut Module) {
    let own_functions = module.functions.iter().filter(|function| !is_library(function));
    let has_flags = own_functions.flat_map(|function| &function.body).any(is_flag_read_or_exchange);
    for instruction in module.functions.iter_mut().flat_map(|function| &mut function.body) {
        if let Op::Store(access @ Access { ordering: Ordering::Volatile, .. }) = &mut instruction.op
        {
            (access.ordering, access.scope) =
                if has_flags { (Ordering::Relaxed, access.scope) } else { crate::ordering::PLAIN };
        }
    }
}

/// Adds a work-group fence before each strong write, and one after each read of a flag.
fn add_group_fences(function: &mut Function) {
    rewrite_function(function, |instructions, rewriter| {
        let find_strong = |is_match: fn(&Instruction, &Access) -> bool| {
            instructions.iter().position(|instruction| {
                instruction.op.access().is_some_and(|access| {
                    may_be_global(access)
                        && access.ordering != Ordering::Weak
                        && is_match(instruction, access)
                })
            })
        };
        let write = find_strong(|instruction, access| {
            !matches!(instruction.op, Op::Load(_)) && !access.ordering.releases()
        });
        let read = find_strong(|instruction, access| {
            reads_flag(instruction) && !access.ordering.acquires()
        });
        let last_access = instructions
            .iter()
            .rposition(|instruction| instruction.op.access().is_some_and(may_be_global));
        for (index, instruction) in instructions.iter().enumerate() {
            if write == Some(index) {
                rewriter.push(
                    instruction.guard,
                    Op::Fence(Ordering::Release, Scope::Group),
                    &[],
                    &[],
                );
            }
            rewriter.push_copy(instruction, instruction.guard);
            if read.is_some() && last_access == Some(index) {
                rewriter.push(
                    instruction.guard,
                    Op::Fence(Ordering::Acquire, Scope::Group),
                    &[],
                    &[],
                );
            }
        }
    });
}

/// Marks the accesses that must have been atomic or volatile.
pub fn infer_orderings(module: &mut Module, target: Target, accesses: &MachineAccesses) {
    let get_atomicity = |instruction: &Instruction| Some(accesses.get(instruction)?.atomicity);
    for function in &mut module.functions {
        let mut indices = find_polled_accesses(function, |instruction| {
            instruction.op.access().is_some_and(|access| access.space == Space::Shared)
        });
        if target == Target::Gfx90a {
            indices.extend(find_polled_accesses(function, |instruction| {
                instruction.op.access().is_some_and(may_be_global)
                    && get_atomicity(instruction) == Some(Atomicity::Unknown)
            }));
        }
        let is_builtin =
            |&index: &usize| get_atomicity(&function.body[index]) == Some(Atomicity::Atomic);
        indices.extend((0..function.body.len()).filter(is_builtin));
        indices.into_iter().for_each(|index| mark_atomic(&mut function.body[index], target));
    }
    resolve_volatile_stores(module);
    if target != Target::Gfx942 {
        let functions = find_synchronising_functions(module);
        for (function, index) in find_flag_stores(module, &functions, accesses) {
            mark_atomic(&mut module.functions[function].body[index], target);
        }
    }
}

/// Whether the program's own code has an atomic builtin, a marked load or a possible lock.
pub fn may_have_flags(module: &Module, accesses: &MachineAccesses) -> bool {
    let own_functions = module.functions.iter().filter(|function| !is_library(function));
    own_functions.flat_map(|function| &function.body).any(|instruction| {
        is_flag_read_or_exchange(instruction)
            || accesses.get(instruction).is_some_and(|whole| whole.atomicity == Atomicity::Atomic)
    })
}

/// Gives each access of `module` the ordering that its machine instruction has in `inferred`.
pub fn copy_orderings(inferred: &Module, module: &mut Module) {
    let instructions = inferred.functions.iter().flat_map(|function| &function.body);
    let strong_accesses = instructions.filter_map(|instruction| {
        let access = instruction.op.access().filter(|access| access.ordering != Ordering::Weak)?;
        Some((instruction.span.start, (access.ordering, access.scope)))
    });
    let orderings: FxHashMap<_, _> = strong_accesses.collect();
    resolve_volatile_stores(module);
    let has_address =
        |instruction: &&mut Instruction| instruction.span.start < instruction.span.end;
    let instructions = module.functions.iter_mut().flat_map(|function| &mut function.body);
    for instruction in instructions.filter(has_address) {
        if let Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) = &mut instruction.op
            && !matches!(access.space, Space::Param | Space::Local)
            && let Some(&ordering) = orderings.get(&instruction.span.start)
        {
            (access.ordering, access.scope) = ordering;
        }
    }
}

/// A work-group's vector memory operations stay in order on generation 9, so its fences emit no code.
/// Adds them to the kernels that read flags.
pub fn add_invisible_fences(module: &mut Module, target: Target) {
    if target.generation() == 9 {
        for index in find_synchronising_functions(module) {
            if !is_library(&module.functions[index]) {
                add_group_fences(&mut module.functions[index]);
            }
        }
    }
}
