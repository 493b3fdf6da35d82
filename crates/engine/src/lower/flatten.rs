//! Inlines a kernel's calls. Origins then flow through them, and each site has one call chain.

mod copies;
mod narrow_addresses;
mod narrow_constants;
mod operations;
mod probes;
mod units;

use super::calls::{address_taken, intrinsic_for, is_recursive};
use super::edit::{instruction, labels_mut, new_register};
use super::flat::{Flat, Home, Instance, Placement};
use super::frames::{Frames, tile};
use super::stepping::{CopyNames, Names, mark, starts_instruction};
use crate::Program;
use crate::address::function_address;
use crate::code::Intrinsic;
use crate::intrinsic::UnitCall;
use crate::site::{Site, SiteId, Sites};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use wavescope_findings::ObjectKind;
use wavescope_ir::{
    Access, BarrierKind, Call, Function, FunctionId, FunctionKind, Guard, Instruction, Label,
    Module, Op, Operand, Ordering, RESERVED_SHARED_BYTES, RegisterId, Scope, Space, Special, Type,
    VariableId,
};

/// Past this many instructions or registers in all, calls stay calls.
const INLINING_BUDGET: usize = 400_000;
const INLINING_DEPTH: usize = 200;

/// The names of one inlined copy of a function.
struct Copy {
    function: FunctionId,
    instance: usize,
    depth: usize,
    caller: Option<SiteId>,
    first_register: u32,
    variables: FxHashMap<VariableId, VariableId>,
    frames: Rc<Frames>,
    /// The first of the consecutive variables that each split frame became.
    segments: FxHashMap<VariableId, u32>,
}

impl Copy {
    fn names(&self, module: &Module) -> CopyNames {
        let whole =
            self.variables.iter().map(|(&id, &flat)| (id, 0..module.variable(id).size, flat));
        let split = self.frames.split().flat_map(|(id, segments)| {
            let flat =
                self.segments.get(&id).into_iter().flat_map(|&first| first..).map(VariableId);
            segments
                .iter()
                .zip(flat)
                .map(move |(it, flat)| (id, it.offset..it.offset + it.size, flat))
        });
        let count = module.function(self.function).registers.len() as u32;
        let registers = self.first_register..self.first_register + count;
        CopyNames { registers, variables: whole.chain(split).collect() }
    }
}

struct Flattener<'a> {
    program: &'a Program,
    flat: Flat,
    /// The routine being built. Its labels index `labels` until it is finished.
    routine: Function,
    labels: Vec<Label>,
    /// The variables that all copies of a function share.
    statics: FxHashMap<VariableId, VariableId>,
    frames: FxHashMap<FunctionId, Rc<Frames>>,
    recursive: FxHashMap<FunctionId, bool>,
    address_taken: Option<Vec<FunctionId>>,
    emitted: usize,
    has_narrow_constants: bool,
}

pub(super) fn flatten(
    program: &Program,
    kernel: FunctionId,
    names: Option<Names>,
    plan: Option<std::sync::Arc<wavescope_probes::Plan>>,
) -> Flat {
    let flat = Flat {
        module: Module { lockstep: program.module.lockstep, ..Module::default() },
        originals: vec![kernel],
        placements: Vec::new(),
        instances: Vec::new(),
        intrinsics: Default::default(),
        sites: Sites::new(program.module.clone()),
        reserved_shared: None,
        has_units: false,
        has_clusters: false,
        has_narrow_addresses: narrow_addresses::needs_narrow_addresses(&program.module, kernel),
        names,
        plan,
    };
    let mut flattener = Flattener {
        program,
        flat,
        has_narrow_constants: program.module.lockstep.is_none()
            && program.module.has_narrow_constant_load(kernel),
        routine: Function::default(),
        labels: Vec::new(),
        statics: Default::default(),
        frames: Default::default(),
        recursive: Default::default(),
        address_taken: None,
        emitted: 0,
    };
    while let Some(&next) = flattener.flat.originals.get(flattener.flat.module.functions.len()) {
        flattener.build_routine(next);
    }
    units::widen_cluster_scopes(&mut flattener.flat);
    if let Some(names) = &mut flattener.flat.names {
        names.statics = flattener.statics;
    }
    flattener.flat
}

impl<'a> Flattener<'a> {
    fn module(&self) -> &'a Module {
        &self.program.module
    }

    fn build_routine(&mut self, id: FunctionId) {
        let original = self.module().function(id);
        let is_kernel = self.flat.module.functions.is_empty();
        let mut copy = self.new_copy(id, None);
        if is_kernel {
            let (offsets, _) = self.module().parameter_layout(id);
            for (&parameter, offset) in original.parameters.iter().zip(offsets) {
                let flat = self.add_variable(parameter, Home::Argument { offset });
                copy.variables.insert(parameter, flat);
            }
        }
        self.routine.kind = if is_kernel { FunctionKind::Kernel } else { FunctionKind::Device };
        self.routine.parameters = self.variables(&mut copy, &original.parameters);
        self.routine.results = self.variables(&mut copy, &original.results);
        self.inline(copy);
        let last = SiteId::from(self.routine.body.last().unwrap_or(&instruction(
            Op::Nop,
            &[],
            &[],
            SiteId(0),
        )));
        self.push(if is_kernel { Op::Exit } else { Op::Return }, &[], &[], last);
        for label in self.routine.body.iter_mut().flat_map(|it| labels_mut(&mut it.op)) {
            *label = self.labels[label.index()];
        }
        self.labels.clear();
        self.flat.module.functions.push(std::mem::take(&mut self.routine));
    }

    fn new_copy(&mut self, function: FunctionId, called_from: Option<(&Copy, SiteId)>) -> Copy {
        let (module, original) = (self.module(), self.module().function(function));
        let parent = called_from.map(|(copy, _)| copy.instance);
        self.flat.instances.push(Instance { routine: self.flat.module.functions.len(), parent });
        let first_register = self.routine.registers.len() as u32;
        for register in &original.registers {
            new_register(&mut self.routine.registers, register.ty);
        }
        let frames = self.frames.entry(function);
        Copy {
            function,
            instance: self.flat.instances.len() - 1,
            depth: called_from.map_or(0, |(copy, _)| copy.depth + 1),
            caller: called_from.map(|(_, site)| site),
            first_register,
            variables: Default::default(),
            frames: frames.or_insert_with(|| Rc::new(Frames::new(module, original))).clone(),
            segments: Default::default(),
        }
    }

    fn inline(&mut self, mut copy: Copy) {
        let body = &self.module().function(copy.function).body;
        let early_uses = wavescope_analysis::early_uses(body);
        let first_label = self.labels.len() as u32;
        let end = Label(first_label + body.len() as u32);
        self.labels.resize(end.index() + 1, Label(0));
        for (index, original) in body.iter().enumerate() {
            let (function, caller) = (copy.function, copy.caller);
            let site = self.flat.sites.add(Site { function, instruction: index as u32, caller });
            if index == 0 {
                self.declare_locals(&mut copy, site);
                self.probes(&mut copy, None, site);
            }
            self.bind(Label(first_label + index as u32));
            self.probes(&mut copy, Some(index), site);
            let is_marked = starts_instruction(self.module(), body, index);
            if let Some(names) = &mut self.flat.names {
                names.copy_of.resize(site.0 as usize + 1, copy.instance as u32);
                self.routine.body.extend(is_marked.then(|| mark(site)));
            }
            let guard = original.guard.map(|guard| Guard {
                predicate: RegisterId(copy.first_register + guard.predicate.0),
                ..guard
            });
            match &original.op {
                Op::Nop | Op::Sleep => {}
                Op::Branch(target) => self.branch(Label(first_label + target.0), guard, site),
                Op::Return => self.branch(end, guard, site),
                _ => {
                    if let Some(guard) = guard {
                        let next = Label(first_label + index as u32 + 1);
                        self.branch(next, Some(Guard { when: !guard.when, ..guard }), site);
                    }
                    if let Some(&product) = early_uses.get(&index) {
                        self.unit_call(
                            UnitCall::UseResult(function, product as u32),
                            &[],
                            &[],
                            site,
                        );
                    }
                    self.translate(&mut copy, original, first_label, site);
                }
            }
        }
        self.bind(end);
        self.emitted += body.len().max(self.module().function(copy.function).registers.len());
        let module = self.module();
        if let Some(names) = &mut self.flat.names {
            names.copies.insert(copy.instance, copy.names(module));
        }
    }

    fn translate(
        &mut self,
        copy: &mut Copy,
        original: &Instruction,
        first_label: u32,
        site: SiteId,
    ) {
        if copy.frames.defines_base(original) {
            return;
        }
        if let Op::Call(call) = &original.op {
            return self.call(copy, original, call, site);
        }
        if let Op::EarlyUse(start) = original.op {
            let mut body = self.module().function(copy.function).body.iter();
            let load = body.position(|it| it.span.start == start).unwrap_or(0);
            let (op, callee) =
                self.flat.intrinsics.call(Intrinsic::EarlyUse(copy.function, load as u32));
            return self.push(op, &[], &[callee], site);
        }
        let mut flat = instruction(original.op.clone(), &[], &[], site);
        labels_mut(&mut flat.op).iter_mut().for_each(|label| label.0 += first_label);
        flat.outputs
            .extend(original.outputs.iter().map(|it| RegisterId(copy.first_register + it.0)));
        let frame_use = copy.frames.used_by(original);
        let unchanged = original.inputs.iter().skip(frame_use.iter().len());
        flat.inputs = unchanged.map(|&input| self.operand(copy, input)).collect();
        if let Some(used) = &frame_use {
            let segment = VariableId(copy.segments[&used.frame] + used.segment as u32);
            flat.inputs.insert(0, Operand::Variable(segment));
            match &mut flat.op {
                Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => {
                    access.offset = used.offset as i64;
                }
                _ => flat.inputs[1] = Operand::Immediate(used.offset),
            }
        }
        if self.flat.has_narrow_addresses {
            let has_generic_base = frame_use.is_some_and(|used| used.is_generic);
            self.convert_narrow_addresses(&mut flat, has_generic_base);
        }
        if self.has_narrow_constants {
            self.convert_narrow_constants(&mut flat);
        }
        self.operation(flat);
    }

    fn call(&mut self, copy: &mut Copy, original: &Instruction, call: &Call, site: SiteId) {
        let module = self.module();
        let arguments = self.variables(copy, &call.arguments);
        let results = self.variables(copy, &call.results);
        if let Some(id) = original.get_direct_callee() {
            let callee = module.function(id);
            if callee.kind == FunctionKind::External {
                return self.call_intrinsic(intrinsic_for(id, callee), &arguments, &results, site);
            }
            if self.emitted < INLINING_BUDGET
                && copy.depth < INLINING_DEPTH
                && !*self.recursive.entry(id).or_insert_with(|| is_recursive(module, id))
            {
                let mut inner = self.new_copy(id, Some((copy, site)));
                inner.variables.extend(callee.parameters.iter().copied().zip(arguments));
                inner.variables.extend(callee.results.iter().copied().zip(results));
                return self.inline(inner);
            }
            self.require_routine(id);
        } else {
            let taken = self.address_taken.get_or_insert_with(|| address_taken(module)).clone();
            let fits = |id: &FunctionId| module.function(*id).parameters.len() == arguments.len();
            taken.into_iter().filter(fits).for_each(|id| self.require_routine(id));
        }
        let target = self.operand(copy, original.inputs[0]);
        self.push(Op::Call(Box::new(Call { arguments, results })), &[], &[target], site);
    }

    fn require_routine(&mut self, function: FunctionId) {
        if !self.flat.originals.contains(&function) {
            self.flat.originals.push(function);
        }
    }

    fn call_intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        arguments: &[VariableId],
        results: &[VariableId],
        site: SiteId,
    ) {
        let mut scalar = |&id: &VariableId| {
            let ty = Type::unsigned(self.flat.module.variable(id).size.min(8) as u32);
            let (ordering, scope) = (Ordering::Weak, Scope::System);
            let access = Access { space: Space::Param, ty, count: 1, offset: 0, ordering, scope };
            (Operand::Variable(id), access, new_register(&mut self.routine.registers, ty))
        };
        let arguments: Vec<_> = arguments.iter().map(&mut scalar).collect();
        let results: Vec<_> = results.iter().map(&mut scalar).collect();
        let (op, mut inputs) = if intrinsic == Intrinsic::Barrier {
            (Op::Barrier { kind: BarrierKind::Sync, aligned: true }, vec![Operand::Immediate(0); 2])
        } else {
            let (op, callee) = self.flat.intrinsics.call(intrinsic);
            (op, vec![callee])
        };
        for (variable, access, register) in arguments {
            self.push(Op::Load(access), &[register], &[variable], site);
            inputs.push(Operand::Register(register));
        }
        self.push(op, &results.iter().map(|result| result.2).collect::<Vec<_>>(), &inputs, site);
        for (variable, access, register) in results {
            self.push(Op::Store(access), &[], &[variable, Operand::Register(register)], site);
        }
    }

    fn declare_locals(&mut self, copy: &mut Copy, site: SiteId) {
        let (module, function) = (self.module(), self.module().function(copy.function));
        let first = self.flat.placements.len() as u32;
        for (id, segments) in copy.frames.split() {
            let frame = module.variable(id);
            copy.segments.insert(id, self.flat.placements.len() as u32);
            for segment in segments {
                let kind = match segment.name.clone() {
                    name if name.is_empty() => {
                        ObjectKind::StackFrame { function: function.name.clone() }
                    }
                    name => ObjectKind::Variable { space: Space::Local, name },
                };
                let home =
                    Home::Local { instance: copy.instance, skew: segment.offset % frame.align };
                self.flat.add_variable(
                    segment.size,
                    frame.align,
                    Placement { home, kind, address: 0 },
                );
            }
        }
        for input in function.body.iter().flat_map(|instruction| &instruction.inputs) {
            if let &Operand::Variable(id) = input
                && module.variable(id).space == Space::Local
                && !copy.segments.contains_key(&id)
            {
                self.variable(copy, id);
            }
        }
        for id in first..self.flat.placements.len() as u32 {
            let (op, callee) = self.flat.intrinsics.call(Intrinsic::ResetLocal);
            self.push(op, &[], &[callee, Operand::Variable(VariableId(id))], site);
        }
    }

    fn operand(&mut self, copy: &mut Copy, operand: Operand) -> Operand {
        match operand {
            Operand::Register(id) => Operand::Register(RegisterId(copy.first_register + id.0)),
            Operand::Variable(id) => Operand::Variable(self.variable(copy, id)),
            Operand::Function(id) => Operand::Immediate(function_address(id)),
            Operand::Special(Special::ReservedShared) => Operand::Variable(self.reserved_shared()),
            Operand::Immediate(_) | Operand::Special(_) => operand,
        }
    }

    fn reserved_shared(&mut self) -> VariableId {
        let id = self.flat.reserved_shared.unwrap_or_else(|| {
            let kind =
                ObjectKind::Variable { space: Space::Shared, name: "the driver's block".into() };
            self.flat.add_variable(
                RESERVED_SHARED_BYTES,
                16,
                Placement { home: Home::Shared, kind, address: 0 },
            )
        });
        *self.flat.reserved_shared.insert(id)
    }

    fn variables(&mut self, copy: &mut Copy, ids: &[VariableId]) -> Vec<VariableId> {
        ids.iter().map(|&id| self.variable(copy, id)).collect()
    }

    fn variable(&mut self, copy: &mut Copy, id: VariableId) -> VariableId {
        if let Some(&known) = copy.variables.get(&id).or(self.statics.get(&id)) {
            return known;
        }
        let variable = self.module().variable(id);
        let home = match variable.space {
            Space::Local | Space::Param => Home::Local { instance: copy.instance, skew: 0 },
            Space::Shared if variable.external => Home::DynamicShared,
            Space::Shared => Home::Shared,
            Space::Generic | Space::Global | Space::Constant => Home::Device,
        };
        let flat = self.add_variable(id, home);
        let names = if matches!(home, Home::Local { .. }) {
            &mut copy.variables
        } else {
            &mut self.statics
        };
        names.insert(id, flat);
        flat
    }

    fn add_variable(&mut self, id: VariableId, home: Home) -> VariableId {
        let variable = self.module().variable(id);
        let kind = match variable.owner {
            Some(owner) if variable.space == Space::Local => {
                ObjectKind::StackFrame { function: self.module().function(owner).name.clone() }
            }
            _ => ObjectKind::Variable { space: variable.space, name: variable.name.clone() },
        };
        let address = self.program.addresses[id.index()];
        let flat = self.flat.add_variable(
            variable.size,
            variable.align,
            Placement { home, kind, address },
        );
        if self.module().lockstep.is_some()
            && variable.space == Space::Local
            && variable.owner.is_some()
        {
            self.flat.module.variables[flat.index()].parts = tile(variable);
        }
        flat
    }

    fn new_label(&mut self) -> Label {
        self.labels.push(Label(0));
        Label(self.labels.len() as u32 - 1)
    }

    fn bind(&mut self, label: Label) {
        self.labels[label.index()] = Label(self.routine.body.len() as u32);
    }

    fn branch(&mut self, target: Label, guard: Option<Guard>, site: SiteId) {
        self.routine
            .body
            .push(Instruction { guard, ..instruction(Op::Branch(target), &[], &[], site) });
    }

    fn push(&mut self, op: Op, outputs: &[RegisterId], inputs: &[Operand], site: SiteId) {
        self.routine.body.push(instruction(op, outputs, inputs, site));
    }
}
