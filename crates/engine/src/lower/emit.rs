//! Lays the routines out as steps.
//!
//! The engine always runs a wave's earliest lanes. So callees come before the kernel, and blocks
//! are in an order that lets lanes meet again.

mod probes;
mod steps;

use super::addresses;
use super::allocate::{Allocation, Slots, allocate};
use super::classes::{Classes, Context};
use super::flat::Flat;
use super::hoist::Invariants;
use super::stepping::{only_exits, useful_registers};
use super::waits::{Bypasses, polling_loops};
use crate::address::{Cells, function_address};
use crate::code::{Action, Kernel, Layout, MemoryStep, Pc, Routine, Slot, Step, Synchrony, Width};
use crate::lanes::Code;
use crate::site::SiteId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wavescope_analysis::ownership::{Address, Ownership};
use wavescope_analysis::{Cfg, Definitions, Liveness, Loops, Phases, Steering};

use wavescope_ir::{Function, Instruction, Op, VariableId};

#[derive(Default)]
struct Emitter {
    steps: Vec<Step>,
    prologue: Vec<Step>,
    slots: Slots,
    accesses: Vec<MemoryStep>,
    classes: Classes,
    ownership: Ownership,
    polls: bool,
    /// How many steps are probes.
    probes: u32,
    /// By routine.
    allocations: FxHashMap<usize, Allocation>,
}

/// What is known of the routine being emitted.
struct Facts<'a> {
    flat: &'a Flat,
    /// Those of local variables.
    cells: Cells,
    function: &'a Function,
    cfg: Cfg,
    loops: Loops,
    definitions: Definitions,
    allocation: Allocation,
    context: Context<'a>,
    /// None if calls hide some barriers.
    phases: Option<Phases>,
    bypasses: Bypasses,
    /// When stepping, dead code stays, and this tells which registers only that reads.
    useful: Option<Vec<bool>>,
    addresses: Vec<Address>,
    polling: FxHashMap<usize, Steering>,
}

pub(super) fn emit(flat: Flat, layout: Layout) -> Kernel {
    let (mut emitter, cells) = (Emitter::default(), layout.local_cells);
    let mut routines = FxHashMap::default();
    for (routine, &original) in flat.originals.iter().enumerate().skip(1) {
        let (entry, function) =
            (emitter.routine(&flat, cells, routine), &flat.module.functions[routine]);
        let (parameters, results) =
            (locals(&flat, cells, &function.parameters), locals(&flat, cells, &function.results));
        routines.insert(function_address(original), Routine { entry, parameters, results });
    }
    let entry = emitter.routine(&flat, cells, 0);
    let prologue = emitter.steps.len() as Pc;
    emitter.steps.append(&mut emitter.prologue);
    emitter.push(Action::Jump(crate::exec::SUSPENDED), &[], &[], SiteId(0));
    let reads_flags =
        emitter.accesses.iter().any(|it| it.access.ordering != wavescope_ir::Ordering::Weak);
    Kernel {
        code: Code::new(&emitter.steps, &emitter.accesses, flat.sites.module.scalar),
        steps: emitter.steps,
        prologue,
        entry,
        constants: emitter.slots.constants.iter().map(|(&(_, bits), &slot)| (slot, bits)).collect(),
        register_bytes: emitter.slots.bytes,
        copies: flat.has_units || flat.has_clusters,
        has_clusters: flat.has_clusters,
        lockstep: flat.module.lockstep,
        fills_waves: flat.sites.module.function(flat.originals[0]).fills_waves,
        accesses: emitter.accesses,
        ownership: emitter.ownership,
        hides_fences: emitter.classes.partial_barriers || flat.has_clusters || !routines.is_empty(),
        synchrony: if flat.has_clusters { Synchrony::Grid } else { emitter.classes.synchrony() },
        classes: emitter.classes.list,
        polls: emitter.polls || reads_flags && !routines.is_empty(),
        routines,
        layout,
        source_map: flat
            .names
            .as_ref()
            .map(|names| names.resolve(&flat, cells, &emitter.allocations)),
        sites: flat.sites,
        probes: crate::probing::Probes::new(flat.plan, emitter.probes),
    }
}

/// Indices into [`Layout::locals`].
fn locals(flat: &Flat, cells: Cells, variables: &[VariableId]) -> Vec<usize> {
    variables.iter().filter_map(|id| cells.index(flat.placements[id.index()].address)).collect()
}

impl Emitter {
    fn routine(&mut self, flat: &Flat, cells: Cells, routine: usize) -> Pc {
        let function = &flat.module.functions[routine];
        let cfg = Cfg::new(&function.body);
        let (liveness, loops) = (Liveness::new(function, &cfg), Loops::new(&cfg));
        let invariants = Invariants::new(flat, function, &cfg, &liveness);
        let mut hoisted = vec![false; function.body.len()];
        invariants.instructions.iter().for_each(|&index| hoisted[index] = true);
        let callees = flat.module.functions[1..].iter().flat_map(|callee| &callee.body);
        let hides_barriers = callees.clone().any(|it| matches!(it.op, Op::Barrier { .. }));
        let is_kernel = routine == 0;
        let phases = (is_kernel && !hides_barriers).then(|| Phases::new(&function.body, &cfg));
        let mut addresses = Vec::new();
        if is_kernel {
            (self.ownership, addresses) = addresses::describe(flat, function, &cfg);
        }
        let facts = Facts {
            flat,
            cells,
            addresses,
            function,
            definitions: Definitions::new(function),
            allocation: allocate(
                (flat, routine),
                (&cfg, &liveness),
                &loops.order,
                &hoisted,
                &mut self.slots,
            ),
            context: self.classes.context(function, &cfg),
            bypasses: phases
                .as_ref()
                .map(|it| Bypasses::new(flat, function, &cfg, it))
                .unwrap_or_default(),
            useful: flat.names.as_ref().map(|_| useful_registers(function)),
            polling: polling_loops(
                function,
                (&cfg, &liveness),
                &loops,
                flat.is_stepped_in_lockstep(),
            ),
            phases,
            cfg,
            loops,
        };

        let entry = self.steps.len();
        invariants.instructions.iter().for_each(|&index| self.instruction(&facts, index));
        self.prologue.extend(self.steps.drain(entry..));

        let mut starts = vec![0; facts.cfg.blocks.len()];
        let mut jumps = Vec::new();
        for &block in &facts.loops.order {
            starts[block] = self.steps.len() as Pc;
            self.block(&facts, block, &hoisted);
            jumps.push((
                block,
                self.steps.len().saturating_sub(1),
                self.steps.len() as Pc > starts[block],
            ));
        }
        for (from, step, _) in jumps.into_iter().filter(|jump| jump.2) {
            for target in targets_mut(&mut self.steps[step].action) {
                let block = *target as usize;
                let repeats = facts.loops.position[block] <= facts.loops.position[from];
                *target = starts[block] + Pc::from(repeats && facts.polling.contains_key(&block));
            }
        }
        self.allocations.insert(routine, facts.allocation);
        entry as Pc
    }

    /// Its last step names blocks where it will name steps.
    fn block(&mut self, facts: &Facts<'_>, block: usize, hoisted: &[bool]) {
        let (body, range) = (&facts.function.body, facts.cfg.blocks[block].instructions.clone());
        let Some(last) = body[range.clone()].last() else { return };
        if let Some(steering) = facts.polling.get(&block) {
            let site =
                SiteId::from(&body[steering.polls.iter().min().copied().unwrap_or(range.start)]);
            let inputs: Vec<Slot> =
                steering.carried.iter().map(|&it| facts.allocation.slot(it)).collect();
            self.push(Action::EnterPoll, &[], &[], site);
            self.push(Action::Poll { reads_flag: steering.reads_strongly }, &[], &inputs, site);
            self.polls |= steering.reads_strongly || steering.carried.is_empty();
        }
        for index in range.filter(|&index| !hoisted[index]) {
            if let Some(&bits) = facts.bypasses.markers.get(&index) {
                self.push(Action::Bypass(bits), &[], &[], SiteId::from(&body[index]));
            }
            let first = self.steps.len();
            self.instruction(facts, index);
            if let Some(step) = self.steps[first..].last_mut() {
                step.spent = facts.allocation.spent(index, &body[index]);
            }
        }
        self.leave(facts, block, last);
    }

    fn leave(&mut self, facts: &Facts<'_>, block: usize, last: &Instruction) {
        let exits = |block: usize| {
            let (body, start) = (&facts.function.body, facts.cfg.blocks[block].instructions.start);
            match facts.flat.names {
                Some(_) => body.get(start).is_some_and(|it| it.op == Op::Exit),
                None => only_exits(body, start),
            }
        };
        let go_to = |block| if exits(block) { Action::Exit } else { Action::Jump(block as Pc) };
        let (next, site) = (block + 1, SiteId::from(last));
        match (&last.op, last.guard) {
            (Op::Branch(label), Some(guard)) => {
                let (taken, when) = (facts.cfg.block_of(label.index()), guard.when);
                // Lanes that only return leave at once, so that nothing waits for them.
                let exit_if = |when, otherwise: usize| {
                    let bypassed =
                        facts.bypasses.of_loop(facts.cfg.blocks[block].instructions.end - 1);
                    Action::ExitIf { when, otherwise: otherwise as Pc, bypassed }
                };
                // When stepping, they first come to the marks on their way.
                for (when, target) in [(when, taken), (!when, next)]
                    .into_iter()
                    .filter(|_| facts.flat.names.is_some())
                {
                    let start = facts.cfg.blocks[target].instructions.start;
                    if let Action::ExitIf { bypassed: bypassed @ 1.., .. } = exit_if(when, target)
                        && only_exits(&facts.function.body, start)
                    {
                        let predicate = facts.allocation.slot(guard.predicate);
                        self.push(Action::BypassIf { when, bypassed }, &[], &[predicate], site);
                    }
                }
                let action = match (exits(taken), exits(next)) {
                    (true, _) => exit_if(when, next),
                    (_, true) => exit_if(!when, taken),
                    _ => Action::Branch { when, taken: taken as Pc, otherwise: next as Pc },
                };
                self.push(action, &[], &[facts.allocation.slot(guard.predicate)], site);
            }
            (Op::Branch(label), None) => {
                self.push(go_to(facts.cfg.block_of(label.index())), &[], &[], site)
            }
            (Op::BranchTable(labels), _) => {
                let blocks = labels.iter().map(|label| facts.cfg.block_of(label.index()) as Pc);
                let index = self.input(facts, last.inputs[0], Width::Narrow);
                self.push(Action::BranchTable(blocks.collect()), &[], &[index], site);
            }
            (Op::Return, _) => self.push(Action::Return, &[], &[], site),
            (Op::Exit, _) => self.push(Action::Exit, &[], &[], site),
            (Op::Trap, _) => self.push(Action::Trap, &[], &[], site),
            _ => self.push(go_to(next), &[], &[], site),
        }
    }

    fn push(&mut self, action: Action, outputs: &[Slot], inputs: &[Slot], site: SiteId) {
        self.steps.push(Step {
            action,
            outputs: outputs.into(),
            inputs: inputs.into(),
            spent: SmallVec::new(),
            site,
        });
    }
}

fn targets_mut(action: &mut Action) -> Vec<&mut Pc> {
    match action {
        Action::Jump(target) | Action::ExitIf { otherwise: target, .. } => vec![target],
        Action::Branch { taken, otherwise, .. } => vec![taken, otherwise],
        Action::BranchTable(targets) => targets.iter_mut().collect(),
        _ => Vec::new(),
    }
}
