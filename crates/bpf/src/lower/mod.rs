//! Turns an object's functions into the IR. Registers `r0` to `r10` are each function's first.
//!
//! Helpers become external functions, and the kernel is a loop that calls the program for as long
//! as the host has another packet.

mod calls;
mod frames;
mod function;
mod image;
mod listing;
mod liveness;

use crate::helpers;
use function::Builder;
pub(crate) use function::MOST_ROUNDS;
use image::Image;
use listing::Listing;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use wavescope_bpf_object::btf::Unresolved;
use wavescope_bpf_object::instruction::Instruction;
use wavescope_bpf_object::lines::LineTable;
use wavescope_bpf_object::{Address, Object};
use wavescope_ir::{Function, FunctionId, FunctionKind, Module, Space, Variable, VariableId};

/// The made-up caller of the program.
const DRIVER: &str = "__bpf_run";
/// That caller's register with the number of the packet, or zero.
pub const PACKET: &str = "packet";
/// The register that DWARF means by `r10`. Only code for debugging has it.
pub const FRAME_BASE: &str = "frame";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Purpose {
    /// Coverage wants each branch and each function's entry to be a statement of its own, so those
    /// get a part of their instruction's span.
    #[default]
    Running,
    /// A span is a whole instruction.
    Debugging,
}

/// What the loader has decided.
#[derive(Default)]
pub(crate) struct Links {
    /// Both index the object's functions.
    pub program: usize,
    pub tail_callees: BTreeSet<usize>,
    pub context: u64,
    /// Set if the program gets it as a second argument.
    pub context_size: Option<usize>,
    /// Each map's handle, or why it has none.
    pub maps: BTreeMap<Address, Result<u64, String>>,
    /// The addresses of data, by section and by name.
    pub sections: BTreeMap<usize, u64>,
    pub externals: FxHashMap<String, u64>,
    pub unresolved: Unresolved,
    pub purpose: Purpose,
}

/// The object's functions keep their indices.
pub struct Lowered {
    pub module: Arc<Module>,
    pub kernel: FunctionId,
    /// One for each variable.
    pub addresses: Vec<u64>,
    /// Spans are addresses in this.
    pub image: Image,
    /// The texts of the module's files, by their names.
    pub sources: BTreeMap<String, String>,
    /// For each of the object's functions: its stack, and the offset in that of its frame's base.
    pub frames: Vec<(VariableId, u64)>,
    /// The variables that stand for sections of data.
    pub sections: BTreeMap<usize, VariableId>,
}

/// What all functions share while they are lowered.
struct Unit<'a> {
    object: &'a Object,
    links: &'a Links,
    module: Module,
    addresses: Vec<u64>,
    listing: Listing<'a>,
    image: Image,
    sections: BTreeMap<usize, VariableId>,
    externals: FxHashMap<String, FunctionId>,
}

impl Unit<'_> {
    fn variable(
        &mut self,
        name: &str,
        space: Space,
        size: u64,
        owner: Option<FunctionId>,
    ) -> VariableId {
        self.module.variables.push(Variable { owner, ..Variable::new(name, space, size, 8) });
        self.addresses.push(0);
        VariableId(self.addresses.len() as u32 - 1)
    }

    fn words(&mut self, count: usize, owner: FunctionId) -> Vec<VariableId> {
        (0..count).map(|_| self.variable("argument", Space::Param, 8, Some(owner))).collect()
    }

    fn declare(&mut self, name: &str, kind: FunctionKind, parameters: usize) -> FunctionId {
        let id = FunctionId(self.module.functions.len() as u32);
        let parameters = self.words(parameters, id);
        let results = self.words(usize::from(kind != FunctionKind::Kernel), id);
        let function =
            Function { name: name.into(), kind, parameters, results, ..Function::default() };
        self.module.functions.push(function);
        id
    }

    fn external(&mut self, name: &str) -> FunctionId {
        self.externals.get(name).copied().unwrap_or_else(|| {
            // The engine has functions of its own, such as `free`.
            let id = self.declare(
                &format!("{name}()"),
                FunctionKind::External,
                helpers::arguments(name),
            );
            *self.externals.entry(name.into()).or_insert(id)
        })
    }
}

/// The name that an external function has in the object.
pub(crate) fn external_name(function: &Function) -> Option<&str> {
    function.name.strip_suffix("()").filter(|_| function.kind == FunctionKind::External)
}

pub(crate) fn lower(object: &Object, lines: &LineTable, links: &Links, name: &str) -> Lowered {
    let module = Module { scalar: true, ..Module::default() };
    let (listing, (addresses, sections, externals)) =
        (Listing::new(object, lines, name), Default::default());
    let mut unit = Unit {
        image: Image::new(object),
        object,
        links,
        module,
        addresses,
        listing,
        sections,
        externals,
    };
    for (&index, &address) in &links.sections {
        let section = &object.sections[index];
        let id = unit.variable(&section.name, Space::Global, section.size, None);
        unit.addresses[id.index()] = address;
        unit.sections.insert(index, id);
    }
    for function in &object.functions {
        unit.declare(&function.name, FunctionKind::Device, function::ARGUMENTS);
    }
    let kernel = unit.declare(DRIVER, FunctionKind::Kernel, 0);

    let decode = |it: &wavescope_bpf_object::Function| object.instructions(&it.code).collect();
    let code: Vec<Vec<Instruction>> = object.functions.iter().map(decode).collect();
    let live = liveness::analyse(object, &code);
    let described = (links.purpose == Purpose::Debugging).then(|| frames::described_sizes(object));
    let described = described.flatten().unwrap_or_default();
    let frames = code.iter().zip(&live).zip(0..).map(|((code, live), index)| {
        let size = described.get(&code[0].address).map_or(0, |it| frames::used_size(code).max(*it));
        Builder::new(&mut unit, FunctionId(index)).function(code, live, size)
    });
    let frames = frames.collect();
    Builder::new(&mut unit, kernel).driver();

    let Unit { mut module, addresses, listing, sections, image, .. } = unit;
    let sources = listing.finish(&mut module);
    Lowered { module: module.into(), kernel, addresses, image, sources, frames, sections }
}
