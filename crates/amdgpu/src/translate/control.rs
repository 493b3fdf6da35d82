//! Branches, calls, and the other instructions that act on the wave as a whole.

use super::start::CALLER;
use super::{Step, Style, Test, Translator, USUAL_MODES};
use crate::assertion::{self, Condition};
use crate::calls::{Manner, Signature, Version};
use crate::facts::Callee;
use crate::graph::{Action, FALSE, Graph, Kind, TRUE, Value, Width, ZERO};
use crate::places::{self, ACTIVE, RETURN_ADDRESS, SCC, STACK_POINTER, VCC, VECTORS};
use crate::routine::{DEBUGGER_TRAP, Flow, Item};
use crate::{Mode, grid_barrier};
use wavescope_amdgpu_isa::Instruction;
use wavescope_ir::{BarrierKind, Op};

const INTERRUPT: i32 = 1;
const FREE_VECTOR_REGISTERS: i32 = 3;

/// A function of the device libraries, the engine's that takes its place, and the words of each
/// parameter and result. The engine's report failed assertions, and check the heap.
const REPLACED: [(&str, &str, &[u64], &[u64]); 3] = [
    ("__assert_fail", "__assertfail", &[8, 8, 4, 8, 8], &[]),
    ("__ockl_dm_alloc", "malloc", &[8], &[8]),
    ("__ockl_dm_dealloc", "free", &[8], &[]),
];

pub fn callee_of(graph: &Graph, target: Value) -> Callee {
    match graph.kind(target) {
        Kind::Function(address) => Callee::At(address),
        Kind::Constant(CALLER) => Callee::Caller,
        _ => Callee::Unknown,
    }
}

impl Translator<'_, '_> {
    /// Joins the block to those that follow, if the item is its last.
    pub(super) fn leave(&mut self, item: &Item) {
        let routine = &self.subject.routine;
        if self.index + 1 != routine.cfg.blocks[self.block].instructions.end {
            return;
        }
        if self.modes.get().rounding != USUAL_MODES.rounding {
            self.refuse(format!(
                "a rounding mode that lasts past {:#x}",
                routine.addresses(self.index).start
            ));
        }
        match (routine.flows[self.index], item.code()) {
            (Flow::Branch(target), Some(branch)) => self.branch(branch, routine.block_at(target)),
            (Flow::Jump(target), _) => self.connect(routine.block_at(target), (TRUE, true)),
            (Flow::Next, _) => self.connect(self.block + 1, (TRUE, true)),
            (_, Some(last)) if last.mnemonic == "s_setpc_b64" => {
                let results =
                    Signature::general().results.into_iter().map(|it| self.read_active(it.0));
                self.perform(
                    Action::Return,
                    &[TRUE].into_iter().chain(results).collect::<Vec<_>>(),
                    &[],
                );
            }
            _ => _ = self.perform(Action::Other(Op::Exit), &[TRUE], &[]),
        }
    }

    fn branch(&mut self, branch: &Instruction, taken: usize) {
        let (condition, when) = match branch.mnemonic.trim_start_matches("s_cbranch_") {
            name @ ("scc0" | "scc1") => (self.read(SCC), name == "scc1"),
            name @ ("vccz" | "vccnz") => {
                (self.is_set(self.read_wide(VCC, self.mask_width())), name == "vccnz")
            }
            name @ ("execz" | "execnz") => {
                let (active, when) = (self.read(ACTIVE), name == "execnz");
                let votes =
                    self.style != Style::Final || self.facts.borrow().voting.contains(&self.block);
                if self.known(active).is_some() && !self.facts.borrow().keeps_edges {
                    return self.connect(
                        if (active == TRUE) == when { taken } else { self.block + 1 },
                        (TRUE, true),
                    );
                }
                self.tests.push(Test {
                    block: self.block,
                    active,
                    idle: if when { self.block + 1 } else { taken },
                });
                (if votes { self.is_set(self.exec()) } else { active }, when)
            }
            // The others test for a debugger.
            _ => (FALSE, true),
        };
        self.connect(taken, (condition, when));
        self.connect(self.block + 1, (condition, !when));
    }

    pub(super) fn signal(&mut self, instruction: &Instruction) -> Option<()> {
        let (number, active) = (instruction.immediate().unwrap_or(0), self.read(ACTIVE));
        match instruction.mnemonic {
            "s_barrier" => {
                self.facts.get_mut().has_barrier = true;
                let barrier = Op::Barrier { kind: BarrierKind::Sync, aligned: true };
                self.perform(Action::Other(barrier), &[TRUE, ZERO, ZERO], &[]);
            }
            "s_trap" if number != DEBUGGER_TRAP => {
                _ = self.perform(Action::Other(Op::Trap), &[active], &[])
            }
            "s_sendmsg" if number == INTERRUPT => {
                let id = self.lifter.external("__amdgpu_interrupt", &[], &[]);
                self.perform(Action::Call(Some(id), Manner::Lanes), &[active], &[]);
            }
            "s_sendmsg"
                if number == FREE_VECTOR_REGISTERS && self.lifter.target.generation() == 11 => {}
            "s_set_gpr_idx_off" => self.change_modes(|modes| modes.indexed = 0),
            "s_set_gpr_idx_mode" => self.change_modes(|modes| modes.indexed = number as u32),
            "s_round_mode" => self.set_rounding(number as u32, 0xf),
            // Compilers change it only within a division, which is computed whole.
            "s_denorm_mode" => {}
            "s_endpgm" | "s_trap" | "s_branch" => {}
            name => name.starts_with("s_cbranch_").then_some(())?,
        }
        Some(())
    }

    pub(super) fn grid_barrier(&mut self, instruction: &Instruction) -> Option<()> {
        let id = grid_barrier::function(self.lifter);
        let step = Step::new(self, instruction);
        (instruction.mnemonic == "ds_gws_barrier").then(|| {
            self.perform(
                Action::Call(Some(id), Manner::Lanes),
                &[step.enabled, step.word_of(0)],
                &[],
            );
        })
    }

    /// A jump out of the function is a call, which its return then follows.
    pub(super) fn call(&mut self, instruction: &Instruction) -> Option<()> {
        let register = instruction.sources().first().map_or(0..0, |it| places::of(it.value));
        let is_jump = instruction.mnemonic == "s_setpc_b64";
        if is_jump
            && (register.start == RETURN_ADDRESS
                || self.subject.routine.flows[self.index] != Flow::End)
        {
            return Some(());
        }
        let target = match instruction.branch_target() {
            Some(address) => self.make(Kind::Function(address), Width::Pair, &[]),
            None => self.read_wide(register.start, Width::Pair),
        };
        self.targets.push((self.index, target));
        let guess = callee_of(&self.graph(), target);
        let callee = *self.facts.get_mut().callees.entry(self.index).or_insert(guess);
        let stack = self.right(self.read(STACK_POINTER), self.stack_scale());
        let outgoing = self.outgoing.take();
        let known = self.facts.get_mut().stack_arguments.entry(self.index).or_default();
        *known = outgoing.max(*known);
        let stack_arguments = *known;
        let active = self.read(ACTIVE);
        let (id, signature) = match callee {
            Callee::Caller => return is_jump.then_some(()),
            Callee::At(address) if self.call_replacement(address) => return Some(()),
            // Only the facts are wanted, which no callee changes.
            _ if self.lifter.mode == Mode::Exact && self.style == Style::Survey => return Some(()),
            Callee::At(address) => {
                let version = Version { address, stack_arguments, is_general: false };
                let (mut id, mut signature) = self.lifter.callee(version);
                // The other lanes would wait for these while those wait for them.
                if signature.has_barrier && active != TRUE && self.style == Style::Final {
                    (id, signature) = self.lifter.callee(Version { is_general: true, ..version });
                }
                (Some(id), signature)
            }
            Callee::Unknown => {
                (stack_arguments == 0).then(|| (None, Signature::general().into()))?
            }
        };
        self.facts.get_mut().has_barrier |= signature.has_barrier;
        self.facts.get_mut().callee_reads_inactive_lanes |= signature.reads_inactive_lanes;
        let mut inputs = vec![if signature.manner == Manner::Whole { TRUE } else { active }];
        inputs.extend(id.is_none().then_some(target));
        let word = |place| match place {
            STACK_POINTER => stack,
            ACTIVE => self.select(active, self.word(1), ZERO),
            _ => self.read_active(place),
        };
        inputs.extend(signature.arguments.iter().map(|&(place, width)| {
            if width == Width::Pair { self.pack(word(place), word(place + 1)) } else { word(place) }
        }));
        let (places, widths): (Vec<_>, Vec<_>) = signature.results.iter().copied().unzip();
        let results = self.perform(Action::Call(id, signature.manner), &inputs, &widths);
        for (place, value) in places.into_iter().zip(results) {
            self.words(value)
                .into_iter()
                .zip(place..)
                .for_each(|(word, place)| self.write_where(active, place, word));
        }
        Some(())
    }

    fn condition(&mut self, function: u64, argument: Value) -> Option<Value> {
        let known = self.lifter.conditions.get(&function).copied();
        let condition = known.unwrap_or_else(|| assertion::condition(self.lifter, function));
        self.lifter.conditions.insert(function, condition);
        match condition {
            Condition::Argument => Some(argument),
            Condition::At(address) => Some(self.pointer(self.lifter.pointee(address)?)),
            Condition::Unknown => None,
        }
    }

    /// Tells whether the function is one that the engine replaces.
    fn call_replacement(&mut self, address: u64) -> bool {
        let mut symbols = self.lifter.object.functions.iter().filter(|it| it.address == address);
        let replaced =
            symbols.find_map(|symbol| REPLACED.into_iter().find(|it| it.0 == symbol.name));
        let Some((_, name, parameters, results)) = replaced else { return false };
        let id = self.lifter.external(name, parameters, results);
        let (active, mut registers) =
            (self.read(ACTIVE), (VECTORS..).map(|place| self.read_active(place)));
        let mut word = || registers.next().unwrap_or(ZERO);
        let arguments = parameters
            .iter()
            .map(|&size| if size == 8 { self.pack(word(), word()) } else { word() });
        let mut inputs: Vec<_> = [active].into_iter().chain(arguments).collect();
        if name == "__assertfail" {
            let null = self.pack(ZERO, ZERO);
            inputs = vec![
                active,
                self.condition(address, inputs[1]).unwrap_or(null),
                null,
                ZERO,
                null,
                null,
            ];
        }
        for result in self.perform(
            Action::Call(Some(id), Manner::Lanes),
            &inputs,
            &vec![Width::Pair; results.len()],
        ) {
            self.write_where(active, VECTORS, self.low(result));
            self.write_where(active, VECTORS + 1, self.high(result));
        }
        true
    }
}
