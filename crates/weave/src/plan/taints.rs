//! Which registers can hold undefined bytes, and how each instruction passes them on.
//!
//! Such a register has a *taint* beside it, with a byte for each of its low four bytes: the top bit
//! tells that it is undefined, the next that it was computed, and the rest where it was loaded.
//! Where that cannot be followed exactly, the result counts as defined.

use super::targets::Access;
use crate::survey::Survey;
use wavescope_ir::{
    ArithOp, Function, FunctionId, Instruction, Op, Operand, Ordering, RegisterId, Space, Type,
    WaveOp,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Defined,
    /// From memory or from a call.
    Source,
    Copy,
    Select,
    Shuffle,
    /// Undefined if any input is.
    Compute,
    /// The same, but a defined zero cancels the other factor.
    Multiply,
    /// The same, but two undefined values may cancel out, as in an exclusive prefix sum.
    Subtract,
    /// Keeps some bits of its first input: undefined if all of that is.
    Narrow,
    /// The same, and the result counts as computed.
    Shift,
    /// Combines bits: undefined if both inputs are.
    Merge,
    /// Of two predicates, one that is defined and has this value decides the result.
    Decide(bool),
}

impl Flow {
    pub fn computes(self) -> bool {
        matches!(
            self,
            Flow::Compute | Flow::Multiply | Flow::Subtract | Flow::Shift | Flow::Decide(_)
        )
    }
}

fn flow_of(instruction: &Instruction) -> Flow {
    let arith = match &instruction.op {
        Op::Arith(arith) => arith,
        Op::ToGeneric(_) | Op::FromGeneric(_) => return Flow::Copy,
        Op::Unpack(_) => return Flow::Narrow,
        Op::Pack(_) if instruction.inputs.len() == 2 => return Flow::Merge,
        Op::Wave(WaveOp::Shuffle(_)) => return Flow::Shuffle,
        _ => return Flow::Defined,
    };
    use ArithOp::*;
    match (arith.op, &instruction.inputs[..]) {
        (Move, _) => Flow::Copy,
        (Select, _) => Flow::Select,
        (And | Or, _) if arith.ty == Type::Pred => Flow::Decide(arith.op == Or),
        (Convert { from }, _) if from.is_integer() && arith.ty.is_integer() => {
            if from.bytes() <= arith.ty.bytes() { Flow::Copy } else { Flow::Narrow }
        }
        (ShiftLeft | ShiftRight, [_, Operand::Immediate(by)]) if by % 8 != 0 => Flow::Shift,
        (And, [_, Operand::Immediate(0)]) => Flow::Defined,
        (And, [_, Operand::Immediate(_)]) | (ShiftLeft | ShiftRight | BitFieldExtract, _) => {
            Flow::Narrow
        }
        (And | Or | Permute | BitFieldInsert | FunnelLeft { .. } | FunnelRight { .. }, _) => {
            Flow::Merge
        }
        (TruthTable, _) => Flow::Defined,
        (Sub | Xor, _) if arith.ty.is_integer() => Flow::Subtract,
        _ if arith.ty.is_packed() => Flow::Merge,
        (Mul | MulWide | MulAdd | MulAddWide, _) if arith.ty.is_integer() => Flow::Multiply,
        _ => Flow::Compute,
    }
}

/// The inputs whose taints matter.
pub fn feeding(flow: Flow, instruction: &Instruction) -> &[Operand] {
    let inputs = &instruction.inputs[..];
    match flow {
        Flow::Defined | Flow::Source => &[],
        Flow::Narrow | Flow::Shift => &inputs[..1],
        Flow::Shuffle => &inputs[1..2],
        Flow::Merge => &inputs[..inputs.len().min(2)],
        _ => inputs,
    }
}

#[derive(Default)]
pub struct Taints {
    /// For each statement.
    pub flows: Vec<Flow>,
    /// The registers that start undefined.
    pub unset: Vec<RegisterId>,
    tainted: Vec<bool>,
    /// Every undefined value that it gets was computed, so its taint need not say so.
    computed: Vec<bool>,
    /// Some of its bits may be defined even if its taint is whole, so it is stored as defined.
    masked: Vec<bool>,
}

/// Which kinds of undefined values there are.
#[derive(Clone, Copy, Default)]
pub struct Sources {
    pub absent_lanes: bool,
    /// Registers that are read before they are written.
    pub unset: bool,
    pub calls: bool,
}

impl Taints {
    pub fn new(
        survey: &Survey,
        id: FunctionId,
        accesses: &[Vec<Access>],
        sources: Sources,
    ) -> Taints {
        let (function, statements) = (survey.function(id), &survey.routines[&id].statements);
        let passed = passed_in(survey, id);
        let flows = statements.iter().zip(accesses).map(|(statement, accesses)| {
            let instruction = &function.body[statement.main];
            let is_source = match (&instruction.op, accesses.first()) {
                (Op::Load(load), Some(access)) => {
                    access.is_shadowed && load.ordering == Ordering::Weak && !access.is_widened
                }
                (Op::Load(load), None) if load.space == Space::Param => {
                    sources.calls && passed.contains(&instruction.inputs[0])
                }
                _ => false,
            };
            match statement.is_single() {
                true if is_source => Flow::Source,
                true => flow_of(instruction),
                false => Flow::Defined,
            }
        });
        let count = function.registers.len();
        let [tainted, computed, masked] = [false, true, false].map(|start| vec![start; count]);
        let unset = survey.routines[&id].liveness.live_in(0).iter().copied();
        let unset = unset
            .filter(|it| sources.unset && function.registers[it.index()].name.is_some())
            .collect();
        let mut taints = Taints { flows: flows.collect(), unset, tainted, computed, masked };
        for register in &taints.unset {
            (taints.tainted[register.index()], taints.computed[register.index()]) = (true, false);
        }
        let mains: Vec<_> = statements.iter().map(|it| &function.body[it.main]).collect();
        while taints.spread(&mains, sources) {}
        taints
    }

    fn spread(&mut self, instructions: &[&Instruction], sources: Sources) -> bool {
        let mut changed = false;
        for (instruction, &flow) in instructions.iter().zip(&self.flows) {
            let feeding = feeding(flow, instruction);
            let inputs: Vec<_> = feeding.iter().filter_map(|&input| self.of(input)).collect();
            let is_tainted = match flow {
                Flow::Source => true,
                Flow::Shuffle => sources.absent_lanes || !inputs.is_empty(),
                Flow::Merge => inputs.len() == feeding.len(),
                _ => !inputs.is_empty(),
            };
            let is_computed = match flow {
                Flow::Source => false,
                _ if flow.computes() => true,
                _ => inputs.iter().all(|input| self.computed[input.index()]),
            };
            let is_masked = matches!(flow, Flow::Narrow | Flow::Merge) && !is_computed
                || inputs.iter().any(|input| self.masked[input.index()]);
            let outputs = if flow == Flow::Shuffle { 1 } else { instruction.outputs.len() };
            for at in
                instruction.outputs[..outputs].iter().filter(|_| is_tainted).map(|it| it.index())
            {
                let before = (self.tainted[at], self.computed[at], self.masked[at]);
                self.tainted[at] = true;
                self.computed[at] &= is_computed;
                self.masked[at] |= is_masked;
                changed |= before != (true, self.computed[at], self.masked[at]);
            }
        }
        changed
    }

    /// The operand's register, if it can be undefined.
    pub fn of(&self, operand: Operand) -> Option<RegisterId> {
        operand.register().filter(|id| self.tainted.get(id.index()) == Some(&true))
    }

    pub fn is_computed(&self, register: RegisterId) -> bool {
        self.computed[register.index()]
    }

    pub fn is_masked(&self, register: RegisterId) -> bool {
        self.masked[register.index()]
    }

    pub fn registers(&self) -> impl Iterator<Item = RegisterId> {
        (0..self.tainted.len() as u32).map(RegisterId).filter(|id| self.tainted[id.index()])
    }
}

/// The parameters that other woven functions write: its own, and its callees' results.
fn passed_in(survey: &Survey, id: FunctionId) -> std::collections::HashSet<Operand> {
    let function: &Function = survey.function(id);
    let results = function.body.iter().filter_map(|instruction| match &instruction.op {
        Op::Call(call) => {
            let is_external =
                instruction.get_direct_callee().is_some_and(|it| survey.externals.contains(&it));
            (!is_external).then_some(&call.results)
        }
        _ => None,
    });
    let own = function.parameters.iter().filter(|_| id != survey.kernel);
    own.chain(results.flatten()).map(|&id| Operand::Variable(id)).collect()
}
