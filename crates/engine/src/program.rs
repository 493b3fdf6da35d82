//! A loaded module, and its kernels made ready to run.

use crate::code::Kernel;
use crate::{Buffer, address, lower};
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use wavescope_ir::{FunctionId, Module, Symbol, Variable};

/// What the engine cannot run: an instruction's mnemonic, or a function's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Unsupported {
    Instruction(String),
    Call(String),
}

pub struct Program {
    pub(crate) module: Arc<Module>,
    pub(crate) addresses: Arc<[u64]>,
    kernels: Vec<OnceLock<Arc<Kernel>>>,
}

impl Program {
    /// `addresses` has an entry for each of the module's variables. Those of global and constant
    /// variables are device addresses, generic and in their own space alike; the rest are ignored.
    pub fn new(module: Arc<Module>, addresses: Vec<u64>) -> Program {
        let kernels = module.functions.iter().map(|_| OnceLock::new()).collect();
        Program { module, addresses: addresses.into(), kernels }
    }

    /// Returns the addresses of each constant variable.
    pub(crate) fn list_constant_ranges(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let variables = self.module.variables.iter().zip(&*self.addresses);
        variables
            .filter(|(variable, _)| variable.space == wavescope_ir::Space::Constant)
            .map(|(variable, &address)| address..address + variable.size)
    }

    /// Gives one of the module's variables its first value.
    pub fn initialize(&self, variable: &Variable, buffer: &Buffer) {
        let Ok(bytes) = variable.initial_bytes(|target| match target {
            Symbol::Variable(id) => Ok::<_, Infallible>(self.addresses[id.index()]),
            Symbol::Function(id) => Ok(address::function_address(id)),
        });
        buffer.write(0, &bytes);
    }

    /// The function that a pointer in device code stands for.
    pub fn function_at(&self, pointer: u64) -> Option<FunctionId> {
        let mut all = (0..self.module.functions.len() as u32).map(FunctionId);
        all.find(|&function| address::function_address(function) == pointer)
    }

    /// The kernel as [`step_through`](crate::step_through) needs it.
    pub fn stepped_kernel(&self, function: FunctionId) -> Kernel {
        lower::stepping::kernel(self, function)
    }

    /// Prepares the kernel on first use.
    pub fn kernel(&self, function: FunctionId) -> Arc<Kernel> {
        self.kernels[function.index()]
            .get_or_init(|| Arc::new(lower::kernel(self, function)))
            .clone()
    }
}
