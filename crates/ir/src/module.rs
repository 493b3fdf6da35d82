//! Modules, and the functions and variables in them.

use crate::{FunctionId, Instruction, Location, Op, Operand, Space, Span, Type, VariableId};
use std::collections::HashSet;

/// A unit of device code. A front end returns only modules whose identifiers are in range and
/// whose instructions have the operands that their [`Op`](crate::Op) lists.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Every variable and parameter, those declared inside functions too.
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    pub files: Vec<String>,
    pub locations: Vec<Location>,
    /// The compute capability that the code was built for, as in `sm_80`.
    pub target: u32,
    /// It is code for an ordinary processor: each group has one lane, whose loads and stores of
    /// global memory need no alignment.
    pub scalar: bool,
    /// For machine code whose lanes move together: how many a wave has, 32 or 64.
    pub lockstep: Option<u32>,
    /// Variables that the code expects at these distances from one base, in that order. One with no
    /// size has only an address, and what is derived from it may reach any of the others.
    pub linked: Vec<(VariableId, u64)>,
}

impl Module {
    /// Whether `kernel` can load through a constant address that it keeps in a 32-bit register.
    pub fn has_narrow_constant_load(&self, kernel: FunctionId) -> bool {
        self.reach(kernel).into_iter().map(|id| self.function(id)).any(|function| {
            function.body.iter().any(|Instruction { op, inputs, .. }| {
                op.access().is_some_and(|access| access.space == Space::Constant)
                    && inputs[0]
                        .register()
                        .is_some_and(|base| function.registers[base.index()].ty.bytes() < 8)
            })
        })
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.index()]
    }

    pub fn function_named(&self, name: &str) -> Option<FunctionId> {
        let index = self.functions.iter().position(|function| function.name == name)?;
        Some(FunctionId(index as u32))
    }

    /// The functions that a kernel may run.
    pub fn reach(&self, kernel: FunctionId) -> HashSet<FunctionId> {
        let (mut reached, mut pending) = (HashSet::from([kernel]), vec![kernel]);
        while let Some(function) = pending.pop() {
            for call in
                self.function(function).body.iter().filter(|it| matches!(it.op, Op::Call(_)))
            {
                let Operand::Function(callee) = call.inputs[0] else {
                    let all = self.functions.iter().zip(0..);
                    let callable = all.filter(|(it, _)| it.kind == FunctionKind::Device);
                    return callable.map(|(_, id)| FunctionId(id)).chain([kernel]).collect();
                };
                pending.extend(reached.insert(callee).then_some(callee));
            }
        }
        reached
    }

    /// Where each of a kernel's parameters starts in its argument buffer, and that buffer's size.
    pub fn parameter_layout(&self, kernel: FunctionId) -> (Vec<u64>, u64) {
        let mut end = 0u64;
        let offsets = self.function(kernel).parameters.iter().map(|&id| {
            let parameter = self.variable(id);
            let offset = end.next_multiple_of(parameter.align);
            end = offset + parameter.size;
            offset
        });
        (offsets.collect(), end)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FunctionKind {
    Kernel,
    #[default]
    Device,
    /// Declared but not defined: `vprintf`, `malloc`, or a function of another module.
    External,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The symbol, still mangled.
    pub name: String,
    pub kind: FunctionKind,
    /// Variables in [`Space::Param`].
    pub parameters: Vec<VariableId>,
    pub results: Vec<VariableId>,
    pub registers: Vec<Register>,
    pub body: Vec<Instruction>,
    /// The most lanes that a group may have.
    pub max_group_size: Option<u32>,
    /// The only group shape that the kernel accepts.
    pub required_group_size: Option<[u32; 3]>,
    /// The only shape of cluster that it accepts, in groups.
    pub required_cluster_size: Option<[u32; 3]>,
    /// `.blocksareclusters`: a launch's grid counts clusters, and it may omit the group shape.
    pub grid_counts_clusters: bool,
    /// For a kernel in lockstep: the shared memory that comes before the launch's own.
    pub shared_bytes: u32,
    /// The variables in that, if they are known, in address order. They have names, but no bounds.
    pub shared_parts: Vec<Part>,
    /// For a kernel in lockstep: whether it needs lanes that are no threads in a group's last wave,
    /// and leaves them out by itself.
    pub fills_waves: bool,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Register {
    /// Its name in the source. Temporaries that the front end adds have none.
    pub name: Option<Box<str>>,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub struct Variable {
    /// The symbol, still mangled.
    pub name: String,
    pub space: Space,
    /// Zero for an external array of unknown size.
    pub size: u64,
    /// A power of two.
    pub align: u64,
    /// Defined elsewhere. In shared memory, this is the launch's dynamic block.
    pub external: bool,
    /// The host reaches it at the device's address.
    pub managed: bool,
    /// The function that declares it, if any.
    pub owner: Option<FunctionId>,
    /// Leading bytes of a global or constant variable. The rest is zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
    /// The objects in a stack frame, in address order. There may be gaps between them.
    pub parts: Vec<Part>,
    pub span: Span,
}

impl Variable {
    /// One that the module itself defines, with no initial value.
    pub fn new(name: &str, space: Space, size: u64, align: u64) -> Variable {
        Variable {
            name: name.into(),
            space,
            size,
            align,
            external: false,
            managed: false,
            owner: None,
            initial: Vec::new(),
            relocations: Vec::new(),
            parts: Vec::new(),
            span: Span::default(),
        }
    }

    /// Its leading bytes, with the addresses that they hold. The rest is zero.
    pub fn initial_bytes<E>(
        &self,
        mut address: impl FnMut(Symbol) -> Result<u64, E>,
    ) -> Result<Vec<u8>, E> {
        let mut bytes = self.initial.clone();
        for relocation in &self.relocations {
            let value =
                address(relocation.target)?.wrapping_add_signed(relocation.addend).to_le_bytes();
            let (start, length) = (relocation.offset as usize, usize::from(relocation.length));
            bytes.resize(bytes.len().max(start + length), 0);
            bytes[start..][..length]
                .copy_from_slice(&value[relocation.first_byte.into()..][..length]);
        }
        Ok(bytes)
    }
}

/// A source variable inside a stack frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// Empty unless debug information tells.
    pub name: String,
    pub offset: u64,
    pub size: u64,
}

/// Bytes of an address in a variable's initial value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub target: Symbol,
    pub addend: i64,
    /// Whether the address is generic, or one in the target's own space.
    pub generic: bool,
    /// `length` bytes of the little-endian address are stored, starting with `first_byte`.
    pub first_byte: u8,
    pub length: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Variable(VariableId),
    Function(FunctionId),
}
