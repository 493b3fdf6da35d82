//! What is true of a kernel in every launch.

use crate::abi::{HEADER_BYTES, ROOT_BYTES};
use crate::statement::{Manner, Statement};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use wavescope_analysis::{Cfg, Liveness, Origin, Origins};
use wavescope_ir::{
    Function, FunctionId, FunctionKind, Instruction, Module, Op, Operand, Ordering, Space, Symbol,
    VariableId,
};

/// The limits on a kernel's arguments before PTX 8.1, and since.
const ARGUMENT_LIMITS: [u64; 2] = [4096, 32_764];

/// PTX, and its IR.
pub struct Source {
    /// The texts that were linked, joined.
    pub text: String,
    pub module: Module,
}

/// A pointer whose value the host knows when it launches the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Root {
    /// At this offset among the arguments.
    Argument(u64),
    /// The tensor of the map at this offset among the arguments.
    Tensor(u64),
    Variable(VariableId),
}

pub(crate) struct Routine {
    pub statements: Vec<Statement>,
    pub cfg: Cfg,
    pub liveness: Liveness,
}

pub struct Survey {
    pub source: Arc<Source>,
    pub kernel: FunctionId,
    pub roots: Vec<Root>,
    /// All that it names, but parameters.
    pub variables: BTreeSet<VariableId>,
    /// The offset and size of each parameter.
    pub parameters: Vec<(u64, u64)>,
    pub parameter_bytes: u64,
    pub has_shared: bool,
    /// It has asynchronous copies or products, and so tends to fill shared memory.
    pub has_tiles: bool,
    /// It reads flags, so its groups may wait for each other.
    pub may_wait: bool,
    /// The kernel, and all that it can call.
    pub(crate) routines: BTreeMap<FunctionId, Routine>,
    pub(crate) externals: BTreeSet<FunctionId>,
    /// What its indirect calls can reach.
    pub(crate) pointed_to: BTreeSet<FunctionId>,
    /// By the kernel's instruction, for copies whose tensor map is an argument.
    pub(crate) tensors: BTreeMap<usize, Root>,
}

/// For each instruction, whether it reads strongly a value that is then used.
pub(crate) fn flag_reads(body: &[Instruction]) -> Vec<bool> {
    let used: HashSet<_> = body.iter().flat_map(Instruction::reads).collect();
    let is_strong = |op: &Op| op.access().is_some_and(|access| access.ordering != Ordering::Weak);
    let reads =
        |it: &Instruction| is_strong(&it.op) && it.outputs.iter().any(|it| used.contains(it));
    body.iter().map(reads).collect()
}

fn address_taken(module: &Module) -> BTreeSet<FunctionId> {
    let instructions = module.functions.iter().flat_map(|function| &function.body);
    let operands =
        instructions.filter(|it| it.get_direct_callee().is_none()).flat_map(|it| &it.inputs);
    let relocations = module.variables.iter().flat_map(|variable| &variable.relocations);
    let in_data = relocations.filter_map(|it| match it.target {
        Symbol::Function(id) => Some(id),
        Symbol::Variable(_) => None,
    });
    let in_code = operands.filter_map(|operand| match operand {
        Operand::Function(id) => Some(*id),
        _ => None,
    });
    in_code.chain(in_data).filter(|&id| module.function(id).kind == FunctionKind::Device).collect()
}

impl Survey {
    /// Whether the kernel can reach a function of such a name.
    pub fn calls(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.routines
            .keys()
            .chain(&self.externals)
            .any(|&id| is_wanted(&self.module().function(id).name))
    }

    pub fn new(source: Arc<Source>, kernel: FunctionId) -> Survey {
        let module = &source.module;
        let (offsets, parameter_bytes) = module.parameter_layout(kernel);
        let sizes = module.function(kernel).parameters.iter().map(|&id| module.variable(id).size);
        let mut survey = Survey {
            source: source.clone(),
            kernel,
            roots: Vec::new(),
            variables: BTreeSet::new(),
            parameters: offsets.into_iter().zip(sizes).collect(),
            parameter_bytes,
            has_shared: false,
            has_tiles: false,
            may_wait: false,
            routines: BTreeMap::new(),
            externals: BTreeSet::new(),
            pointed_to: BTreeSet::new(),
            tensors: BTreeMap::new(),
        };
        let mut pending = vec![kernel];
        while let Some(id) = pending.pop() {
            if module.function(id).kind == FunctionKind::External {
                survey.externals.insert(id);
            } else if !survey.routines.contains_key(&id) {
                pending.extend(survey.add(id));
            }
        }
        let has_tiles = survey
            .instructions()
            .any(|it| matches!(it.op, Op::AsyncCopy(_) | Op::Bulk(_) | Op::Product(_)));
        survey.has_tiles = has_tiles;
        survey.tensors = crate::plan::tensor_arguments(&survey);
        survey.roots = survey.find_roots();
        survey.has_shared =
            survey.variables.iter().any(|&id| module.variable(id).space == Space::Shared);
        survey.may_wait = survey.routines.iter().any(|(&id, routine)| {
            let reads_flag = flag_reads(&module.function(id).body);
            let is_barrier =
                |it: &Statement| it.touches.iter().any(|it| it.manner == Manner::Barrier);
            routine.statements.iter().any(|it| reads_flag[it.main] && !is_barrier(it))
        });
        survey
    }

    /// Returns what the function can call.
    fn add(&mut self, id: FunctionId) -> Vec<FunctionId> {
        let Source { text, module } = &*self.source;
        let function = module.function(id);
        let mut callees: Vec<_> =
            function.body.iter().filter_map(Instruction::get_direct_callee).collect();
        let is_indirect =
            |it: &Instruction| matches!(it.op, Op::Call(_)) && it.get_direct_callee().is_none();
        if self.pointed_to.is_empty() && function.body.iter().any(is_indirect) {
            self.pointed_to = address_taken(module);
            callees.extend(&self.pointed_to);
        }
        for input in function.body.iter().flat_map(|instruction| &instruction.inputs) {
            if let Operand::Variable(id) = *input
                && module.variable(id).space != Space::Param
            {
                self.variables.insert(id);
            }
        }
        let cfg = Cfg::new(&function.body);
        let liveness = Liveness::new(function, &cfg);
        let statements = Statement::all(function, text);
        self.routines.insert(id, Routine { statements, cfg, liveness });
        callees
    }

    fn find_roots(&self) -> Vec<Root> {
        let (kernel, routine) = (self.function(self.kernel), &self.routines[&self.kernel]);
        let origins = Origins::new(self.module(), kernel, &routine.cfg, &routine.liveness);
        let operands = kernel.body.iter().flat_map(|it| {
            it.outputs.iter().map(|&id| Operand::Register(id)).chain(it.inputs.iter().copied())
        });
        let roots: BTreeSet<_> = operands
            .filter_map(|it| self.root(origins.of(it)))
            .chain(self.tensors.values().copied())
            .collect();
        let taken = self.parameter_bytes.next_multiple_of(8) + HEADER_BYTES;
        let limit = ARGUMENT_LIMITS[usize::from(self.parameter_bytes > ARGUMENT_LIMITS[0])];
        roots.into_iter().take((limit.saturating_sub(taken) / ROOT_BYTES) as usize).collect()
    }

    pub(crate) fn root(&self, origin: Origin) -> Option<Root> {
        match origin {
            Origin::Parameter { id, offset } => {
                let index =
                    self.function(self.kernel).parameters.iter().position(|&it| it == id)?;
                Some(Root::Argument(self.parameters[index].0 + offset))
            }
            Origin::Variable { id, .. } if self.is_global(id) => Some(Root::Variable(id)),
            _ => None,
        }
    }

    /// Whether the variable outlives a launch.
    pub fn is_global(&self, id: VariableId) -> bool {
        matches!(self.module().variable(id).space, Space::Global | Space::Constant)
    }

    /// What it uses whose meaning is the driver's secret, if anything.
    pub fn tie_to_driver(&self) -> Option<&'static str> {
        let has_op = |predicate: fn(&Op) -> bool| {
            self.instructions().any(|instruction| predicate(&instruction.op))
        };
        let is_indirect =
            |it: &Instruction| matches!(it.op, Op::Call(_)) && it.get_direct_callee().is_none();
        match () {
            _ if has_op(
                |op| matches!(op, Op::Unsupported(unsupported) if unsupported.uses_texture),
            ) =>
            {
                Some("textures")
            }
            _ if has_op(|op| matches!(op, Op::Bulk(bulk) if bulk.rank > 0)) => Some("tensor maps"),
            _ if self.calls_external("malloc") || self.calls_external("free") => {
                Some("the device's heap")
            }
            _ if self.externals.iter().any(|&id| self.function(id).name.contains("cuda")) => {
                Some("the device's runtime")
            }
            _ => self.instructions().any(is_indirect).then_some("pointers to functions"),
        }
    }

    pub fn module(&self) -> &Module {
        &self.source.module
    }

    pub(crate) fn function(&self, id: FunctionId) -> &Function {
        self.module().function(id)
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.routines.keys().flat_map(|&id| &self.function(id).body)
    }

    pub(crate) fn calls_external(&self, name: &str) -> bool {
        self.externals.iter().any(|&id| self.function(id).name == name)
    }
}
