//! Puts a module's variables in the device's memory.

use super::{Memory, Placement, Stored};
use crate::recording::{self, Recipe};
use crate::tracker::Origin;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wavescope_capture::Code;
use wavescope_engine::Program;
use wavescope_ir::{FunctionId, FunctionKind, Module, Space, Variable};

pub struct LoadedModule {
    pub module: Arc<Module>,
    pub program: Program,
    /// Its global and constant variables.
    pub variables: Vec<Stored>,
    /// By variable. Zero for those that are not in memory.
    addresses: Vec<u64>,
    kernels: FxHashMap<String, FunctionId>,
    /// Set if its launches may be saved or debugged.
    pub recipe: Option<Arc<Recipe>>,
}

fn is_stored(variable: &Variable) -> bool {
    matches!(variable.space, Space::Global | Space::Constant) && !variable.external
}

fn origin(variable: &Variable) -> Origin {
    Origin::Variable(variable.name.as_str().into())
}

/// A managed variable is reached only through a pointer, so it can lie elsewhere.
fn place_linked<'a>(
    memory: &Memory,
    module: &'a Module,
    owner: u64,
    addresses: &mut [u64],
) -> Option<Vec<(&'a Variable, Stored)>> {
    if module.linked.is_empty() {
        return Some(Vec::new());
    }
    let linked = || {
        module
            .linked
            .iter()
            .map(|&(id, offset)| (id, module.variable(id), offset))
            .filter(|it| !it.1.managed)
    };
    let parts: Vec<_> = linked().map(|(_, it, offset)| (offset, it.size, origin(it))).collect();
    let (base, stored) = memory.allocate_together(&parts, owner)?;
    linked().for_each(|(id, _, offset)| addresses[id.index()] = base + offset);
    Some(linked().map(|(_, it, _)| it).filter(|it| it.size > 0).zip(stored).collect())
}

impl LoadedModule {
    /// The variables are freed with `owner`. None if there is no room for them.
    pub fn new(memory: &Memory, module: Arc<Module>, owner: u64) -> Option<LoadedModule> {
        let mut addresses = vec![0; module.variables.len()];
        let mut variables = place_linked(memory, &module, owner, &mut addresses)?;
        for (variable, address) in module.variables.iter().zip(&mut addresses) {
            if is_stored(variable) && *address == 0 {
                let on_device = Placement::Device { track_writes: false };
                let placement = if variable.managed { Placement::Host } else { on_device };
                let flags = u64::from(variable.managed);
                let stored =
                    memory.allocate(placement, variable.size, origin(variable), owner, flags)?;
                *address = stored.region.base;
                variables.push((variable, stored));
            }
        }
        let program = Program::new(module.clone(), addresses.clone());
        for (variable, stored) in &variables {
            program.initialize(variable, stored.region.buffer.as_ref()?);
        }
        let variables = variables.into_iter().map(|(_, stored)| stored).collect();
        let kernels = (module.functions.iter().zip(0..))
            .filter(|(function, _)| function.kind == FunctionKind::Kernel)
            .map(|(function, index)| (function.name.clone(), FunctionId(index)))
            .collect();
        Some(LoadedModule { program, module, variables, addresses, kernels, recipe: None })
    }

    /// Lets its launches be saved and debugged, if the run does that.
    pub fn made_from(mut self, code: impl FnOnce() -> Code) -> LoadedModule {
        let placed =
            self.module.variables.iter().zip(&self.addresses).filter(|(it, _)| is_stored(it));
        let variables = placed.map(|(variable, &address)| (variable.name.clone(), address));
        let recipe = || Arc::new(Recipe::new(code(), &self.module, variables.collect()));
        self.recipe = recording::is_wanted().then(recipe);
        self
    }

    pub fn kernel(&self, name: &str) -> Option<FunctionId> {
        self.kernels.get(name).copied()
    }

    pub fn variable(&self, name: &str) -> Option<&Stored> {
        let is_named = |it: &&Stored| matches!(&it.origin, Origin::Variable(own) if **own == *name);
        self.variables.iter().find(is_named)
    }
}
