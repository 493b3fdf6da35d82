//! Modules of machine code, whose instructions and registers the user may see.

use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use wavescope_debuginfo::MachineRegister;
use wavescope_ir::{FunctionId, Module, RegisterId, Space, VariableId};

/// What an instruction set knows. Addresses are those of the module's spans.
pub trait InstructionSet {
    /// The instruction's bytes and its text.
    fn disassemble(&self, address: u64) -> Option<(&[u8], String)>;

    fn branch_target(&self, address: u64) -> Option<u64>;

    /// The registers that say which lanes are active in the source's sense, lowest first. None means all.
    fn lane_mask(&self, _address: u64) -> Option<[String; 2]> {
        None
    }

    /// The register that returns this word of 32 bits, if each part of a result starts a new one.
    fn result_register(&self, word: usize) -> String;
}

/// Where the module keeps a register that the user can name.
pub enum Holder {
    /// In these of its registers, lowest first, which share the bytes equally.
    Registers(Vec<String>),
    /// It is the address of the group's shared memory, or of the launch's own part of that.
    Shared { is_dynamic: bool },
}

pub struct Shown {
    pub register: MachineRegister,
    pub holder: Holder,
    /// What `info registers` lists it under.
    pub group: &'static str,
    /// A register that has each lane's own bit of it.
    pub lane_bit: Option<&'static str>,
}

pub struct Machine {
    pub set: Box<dyn InstructionSet>,
    pub registers: Vec<Shown>,
    names: Vec<OnceCell<FxHashMap<Box<str>, RegisterId>>>,
}

impl Machine {
    pub fn new(module: &Module, set: Box<dyn InstructionSet>, registers: Vec<Shown>) -> Machine {
        Machine { set, registers, names: vec![OnceCell::new(); module.functions.len()] }
    }

    pub fn register_named(
        &self,
        module: &Module,
        function: FunctionId,
        name: &str,
    ) -> Option<RegisterId> {
        let names = self.names[function.index()].get_or_init(|| {
            let all = module.function(function).registers.iter().zip(0..);
            all.filter_map(|(it, id)| Some((it.name.clone()?, RegisterId(id)))).collect()
        });
        names.get(name).copied()
    }
}

/// A function's frame, or with no function the shared memory.
pub fn storage(module: &Module, function: Option<FunctionId>) -> Option<VariableId> {
    let space = if function.is_some() { Space::Local } else { Space::Shared };
    let index = module.variables.iter().position(|it| it.space == space && it.owner == function)?;
    Some(VariableId(index as u32))
}
