//! The steps for one instruction that does not end a block.

use super::{Emitter, Facts, locals};
use crate::code::{Action, Addressing, BarrierStep, CallSite, MemoryStep, Root, Slot, Width};
use crate::lanes::Accessors;
use crate::lower::classes::{access_kind, queue_of};
use crate::lower::hoist::argument_read;
use crate::lower::indexing::Inputs;
use crate::lower::stepping::is_mark;
use crate::site::SiteId;
use smallvec::SmallVec;
use wavescope_findings::AccessKind;
use wavescope_ir::{
    Access, ArithOp, AtomicOp, BarrierKind, Instruction, Op, Operand, WaveOp, WholeOp,
};

/// The width in which an operation takes a constant.
fn constant_width(op: &Op, index: usize, outputs: &[Slot]) -> Width {
    match (op, index) {
        (Op::Arith(arith), _) => Width::of(arith.input_type(index)),
        (Op::Pack(ty), _) | (Op::Wave(WaveOp::MatchAny(ty) | WaveOp::MatchAll(ty)), 1) => {
            Width::of(*ty)
        }
        (Op::Unpack(ty), _) if ty.bytes() as usize * outputs.len() <= 4 => Width::Narrow,
        (Op::Barrier { kind: BarrierKind::Sync, .. }, _) => Width::Narrow,
        (Op::Wave(WaveOp::Vote(_)), 1) | (Op::Barrier { .. }, 2) => Width::Pred,
        (Op::Whole(WholeOp::Ballot), _) => Width::Pred,
        (Op::Whole(_), _) => outputs[0].width,
        (Op::Wave(_) | Op::Barrier { .. }, _) => Width::Narrow,
        _ => Width::Wide,
    }
}

impl Emitter {
    pub(super) fn input(&mut self, facts: &Facts<'_>, operand: Operand, width: Width) -> Slot {
        match operand {
            Operand::Register(register) => facts.allocation.slot(register),
            Operand::Immediate(bits) => self.slots.constant(width, bits),
            Operand::Variable(id) => {
                self.slots.constant(width, facts.flat.placements[id.index()].address)
            }
            Operand::Function(_) | Operand::Special(_) => {
                unreachable!("only calls and moves take these")
            }
        }
    }

    pub(super) fn instruction(&mut self, facts: &Facts<'_>, index: usize) {
        let instruction = &facts.function.body[index];
        let site = SiteId::from(instruction);
        let outputs: Vec<Slot> =
            instruction.outputs.iter().map(|&it| facts.allocation.slot(it)).collect();
        let mut operands = &instruction.inputs[..];
        let action = match &instruction.op {
            _ if let [Operand::Special(special)] = *operands => {
                operands = &[];
                Action::Special(special)
            }
            Op::Load(access) if let Some(first) = argument_read(facts.flat, instruction) => {
                for (output, offset) in
                    outputs.iter().zip((first..).step_by(access.ty.bytes() as usize))
                {
                    self.push(Action::Argument { offset, ty: access.ty }, &[*output], &[], site);
                }
                return;
            }
            Op::Load(access) | Op::Store(access) | Op::Atomic(_, access) => {
                return self.access(facts, index, *access, &outputs);
            }
            Op::Arith(arith) => Action::Arith(*arith),
            Op::Pack(ty) => Action::Pack(*ty),
            Op::Unpack(ty) => Action::Unpack(*ty),
            Op::IsInSpace(space) => Action::IsInSpace(*space),
            Op::Fence(ordering, scope) => Action::Fence(*ordering, *scope),
            &Op::Barrier { kind, aligned } => {
                let bit = facts.bypasses.barrier_bits.get(&index).copied().unwrap_or(0);
                let is_fixed = matches!(instruction.inputs[0], Operand::Immediate(_));
                Action::Barrier(BarrierStep { kind, aligned, is_fixed, bit })
            }
            Op::Wave(op) => Action::Wave(*op),
            Op::Whole(op) => Action::Whole(op.clone()),
            Op::ActiveMask => Action::ActiveMask,
            Op::AsyncCommit(queue) => Action::AsyncCommit(*queue),
            Op::AsyncWait(queue, pending) => Action::AsyncWait(*queue, *pending),
            Op::Call(_) if let Some(intrinsic) = facts.flat.intrinsics.called_by(instruction) => {
                operands = &operands[1..];
                if let crate::code::Intrinsic::Probe(probe) = intrinsic {
                    return self.probe(facts, probe, operands, site);
                }
                Action::Intrinsic(intrinsic.clone())
            }
            Op::Call(call) => Action::Call(Box::new(CallSite {
                arguments: locals(facts.flat, facts.cells, &call.arguments),
                results: locals(facts.flat, facts.cells, &call.results),
                saved: facts.allocation.saved[&index].clone(),
            })),
            Op::Nop if is_mark(instruction) => return self.push(Action::Mark, &[], &[], site),
            Op::Branch(_) | Op::BranchTable(_) | Op::Return | Op::Exit | Op::Trap | Op::Nop => {
                return;
            }
            Op::ToGeneric(_)
            | Op::FromGeneric(_)
            | Op::AsyncCopy(_)
            | Op::Sleep
            | Op::AsyncTie(_)
            | Op::Bulk(_)
            | Op::EditTensorMap(..)
            | Op::CopyTensorMap(_)
            | Op::Product(_)
            | Op::Cluster(_)
            | Op::EarlyUse(_)
            | Op::Unsupported(_) => {
                unreachable!("an earlier pass replaced it")
            }
        };
        let input = |(at, &operand)| {
            self.input(facts, operand, constant_width(&instruction.op, at, &outputs))
        };
        let inputs: Vec<Slot> = operands.iter().enumerate().map(input).collect();
        if !matches!(action, Action::Arith(arith) if arith.op == ArithOp::Move && inputs == outputs)
        {
            self.push(action, &outputs, &inputs, site);
        }
    }

    fn access(&mut self, facts: &Facts<'_>, index: usize, access: Access, results: &[Slot]) {
        let instruction = &facts.function.body[index];
        let (site, inputs) = (SiteId::from(instruction), Inputs::of(instruction));
        let (addressing, address) = match inputs.index {
            None => {
                let address = self.input(facts, inputs.address, Width::Wide);
                (Addressing::Wide(address), address)
            }
            Some(it) => {
                let base = self.input(
                    facts,
                    inputs.address,
                    if it.narrow { Width::Narrow } else { Width::Wide },
                );
                let index = self.input(facts, it.operand, Width::Narrow);
                (Addressing::Indexed { base, index, signed: it.signed, scale: it.scale }, index)
            }
        };
        let operands: SmallVec<_> = inputs
            .operands
            .iter()
            .map(|&operand| self.input(facts, operand, Width::of(access.ty)))
            .collect();
        let polled = facts.polling.values().any(|steering| steering.polls.contains(&index));

        let all = u8::MAX >> (8 - access.count);
        let live = instruction
            .outputs
            .iter()
            .enumerate()
            .filter(|&(_, &it)| !facts.allocation.is_dead_after(index, it))
            .filter(|&(_, it)| facts.useful.as_ref().is_none_or(|useful| useful[it.index()]));
        let used = live.fold(0, |bits, (element, _)| bits | 1 << element);
        let named = facts.addresses.binary_search_by_key(&index, |it| it.instruction);
        let mut step = MemoryStep {
            access,
            kind: access_kind(&instruction.op),
            atomic: if let Op::Atomic(op, _) = instruction.op { Some(op) } else { None },
            addressing,
            root: root(facts, inputs.root),
            results: results.into(),
            operands,
            widened: access.bytes() == 4
                && (facts.context.is_word_around(inputs.address)
 // Machine registers do not show how an address was made.
 || facts.flat.is_stepped_in_lockstep() && !matches!(instruction.op, Op::Store(_))),
            unaligned: facts.flat.sites.module.scalar && !matches!(instruction.op, Op::Atomic(..)),
            asynchronous: queue_of(instruction, &facts.flat.sites),
            used: if used == 0 || !matches!(instruction.op, Op::Load(_)) { all } else { used },
            tested: facts.context.is_tested(instruction),
            overwritten: facts.context.is_overwritten(index),
            class: self.classes.class_of(&facts.context, index, polled, &facts.flat.sites),
            phases: facts.phases.as_ref().map_or(u64::MAX, |phases| phases.of(index)),
            address: named.ok().map(|at| at as u32),
            accessors: Accessors::new(&access, access_kind(&instruction.op)),
            as_read: None,
            site,
        };
        if step.atomic == Some(AtomicOp::CompareExchange) {
            let class = self.classes.get_read_class(step.class, &facts.flat.sites);
            step.as_read =
                Some(Box::new(MemoryStep { kind: AccessKind::Read, class, ..step.clone() }));
        }
        self.probe_access(facts, access, site);
        self.push(Action::Memory(self.accesses.len() as u32), results, &[address], site);
        self.accesses.push(step);
    }
}

fn root(facts: &Facts<'_>, operand: Operand) -> Root {
    match operand {
        Operand::Variable(id) => Root::Address(facts.flat.placements[id.index()].address),
        Operand::Register(register) => {
            let definition: Option<&Instruction> =
                facts.definitions.only(register).map(|at| &facts.function.body[at]);
            let argument = definition.and_then(|load| {
                let element = load.outputs.iter().position(|&output| output == register)?;
                Some(argument_read(facts.flat, load)? + 8 * element as u64)
            });
            argument.map_or(Root::Slot(facts.allocation.slot(register)), Root::Argument)
        }
        _ => Root::Unknown,
    }
}
