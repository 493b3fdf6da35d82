//! The object that each access is judged against, as far as that is known before the launch.

use super::alignment::Alignment;
use super::ranges::{Ranges, Span};
use super::rivals::Class;
use super::unused::used_registers;
use crate::statement::{Statement, Touch};
use crate::survey::Survey;
use crate::{Root, Surroundings, Variant};
use std::collections::{BTreeMap, HashMap};
use wavescope_analysis::{Definitions, Origin, Origins, Update};
use wavescope_findings::AccessKind;
use wavescope_ir::{
    Arith, ArithOp, Function, FunctionId, Op, Operand, RegisterId, Space, TensorMap, Type,
    VariableId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// By the index of its first alias.
    Root(usize),
    /// In shared, local or parameter memory. One variable stands for all of dynamic shared memory.
    Variable { id: VariableId, part: Option<u32> },
    /// Looked up when it runs.
    Unknown,
    /// A string literal, or a parameter at an address that tells nothing.
    Ignored,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub touch: Touch,
    pub origin: Origin,
    pub target: Target,
    /// It may be to another group of the cluster, and is judged as if it were to its own.
    pub is_far: bool,
    pub is_inside: bool,
    pub is_aligned: bool,
    /// A word that stands for an atomic operation on one of its bytes.
    pub is_widened: bool,
    /// It is widened, or its caller may have done that.
    pub may_be_widened: bool,
    /// A bit for each byte of a vector that is loaded and never used.
    pub unused_bytes: u32,
    /// Those between barriers in which it can happen.
    pub phases: u64,
    /// Set if it leaves tags for the race check.
    pub class: Option<Class>,
    /// A store that also stands for the load before it.
    pub is_update: bool,
    /// Whether it reads or writes the init check's shadow.
    pub is_shadowed: bool,
}

impl Access {
    /// How many of its last bytes may lie past the object's end. Compilers widen loads, and atomic
    /// operations on bytes, to whole words and vectors.
    pub fn slack(&self) -> u32 {
        if self.may_be_widened {
            return 3;
        }
        let unused = self.unused_bytes << u32::BITS.saturating_sub(self.touch.bytes);
        Some(unused.leading_ones()).filter(|&tail| tail < self.touch.bytes).unwrap_or(0)
    }

    pub fn needs_check(&self) -> bool {
        self.target != Target::Ignored && !(self.is_inside && self.is_aligned)
    }

    /// Whether it may reach this space.
    pub fn reaches(&self, space: Space, survey: &Survey) -> bool {
        match self.target {
            Target::Root(_) => space == Space::Global,
            Target::Variable { id, .. } => survey.module().variable(id).space == space,
            Target::Unknown => [Space::Generic, space].contains(&self.touch.space),
            Target::Ignored => false,
        }
    }
}

/// Where a function's pointers come from.
pub struct Pointers {
    /// For each statement.
    pub accesses: Vec<Vec<Access>>,
    /// For each register.
    pub origins: Vec<Origin>,
    /// By instruction, for the registers that carry an origin beside them.
    pub updates: HashMap<usize, Vec<(RegisterId, Update)>>,
}

pub fn dynamic_shared(survey: &Survey) -> Option<VariableId> {
    let is_dynamic = |id: &VariableId| {
        let variable = survey.module().variable(*id);
        variable.space == Space::Shared && variable.external
    };
    survey.variables.iter().copied().find(is_dynamic)
}

/// The variable itself, or the one that stands for it.
pub fn canonical(survey: &Survey, id: VariableId) -> VariableId {
    let variable = survey.module().variable(id);
    let is_dynamic = variable.space == Space::Shared && variable.external;
    is_dynamic.then(|| dynamic_shared(survey)).flatten().unwrap_or(id)
}

/// The kernel's copies whose tensor map is among its arguments.
pub fn tensor_arguments(survey: &Survey) -> BTreeMap<usize, Root> {
    let (kernel, routine) = (survey.function(survey.kernel), &survey.routines[&survey.kernel]);
    if !kernel.body.iter().any(|it| matches!(it.op, Op::Bulk(_))) {
        return BTreeMap::new();
    }
    let definitions = Definitions::new(kernel);
    let ranges = Ranges::new(kernel, &routine.cfg, &definitions, [1024; 3]);
    let root = |index: usize| {
        let Op::Bulk(bulk) = &kernel.body[index].op else { return None };
        let side = bulk.sides().1;
        let span = ranges
            .of(kernel.body[index].inputs[side], index)
            .filter(|it| bulk.rank > 0 && it.low == it.high)?;
        let (start, size) =
            survey.parameters[kernel.parameters.iter().position(|&it| Some(it) == span.base)?];
        let offset = u64::try_from(span.low + bulk.offsets[side]).ok()?;
        (offset + u64::from(TensorMap::BYTES) <= size)
            .then_some((index, Root::Tensor(start + offset)))
    };
    (0..kernel.body.len()).filter_map(root).collect()
}

struct Finder<'a> {
    survey: &'a Survey,
    variant: &'a Variant,
    around: &'a Surroundings<'a>,
    id: FunctionId,
}

impl Finder<'_> {
    fn root(&self, origin: Origin) -> Option<crate::RootState> {
        self.state(self.survey.root(origin)?)
    }

    fn tensor(&self, instruction: usize) -> Target {
        let state = self.survey.tensors.get(&instruction).and_then(|&root| self.state(root));
        state.map_or(Target::Unknown, |it| Target::Root(it.first_alias.into()))
    }

    fn state(&self, root: Root) -> Option<crate::RootState> {
        (self.id == self.survey.kernel).then_some(())?;
        self.variant.roots[self.survey.roots.binary_search(&root).ok()?]
    }

    /// The function, with numbers in place of the arguments that point nowhere.
    fn with_known_arguments(&self) -> Function {
        let (mut function, routine) =
            (self.survey.function(self.id).clone(), &self.survey.routines[&self.id]);
        if self.id != self.survey.kernel {
            return function;
        }
        let module = self.survey.module();
        let origins =
            Origins::new(module, module.function(self.id), &routine.cfg, &routine.liveness);
        for instruction in function.body.iter_mut().filter(|it| matches!(it.op, Op::Load(_))) {
            if let [output] = instruction.outputs[..]
                && let Update::Copy(origin @ Origin::Parameter { .. }) =
                    origins.update(instruction, output)
                && self.survey.root(origin).is_some_and(|it| self.survey.roots.contains(&it))
                && self.root(origin).is_none()
            {
                instruction.op = Op::Arith(Arith::new(ArithOp::Move, Type::U64));
                instruction.inputs[0] = Operand::Special(wavescope_ir::Special::Clock);
            }
        }
        function
    }

    fn target(&self, touch: &Touch, origin: Origin) -> Target {
        let is_in = |space| [Space::Generic, space].contains(&touch.space);
        if let Some(root) = self.root(origin).filter(|_| is_in(Space::Global)) {
            return Target::Root(root.first_alias.into());
        }
        let Origin::Variable { id, part } = origin else {
            return if touch.space == Space::Param { Target::Ignored } else { Target::Unknown };
        };
        match self.survey.module().variable(id).space {
            Space::Param if is_in(Space::Param) && self.id == self.survey.kernel => {
                Target::Variable { id, part }
            }
            Space::Param => Target::Ignored,
            space @ (Space::Shared | Space::Local) if is_in(space) => {
                Target::Variable { id: canonical(self.survey, id), part }
            }
            _ if self.survey.is_global(id) && !self.around.variables.contains_key(&id) => {
                Target::Ignored
            }
            _ => Target::Unknown,
        }
    }

    fn is_inside(&self, touch: &Touch, target: Target, span: Option<Span>) -> Option<bool> {
        let Target::Variable { id, part } = target else { return None };
        let span = span.filter(|it| it.base == Some(id))?;
        let extent = extent(self.survey, id, part);
        let end = span.high + touch.offset + i64::from(touch.bytes);
        Some(span.low + touch.offset >= extent.start as i64 && end <= extent.end as i64)
    }
}

/// The bytes of a variable that one object takes. Empty for dynamic shared memory.
pub fn extent(survey: &Survey, id: VariableId, part: Option<u32>) -> std::ops::Range<u64> {
    let variable = survey.module().variable(id);
    let part = part.map(|part| &variable.parts[part as usize]);
    let size = if variable.external { 0 } else { variable.size };
    part.map_or(0..size, |part| part.offset..part.offset + part.size)
}

fn is_widened(function: &Function, definitions: &Definitions, touch: &Touch) -> bool {
    let mut address = touch.address;
    for _ in 0..4 {
        let Some(at) = address.register().and_then(|it| definitions.only(it)) else { break };
        match (&function.body[at].op, &function.body[at].inputs[..]) {
            (Op::Arith(it), &[_, Operand::Immediate(mask)]) if it.op == ArithOp::And => {
                return touch.bytes == 4 && mask as i32 == -4;
            }
            (_, &[from]) if function.body[at].op.access().is_none() => address = from,
            _ => break,
        }
    }
    false
}

impl Pointers {
    pub fn new(
        survey: &Survey,
        variant: &Variant,
        around: &Surroundings,
        id: FunctionId,
    ) -> Pointers {
        let finder = Finder { survey, variant, around, id };
        let (function, routine) = (finder.with_known_arguments(), &survey.routines[&id]);
        let origins = Origins::new(survey.module(), &function, &routine.cfg, &routine.liveness);
        let definitions = Definitions::new(&function);
        let of_variable = |id| survey.module().variable(id).align.ilog2();
        let alignment = Alignment::new(&function, &of_variable, |register| {
            let origin = origins.of(Operand::Register(register));
            let is_argument = definitions.of(register).map(|at| &function.body[at]).all(|it| {
                !matches!(it.op, Op::Load(_))
                    || origins.update(it, register) == Update::Copy(origin)
            });
            if is_argument && finder.root(origin).is_some_and(|it| it.is_aligned) { 4 } else { 0 }
        });
        let ranges = Ranges::new(&function, &routine.cfg, &definitions, variant.group);
        let used = used_registers(survey.module(), &function, &definitions);
        let access = |statement: &Statement, touch: &Touch| {
            let main = &function.body[statement.main];
            let is_vector =
                matches!(main.op, Op::Load(_)) && statement.is_single() && main.outputs.len() > 1;
            let element = touch.bytes / main.outputs.len().max(1) as u32;
            let unused =
                main.outputs.iter().zip(0..).filter(|it| is_vector && !used.contains(it.0));
            let origin = origins.of(touch.address);
            let target = match &main.op {
                Op::Bulk(bulk) if bulk.rank > 0 && touch.space == Space::Global => {
                    finder.tensor(statement.main)
                }
                _ => finder.target(touch, origin),
            };
            // Other lanes than the one with the pointer may check a piece.
            let origin = if touch.is_piece { Origin::Unknown } else { origin };
            let zeros = alignment.of(touch.address).min(touch.offset.trailing_zeros());
            let (is_tile, is_widened) = (
                touch.is_piece || touch.share.is_some_and(|it| it.tile.is_some()),
                is_widened(&function, &definitions, touch),
            );
            let is_atomic_word = touch.kind == AccessKind::Atomic && touch.bytes == 4;
            Access {
                touch: *touch,
                origin,
                target,
                is_far: false,
                is_inside: !is_tile
                    && finder.is_inside(touch, target, ranges.of(touch.address, statement.main))
                        == Some(true),
                is_aligned: !is_tile && zeros >= touch.bytes.ilog2(),
                is_widened,
                may_be_widened: is_widened || is_atomic_word && id != survey.kernel,
                unused_bytes: unused.map(|(_, at)| ((1 << element) - 1) << (at * element)).sum(),
                phases: u64::MAX,
                class: None,
                is_update: false,
                is_shadowed: false,
            }
        };
        let accesses: Vec<Vec<Access>> = routine
            .statements
            .iter()
            .map(|it| it.touches.iter().map(|touch| access(it, touch)).collect())
            .collect();

        let addresses = accesses.iter().flatten().map(|access| access.touch.address);
        let is_argument = |op: &Op| matches!(op, Op::Store(access) if access.space == Space::Param);
        let arguments = function.body.iter().filter(|it| is_argument(&it.op));
        let carriers =
            origins.carriers(addresses.chain(arguments.flat_map(|it| it.inputs[1..].to_vec())));
        let updates = function.body.iter().enumerate().filter_map(|(index, instruction)| {
            let carried = instruction.outputs.iter().filter(|output| carriers[output.index()]);
            let updates: Vec<_> =
                carried.map(|&it| (it, origins.update(instruction, it))).collect();
            (!updates.is_empty()).then_some((index, updates))
        });
        let registers = (0..function.registers.len() as u32).map(RegisterId);
        Pointers {
            accesses,
            origins: registers.map(|id| origins.of(Operand::Register(id))).collect(),
            updates: updates.collect(),
        }
    }
}
