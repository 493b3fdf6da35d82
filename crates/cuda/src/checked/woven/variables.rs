//! Binds woven code to the variables of the program's own module.

use super::gpu::Gpu;
use crate::abi::{Error, Handle, Res, returned};
use crate::checked::{memory, tracker};
use std::collections::HashMap;
use std::ffi::CString;
use wavescope_ir::{FunctionId, Module, Relocation, Space, Symbol, Variable, VariableId};
use wavescope_runtime::tracker::Origin;
use wavescope_weave::{Surroundings, Survey};

pub struct Variables {
    /// The `CUmodule` that has them in this context.
    module: Handle,
    /// That, or its `CUlibrary`.
    owner: Handle,
    pub addresses: HashMap<VariableId, u64>,
    pub functions: HashMap<FunctionId, u64>,
    /// Those that the compiler made for itself, and the driver does not find by name.
    own: Vec<u64>,
}

/// Text for `printf` and `assert`, which the driver wants to find in the running module.
fn is_literal(variable: &Variable) -> bool {
    let is_unnamed =
        ["$str", "_$_str", "__unnamed"].iter().any(|start| variable.name.starts_with(start));
    is_unnamed && variable.relocations.is_empty()
}

impl Variables {
    pub fn new(gpu: &Gpu, ir: &Module, module: Handle, owner: Handle) -> Res<Variables> {
        let (addresses, functions, own) = Default::default();
        let mut variables = Variables { module, owner, addresses, functions, own };
        // Tables of functions tell how the program's module points to each.
        for variable in &ir.variables {
            let is_pointer = |it: &&Relocation| matches!(it.target, Symbol::Function(_));
            let mut pointers = variable.relocations.iter().filter(is_pointer).peekable();
            let Some(address) = pointers.peek().and_then(|_| variables.find(variable)) else {
                continue;
            };
            let bytes = gpu.read::<u8>(address, variable.size as usize)?;
            for pointer in pointers {
                let start = (pointer.offset - u64::from(pointer.first_byte)) as usize;
                if let (Symbol::Function(id), Some(value)) =
                    (pointer.target, bytes[start..].first_chunk())
                {
                    variables.functions.entry(id).or_insert(u64::from_le_bytes(*value));
                }
            }
        }
        Ok(variables)
    }

    pub fn surroundings(&self, gpu: &Gpu) -> Surroundings<'_> {
        Surroundings {
            variables: &self.addresses,
            functions: &self.functions,
            capability: gpu.capability,
            newest_version: gpu.newest_ptx,
            is_excused: None,
            probes: None,
        }
    }

    fn find(&self, variable: &Variable) -> Option<u64> {
        let name = CString::new(&*variable.name).ok().filter(|_| !is_literal(variable))?;
        returned(|address| next!(cuModuleGetGlobal_v2(address, 0u64, self.module, &*name))).ok()
    }

    /// The global and constant variables that the GPU has, in the module's order.
    pub fn placed<'a>(&self, module: &'a Module) -> impl Iterator<Item = (&'a Variable, u64)> {
        let stored = module
            .variables
            .iter()
            .filter(|it| matches!(it.space, Space::Global | Space::Constant));
        stored.filter(|it| !it.external).filter_map(|it| Some((it, self.find(it)?)))
    }

    pub fn bind_all(&mut self, gpu: &Gpu, survey: &Survey) -> Res {
        let module = survey.module();
        for &id in survey.variables.iter().filter(|&&id| survey.is_global(id)) {
            if !is_literal(module.variable(id)) {
                self.bind(gpu, module, id)?;
            }
        }
        Ok(())
    }

    fn bind(&mut self, gpu: &Gpu, module: &Module, id: VariableId) -> Res<u64> {
        let variable = module.variable(id);
        if let Some(&address) = self.addresses.get(&id) {
            return Ok(address);
        }
        let found = self.find(variable);
        if found.is_none()
            && (variable.external || variable.managed || variable.space == Space::Shared)
        {
            return Err(Error::NOT_FOUND);
        }
        let address = found.map_or_else(|| gpu.allocate(variable.size, 0), Ok)?;
        self.addresses.insert(id, address);
        if found.is_none() {
            self.own.push(address);
            self.initialize(gpu, module, variable, address)?;
        }
        let is_tracked = tracker().blocks().at(address).is_some_and(|it| it.holds(address, 1));
        if !is_tracked && variable.size > 0 {
            let origin = Origin::Variable(variable.name.as_str().into());
            memory::track(origin, [address, variable.size, 0], self.owner, None)?;
        }
        Ok(address)
    }

    fn initialize(&mut self, gpu: &Gpu, module: &Module, variable: &Variable, address: u64) -> Res {
        let bytes = variable.initial_bytes(|target| match target {
            Symbol::Variable(id) => self.bind(gpu, module, id),
            Symbol::Function(id) => Ok(Surroundings::function_value(&self.functions, id)),
        })?;
        if bytes.is_empty() { Ok(()) } else { gpu.write(address, &bytes) }
    }

    pub fn release(self, gpu: &Gpu) {
        self.own.into_iter().for_each(|address| gpu.free(address));
    }
}
