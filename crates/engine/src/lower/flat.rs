//! A kernel with its calls inlined: the form that the passes work on.

use super::stepping::Names;
use crate::code::Intrinsic;
use crate::site::Sites;
use wavescope_findings::ObjectKind;
use wavescope_ir::{
    Call, FunctionId, Instruction, Module, Op, Operand, Space, Variable, VariableId,
};

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    Device,
    Shared,
    DynamicShared,
    Argument {
        offset: u64,
    },
    /// In one inlined copy of a function. `skew` is how far past its alignment it starts.
    Local {
        instance: usize,
        skew: u64,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Placement {
    pub home: Home,
    pub kind: ObjectKind,
    /// Known from the start for device variables, and after layout for the others.
    pub address: u64,
}

/// One inlined copy of a function, or the outermost function of a routine.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instance {
    pub routine: usize,
    pub parent: Option<usize>,
}

/// Its instructions differ from a front end's in these ways:
/// - Only branches have guards, and every register has the width that its operation expects.
/// - A location is a [`SiteId`](crate::site::SiteId).
/// - A call to an [`Operand::Function`] runs that entry of `intrinsics`, on registers.
pub(super) struct Flat {
    /// The kernel, then the functions that are really called.
    pub module: Module,
    pub originals: Vec<FunctionId>,
    /// One for each of the module's variables.
    pub placements: Vec<Placement>,
    pub instances: Vec<Instance>,
    pub intrinsics: Intrinsics,
    pub sites: Sites,
    /// The shared variable that stands for the driver's own block, if the kernel uses that.
    pub reserved_shared: Option<VariableId>,
    /// Whether it has asynchronous copies or products.
    pub has_units: bool,
    /// Whether the groups of a cluster can order each other, or reach each other's memory.
    pub has_clusters: bool,
    /// Whether its local and parameter addresses are offsets that fit in 32 bits.
    pub has_narrow_addresses: bool,
    /// Set if it is lowered for stepping.
    pub names: Option<Names>,
    /// Set if it is lowered for plug-ins.
    pub plan: Option<std::sync::Arc<wavescope_probes::Plan>>,
}

impl Flat {
    pub fn is_stepped_in_lockstep(&self) -> bool {
        self.names.is_some() && self.module.lockstep.is_some()
    }

    pub fn add_variable(&mut self, size: u64, align: u64, placement: Placement) -> VariableId {
        self.placements.push(placement);
        self.module.variables.push(Variable::new("", Space::Generic, size, align));
        VariableId(self.placements.len() as u32 - 1)
    }
}

impl Home {
    /// Whether an access in `space` may reach a variable that lives here.
    pub fn admits(self, space: Space) -> bool {
        match self {
            Home::Local { .. } | Home::Argument { .. } => {
                matches!(space, Space::Generic | Space::Local | Space::Param)
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Intrinsics(Vec<Intrinsic>);

impl Intrinsics {
    /// The operation and first input of a call to it.
    pub fn call(&mut self, intrinsic: Intrinsic) -> (Op, Operand) {
        self.0.push(intrinsic);
        let call = Call { arguments: Vec::new(), results: Vec::new() };
        (Op::Call(Box::new(call)), Operand::Function(FunctionId(self.0.len() as u32 - 1)))
    }

    pub fn called_by_mut(&mut self, instruction: &Instruction) -> Option<&mut Intrinsic> {
        Some(&mut self.0[instruction.get_direct_callee()?.index()])
    }

    pub fn called_by(&self, instruction: &Instruction) -> Option<&Intrinsic> {
        match (&instruction.op, instruction.inputs.first()) {
            (Op::Call(_), Some(Operand::Function(id))) => Some(&self.0[id.index()]),
            _ => None,
        }
    }
}
