//! What a function's graph shows about each load and store, beyond the instruction's cache controls.
//!
//! Without optimisation, clang passes the value of an atomic builtin through an unnamed stack
//! variable: the store to that temporary, its reload and the atomic access all have the builtin's
//! source location. That identifies atomic accesses which the machine code leaves unmarked.

use crate::frame;
use crate::function::Subject;
use crate::graph::{Action, Graph, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use wavescope_ir::{Access, Instruction, LocationId, Space};

/// By the address of the machine instruction.
#[derive(Default)]
pub struct MachineAccesses(FxHashMap<u32, MachineAccess>);

#[derive(Clone, Copy)]
pub struct MachineAccess {
    /// The whole access, which the IR may have in several parts.
    pub access: Access,
    pub atomicity: Atomicity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomicity {
    /// It is an atomic builtin.
    Atomic,
    /// It may be either.
    Unknown,
    /// It is in unoptimised code, and does not have the shape of an atomic builtin.
    Plain,
}

/// A load, store or read-modify-write operation of the graph.
#[derive(Clone, Copy)]
struct Operation<'a> {
    effect: Value,
    action: &'a Action,
    access: Access,
    block: usize,
    instruction: usize,
    location: Option<LocationId>,
    /// Set if it reaches the function's own frame through a generic address.
    frame_offset: Option<u32>,
}

impl Operation<'_> {
    fn is_load(&self) -> bool {
        matches!(self.action, Action::Load(..))
    }

    fn is_store(&self) -> bool {
        matches!(self.action, Action::Store(..))
    }

    fn get_frame_key(&self) -> Option<(LocationId, u32)> {
        self.location.zip(self.frame_offset)
    }
}

/// Returns them in program order within each block. Register spills are left out.
fn list_operations<'a>(graph: &'a Graph, subject: &Subject, is_kernel: bool) -> Vec<Operation<'a>> {
    let describe = |&value: &Value| {
        let effect = graph.effect(value)?;
        let (Action::Load(access, _) | Action::Store(access, _) | Action::Atomic(_, access)) =
            effect.action
        else {
            return None;
        };
        let base_offset = (access.space == Space::Generic)
            .then(|| frame::generic_offset(graph, graph.input(value, 1), is_kernel));
        (access.space != Space::Local).then(|| Operation {
            effect: value,
            action: &effect.action,
            access,
            block: effect.block,
            instruction: effect.instruction,
            location: subject.locations[effect.instruction],
            frame_offset: base_offset.flatten().map(|base| base.wrapping_add(access.offset as u32)),
        })
    };
    graph.blocks.iter().flat_map(|block| &block.effects).filter_map(describe).collect()
}

/// Returns the unnamed frame offsets that are both stored and loaded at one source location.
fn find_temporaries(
    operations: &[Operation<'_>],
    subject: &Subject,
) -> FxHashSet<(LocationId, u32)> {
    let stores = operations.iter().filter(|operation| operation.is_store());
    let stored: FxHashSet<_> = stores.filter_map(Operation::get_frame_key).collect();
    let is_named = |offset: u32| {
        let mut variables = subject.parts.iter().flatten();
        variables.any(|part| (part.offset..part.offset + part.size).contains(&offset.into()))
    };
    let loads = operations.iter().filter(|operation| operation.is_load());
    let loaded = loads.filter_map(Operation::get_frame_key);
    loaded.filter(|key| stored.contains(key) && !is_named(key.1)).collect()
}

impl MachineAccesses {
    pub fn get(&self, instruction: &Instruction) -> Option<MachineAccess> {
        instruction
            .op
            .access()
            .filter(|access| !matches!(access.space, Space::Param | Space::Local))?;
        self.0.get(&instruction.span.start).copied()
    }

    /// Adds the accesses of the function that `graph` was translated from.
    pub fn add_function(&mut self, graph: &Graph, subject: &Subject, is_kernel: bool) {
        let operations = list_operations(graph, subject, is_kernel);
        // An optimiser would have given these accesses the private address space.
        let is_unoptimised = operations.iter().any(|operation| operation.frame_offset.is_some());
        let temporaries = find_temporaries(&operations, subject);
        let is_temporary = |operation: &Operation<'_>| {
            operation.get_frame_key().is_some_and(|key| temporaries.contains(&key))
        };
        let is_copy = |load: &Operation<'_>, store: &Operation<'_>| {
            let address_source = graph.source(graph.input(store.effect, 1));
            load.is_load()
                && store.is_store()
                && (load.block, load.location) == (store.block, store.location)
                && load.access.bytes() == store.access.bytes()
                && address_source.is_none_or(|(effect, _)| effect != load.effect)
        };
        for (index, operation) in operations.iter().enumerate() {
            let load = operations[..index].last().filter(|load| is_copy(load, operation));
            let store = operations.get(index + 1).filter(|store| is_copy(operation, store));
            let atomicity = match load.or(store) {
                _ if !is_unoptimised => Atomicity::Unknown,
                _ if operation.frame_offset.is_some() => Atomicity::Plain,
                Some(other) if is_temporary(other) => Atomicity::Atomic,
                // The generic `__atomic_store` has no temporary, and 128 bits take inline assembly.
                _ if load.is_some() || operation.access.bytes() == 16 => Atomicity::Unknown,
                _ => Atomicity::Plain,
            };
            let address = subject.routine.addresses(operation.instruction).start as u32;
            self.0.insert(address, MachineAccess { access: operation.access, atomicity });
        }
    }
}
