//! Lowers a kernel for a debugger: each instruction of the source starts with a mark, and each of
//! its values stays in one place for as long as its function runs.

use super::allocate::Allocation;
use super::edit::{instruction, rewrite};
use super::flat::{Flat, Home};
use super::hoist::argument_read;
use super::indexing::Index;
use super::simplify::is_pure;
use super::{emit, flatten, layout, pointers, promote, unset};
use crate::Program;
use crate::address::Cells;
use crate::code::Kernel;
use crate::site::SiteId;
use crate::source_map::{CopyMap, Piece, SourceMap};
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavescope_analysis::Definitions;
use wavescope_ir::{
    Function, FunctionId, Instruction, Module, Op, Operand, RegisterId, VariableId,
};

/// What the source's names became in one inlined copy of a function.
#[derive(Default)]
pub(super) struct CopyNames {
    pub registers: Range<u32>,
    /// A variable of the source, a range of it, and the variable that holds that range.
    pub variables: Vec<(VariableId, Range<u64>, VariableId)>,
}

/// What the passes note on the way.
#[derive(Default)]
pub(super) struct Names {
    /// By instance.
    pub copies: FxHashMap<usize, CopyNames>,
    /// The instance of each site.
    pub copy_of: Vec<u32>,
    pub statics: FxHashMap<VariableId, VariableId>,
    /// The registers that hold the bytes of each promoted variable.
    pub pieces: FxHashMap<VariableId, Vec<(Range<u64>, RegisterId)>>,
}

pub(super) fn mark(site: SiteId) -> Instruction {
    instruction(Op::Nop, &[], &[Operand::Immediate(0)], site)
}

/// One instruction of machine code is a run of ours with the same span. Code with an empty span is none.
pub(super) fn starts_instruction(module: &Module, body: &[Instruction], index: usize) -> bool {
    let span = body[index].span;
    module.lockstep.is_none() && !module.scalar
        || span.start < span.end && body[..index].last().is_none_or(|it| it.span != span)
}

pub(super) fn is_mark(instruction: &Instruction) -> bool {
    instruction.op == Op::Nop && !instruction.inputs.is_empty()
}

/// Whether lanes at this instruction do nothing more but end.
pub(super) fn only_exits(body: &[Instruction], start: usize) -> bool {
    const REACH: usize = 64;
    let next = |&index: &usize| match body.get(index).filter(|it| it.guard.is_none()) {
        Some(Instruction { op: Op::Branch(target), .. }) => Some(target.index()),
        it => it.filter(|it| it.op == Op::Nop || is_pure(it)).map(|_| index + 1),
    };
    let last = std::iter::successors(Some(start), next).take(REACH).last();
    last.and_then(|index| body.get(index)).is_some_and(|it| it.op == Op::Exit)
}

/// For each register, whether anything with an effect depends on it.
pub(super) fn useful_registers(function: &Function) -> Vec<bool> {
    let (definitions, mut useful) =
        (Definitions::new(function), vec![false; function.registers.len()]);
    let mut pending: Vec<_> =
        function.body.iter().filter(|it| !is_pure(it)).flat_map(|it| it.reads()).collect();
    while let Some(register) = pending.pop() {
        if !std::mem::replace(&mut useful[register.index()], true) {
            pending.extend(definitions.of(register).flat_map(|index| function.body[index].reads()));
        }
    }
    useful
}

pub(crate) fn kernel(program: &Program, function: FunctionId) -> Kernel {
    let mut flat = flatten::flatten(program, function, Some(Names::default()), None);
    for routine in 0..flat.module.functions.len() {
        promote::promote(&mut flat, routine);
    }
    let layout = layout::lay_out(program, &mut flat);
    for routine in 0..flat.module.functions.len() {
        unset::mark_undefined(&mut flat, routine);
        pointers::attach_roots(&mut flat, routine);
        address_plainly(&mut flat, routine);
    }
    let mut kernel = emit::emit(flat, layout);
    // The user may ask for a variable that the kernel does not name.
    let stored =
        (0..).map(VariableId).zip(program.addresses.iter().copied()).filter(|it| it.1 != 0);
    kernel.source_map.iter_mut().for_each(|map| map.statics.extend(stored.clone()));
    kernel
}

/// Each access takes its address from the register that the source names.
pub(super) fn address_plainly(flat: &mut Flat, routine: usize) {
    let mut function = std::mem::take(&mut flat.module.functions[routine]);
    rewrite(&mut function, |_, mut old, new| {
        if old.op.access().is_some() && argument_read(flat, &old).is_none() {
            let is_narrow = |it: &RegisterId| new.registers[it.index()].ty.bytes() < 8;
            let index = old.inputs[0].register().filter(is_narrow).map(|_| Index {
                operand: std::mem::replace(&mut old.inputs[0], Operand::Immediate(0)),
                signed: false,
                scale: 1,
                narrow: true,
            });
            old.inputs.extend(Index::pack(index));
        }
        new.body.push(old);
    });
    flat.module.functions[routine] = function;
}

impl Names {
    /// The routine's registers that hold values of the source, each with its instance.
    fn registers(&self, flat: &Flat, routine: usize) -> Vec<(RegisterId, usize)> {
        let own = self.copies.iter().flat_map(|(&instance, copy)| {
            copy.registers.clone().map(move |register| (RegisterId(register), instance))
        });
        let pieces = self.pieces.iter().filter_map(|(id, pieces)| {
            let Home::Local { instance, .. } = flat.placements[id.index()].home else {
                return None;
            };
            Some(pieces.iter().map(move |&(_, register)| (register, instance)))
        });
        let all = own.chain(pieces.flatten());
        all.filter(|&(_, instance)| flat.instances[instance].routine == routine).collect()
    }

    /// Stretches lives over all of their function. `times` has each instruction's.
    pub fn prolong(
        &self,
        flat: &Flat,
        routine: usize,
        times: impl Iterator<Item = (usize, usize)>,
        lives: &mut [Option<(usize, usize)>],
    ) {
        let join = |a: (usize, usize), b: (usize, usize)| (a.0.min(b.0), a.1.max(b.1));
        let mut spans = vec![(usize::MAX, 0); flat.instances.len()];
        for (index, time) in times {
            let site = SiteId::from(&flat.module.functions[routine].body[index]);
            if let Some(&instance) = self.copy_of.get(site.0 as usize) {
                spans[instance as usize] = join(spans[instance as usize], (time - 1, time + 2));
            }
        }
        for (index, instance) in flat.instances.iter().enumerate().rev() {
            if let Some(parent) = instance.parent {
                spans[parent] = join(spans[parent], spans[index]);
            }
        }
        for (register, instance) in self.registers(flat, routine) {
            let life = &mut lives[register.index()];
            *life = life.map(|life| join(life, spans[instance]));
        }
    }

    /// `allocations` has one for each routine.
    pub fn resolve(
        &self,
        flat: &Flat,
        cells: Cells,
        allocations: &FxHashMap<usize, Allocation>,
    ) -> SourceMap {
        let address = |id: &VariableId| flat.placements[id.index()].address;
        let slot = |instance: usize, register| {
            allocations[&flat.instances[instance].routine].slot_if_any(register)
        };
        let copies = (0..flat.instances.len()).map(|instance| {
            let (names, mut copy) = (&self.copies[&instance], CopyMap::default());
            copy.registers.extend(names.registers.clone().map(|it| slot(instance, RegisterId(it))));
            for (original, range, id) in names.variables.iter().filter(|it| address(&it.2) != 0) {
                copy.variables.entry(*original).or_default().push((range.clone(), address(id)));
            }
            copy
        });
        let pieces = self.pieces.iter().filter_map(|(id, pieces)| {
            let Home::Local { instance, .. } = flat.placements[id.index()].home else {
                return None;
            };
            let placed = pieces.iter().filter_map(|(bytes, register)| {
                Some(Piece { bytes: bytes.clone(), slot: slot(instance, *register)? })
            });
            Some((cells.index(address(id))?, placed.collect()))
        });
        let statics = self.statics.iter().map(|(&original, id)| (original, address(id)));
        SourceMap {
            copies: copies.collect(),
            copy_of: self.copy_of.clone(),
            statics: statics.filter(|&(_, address)| address != 0).collect(),
            pieces: pieces.collect(),
        }
    }
}
