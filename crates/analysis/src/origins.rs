//! Traces each address back to the pointer that it was computed from.
//!
//! An access is judged against the object that holds its origin, one past the end included. If
//! there is no origin, or it lies in no object, the address itself is looked up. That fallback can
//! miss a jump into another object, but never raises a false alarm.

use crate::pointerness::{Derivation, Pointerness};
use crate::{Cfg, Definitions, Liveness};
use std::ops::Range;
use wavescope_ir::{
    ArithOp, Function, FunctionKind, Instruction, Module, Op, Operand, RegisterId, Space,
    VariableId,
};

/// Of two 64-bit values in a sum, the one in this range is taken for the pointer.
pub const PLAUSIBLE_ADDRESSES: Range<u64> = 1 << 32..1 << 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Unknown,
    /// A variable, or one of its [`parts`](wavescope_ir::Variable::parts).
    Variable {
        id: VariableId,
        part: Option<u32>,
    },
    /// The eight bytes at this offset in a kernel's parameter.
    Parameter {
        id: VariableId,
        offset: u64,
    },
    /// What this register holds. It has one definition, and keeps its value for as long as
    /// anything derived from it is live. The value may turn out to be no pointer.
    Value(RegisterId),
    /// It varies, so it must be carried beside this register, as [`Origins::update`] tells.
    /// It starts as unknown.
    Carried(RegisterId),
}

/// How an instruction changes the origin carried beside one of its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Copy(Origin),
    /// The output's new value is its own origin.
    Own,
    /// The first where the instruction's third input holds, else the second.
    Select(Origin, Origin),
    /// The one whose value is among the [`PLAUSIBLE_ADDRESSES`]; unknown if both or neither are.
    Either(Origin, Origin),
}

impl Update {
    fn sources(self) -> impl Iterator<Item = Origin> {
        match self {
            Update::Own => [None, None],
            Update::Copy(a) => [Some(a), None],
            Update::Select(a, b) | Update::Either(a, b) => [Some(a), Some(b)],
        }
        .into_iter()
        .flatten()
    }
}

/// For each register, the variable with parts whose very start it always holds, if any.
pub fn frame_bases(module: &Module, function: &Function) -> Vec<Option<VariableId>> {
    let definitions = Definitions::new(function);
    let mut bases = vec![None; function.registers.len()];
    for instruction in function.body.iter().filter(|instruction| instruction.guard.is_none()) {
        let copies = match &instruction.op {
            Op::Arith(arith) => arith.op == ArithOp::Move,
            op => *op == Op::ToGeneric(Space::Local),
        };
        if copies && definitions.only(instruction.outputs[0]).is_some() {
            bases[instruction.outputs[0].index()] = match instruction.inputs[0] {
                Operand::Variable(id) => {
                    Some(id).filter(|&id| !module.variable(id).parts.is_empty())
                }
                Operand::Register(register) => bases[register.index()],
                _ => None,
            };
        }
    }
    bases
}

pub struct Origins<'a> {
    module: &'a Module,
    function: &'a Function,
    definitions: Definitions,
    pointerness: Pointerness<'a>,
    frame_bases: Vec<Option<VariableId>>,
    /// None until a definition has been seen.
    origins: Vec<Option<Origin>>,
}

impl<'a> Origins<'a> {
    pub fn new(module: &'a Module, function: &'a Function, cfg: &Cfg, liveness: &Liveness) -> Self {
        let mut this = Origins {
            module,
            function,
            definitions: Definitions::new(function),
            pointerness: Pointerness::new(function),
            frame_bases: frame_bases(module, function),
            origins: vec![None; function.registers.len()],
        };
        let mut carried = Vec::new();
        loop {
            this.propagate();
            let known = carried.len();
            carried.extend(this.overwritten_roots(cfg, liveness));
            if carried.len() == known {
                return this;
            }
            this.origins.fill(None);
            for &root in &carried {
                this.origins[root.index()] = Some(Origin::Carried(root));
            }
        }
    }

    pub fn of(&self, operand: Operand) -> Origin {
        self.known(operand).unwrap_or(Origin::Unknown)
    }

    /// Its sources are to be read as they were before the instruction.
    pub fn update(&self, instruction: &Instruction, output: RegisterId) -> Update {
        self.known_update(instruction, output).unwrap_or(Update::Copy(Origin::Unknown))
    }

    /// For each register, whether it must carry an origin so that those of `operands` are known.
    pub fn carriers(&self, operands: impl IntoIterator<Item = Operand>) -> Vec<bool> {
        let mut carries = vec![false; self.origins.len()];
        let mut pending: Vec<Origin> = operands.into_iter().map(|it| self.of(it)).collect();
        while let Some(origin) = pending.pop() {
            if let Origin::Carried(register) = origin
                && !std::mem::replace(&mut carries[register.index()], true)
            {
                for index in self.definitions.of(register) {
                    pending.extend(self.update(&self.function.body[index], register).sources());
                }
            }
        }
        carries
    }

    fn known(&self, operand: Operand) -> Option<Origin> {
        match operand {
            Operand::Register(register) => self.origins[register.index()],
            Operand::Variable(id) => Some(Origin::Variable { id, part: None }),
            _ => Some(Origin::Unknown),
        }
    }

    fn known_update(&self, instruction: &Instruction, output: RegisterId) -> Option<Update> {
        Some(match self.pointerness.derivation(instruction, output) {
            Derivation::None => Update::Copy(Origin::Unknown),
            Derivation::Own => {
                self.parameter(instruction, output).map_or(Update::Own, Update::Copy)
            }
            Derivation::From(from) => {
                Update::Copy(self.frame_part(instruction).or_else(|| self.known(from))?)
            }
            Derivation::Select(a, b) => match (self.known(a), self.known(b)) {
                (Some(a), Some(b)) if a != b => Update::Select(a, b),
                (a, b) => Update::Copy(a.or(b)?),
            },
            Derivation::Either(a, b) => Update::Either(self.of(a), self.of(b)),
        })
    }

    fn parameter(&self, instruction: &Instruction, output: RegisterId) -> Option<Origin> {
        let (Op::Load(access), &[Operand::Variable(id)]) =
            (&instruction.op, &instruction.inputs[..])
        else {
            return None;
        };
        let element = instruction.outputs.iter().position(|&register| register == output)?;
        let offset = u64::try_from(access.offset).ok()? + 8 * element as u64;
        let is_argument = self.function.kind == FunctionKind::Kernel
            && self.function.parameters.contains(&id)
            && offset + 8 <= self.module.variable(id).size;
        is_argument.then_some(Origin::Parameter { id, offset })
    }

    /// Compilers take the address of a stack variable by adding a constant to the frame's.
    fn frame_part(&self, instruction: &Instruction) -> Option<Origin> {
        let (Op::Arith(arith), &[Operand::Register(base), Operand::Immediate(offset)]) =
            (&instruction.op, &instruction.inputs[..])
        else {
            return None;
        };
        let id = self.frame_bases[base.index()].filter(|_| arith.op == ArithOp::Add)?;
        let part = self.module.variable(id).parts.iter().position(|it| it.offset == offset)?;
        Some(Origin::Variable { id, part: Some(part as u32) })
    }

    fn propagate(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for instruction in &self.function.body {
                for &output in &instruction.outputs {
                    let carried = Origin::Carried(output);
                    let origin = match self.known_update(instruction, output) {
                        None => continue,
                        Some(Update::Copy(Origin::Carried(_))) => carried,
                        Some(Update::Copy(origin)) => origin,
                        Some(Update::Own) if self.definitions.only(output).is_some() => {
                            Origin::Value(output)
                        }
                        Some(_) => carried,
                    };
                    let known = &mut self.origins[output.index()];
                    let joined = if known.is_none_or(|it| it == origin) { origin } else { carried };
                    changed |= known.replace(joined) != Some(joined);
                }
            }
        }
    }

    /// Roots that are written again while a pointer derived from the old value is still live.
    fn overwritten_roots(&self, cfg: &Cfg, liveness: &Liveness) -> Vec<RegisterId> {
        let mut roots = Vec::new();
        for block in 0..cfg.blocks.len() {
            for live in liveness.live_in(block) {
                if let Some(Origin::Value(root)) = self.origins[live.index()]
                    && self.definitions.of(root).any(|index| cfg.block_of(index) == block)
                {
                    roots.push(root);
                }
            }
        }
        roots
    }
}
