//! The code object's data as variables, so that each is an object with bounds of its own.

use crate::{Lifter, Mode};
use std::collections::BTreeMap;
use wavescope_amdgpu_object::{CodeObject, FunctionSymbol, Section};
use wavescope_ir::{Module, Relocation, Space, Symbol, Variable, VariableId};

/// What an address in the file is.
#[derive(Clone, Copy, Debug)]
pub enum Pointee {
    Code(u64),
    Data(VariableId, u64),
}

pub struct Image {
    /// By address.
    variables: BTreeMap<u64, VariableId>,
    /// Address zero.
    base: VariableId,
    /// All of a group's shared memory.
    pub shared: VariableId,
}

pub fn add_variable(module: &mut Module, name: &str, space: Space, size: u64) -> VariableId {
    module.variables.push(Variable::new(name, space, size, 16));
    VariableId(module.variables.len() as u32 - 1)
}

/// The section's symbols and the stretches between them, which hold constants that have no name.
fn pieces<'a>(object: &'a CodeObject, section: &'a Section) -> Vec<(&'a str, u64, u64)> {
    let (mut pieces, mut done, end) = (Vec::new(), section.address, section.address + section.size);
    // Literals count as unnamed: loops over them start one byte early, in the literal before.
    let named = object.data.iter().filter(|it| !it.name.starts_with(".str"));
    for symbol in named.filter(|it| it.size > 0 && it.address < end) {
        if symbol.address >= done {
            pieces.push((&*section.name, done, symbol.address));
            done = symbol.address + symbol.size;
            pieces.push((&symbol.name, symbol.address, done));
        }
    }
    pieces.push((&section.name, done, end));
    pieces.retain(|&(_, start, end)| start < end);
    pieces
}

impl Image {
    pub fn new(object: &CodeObject, module: &mut Module) -> Image {
        let mut variables = BTreeMap::new();
        for section in object.sections.iter().filter(|section| !section.executable) {
            for (name, start, end) in pieces(object, section) {
                let space = if section.writable { Space::Global } else { Space::Constant };
                let id = add_variable(module, name, space, end - start);
                let variable = &mut module.variables[id.index()];
                variable.align = 1 << start.trailing_zeros().min(8);
                variable.initial = object.bytes_at(start, end - start).unwrap_or_default().to_vec();
                variables.insert(start, id);
            }
        }
        let base = add_variable(module, "", Space::Global, 0);
        let placed = variables.iter().map(|(&address, &id)| (id, address));
        module.linked = [(base, 0)].into_iter().chain(placed).collect();
        let shared = add_variable(module, "LDS", Space::Shared, 0);
        module.variables[shared.index()].external = true;
        Image { variables, base, shared }
    }
}

impl Lifter<'_> {
    pub fn pointee(&self, address: u64) -> Option<Pointee> {
        if self.object.section_of(address, 4).is_some_and(|section| section.executable) {
            return Some(Pointee::Code(address));
        }
        let (start, &id) = self.image.variables.range(..=address).next_back()?;
        Some(Pointee::Data(id, address - start))
    }

    /// The same for an address that code computes. The compiler may have added a constant to a
    /// symbol, and left that symbol's variable, so only a plain start tells which one is meant.
    pub fn computed_pointee(&self, address: u64) -> Pointee {
        const SCALAR_BYTES: u64 = 8;
        let is_array = |id| self.module.variable(id).size > SCALAR_BYTES;
        let is_inside =
            |it: &FunctionSymbol| (it.address + 1..it.address + it.size).contains(&address);
        let next = self.image.variables.range(address.saturating_add(1)..).next();
        match self.pointee(address) {
            // A scalar's start may be the element before an array.
            Some(found @ Pointee::Data(id, 0))
                if is_array(id) || !next.is_some_and(|it| is_array(*it.1)) =>
            {
                found
            }
            Some(found @ Pointee::Code(_)) if !self.object.functions.iter().any(is_inside) => found,
            Some(found) if self.is_in_offset_table(address) => found,
            _ => Pointee::Data(self.image.base, address),
        }
    }

    fn is_in_offset_table(&self, address: u64) -> bool {
        self.object.section_of(address, 8).is_some_and(|section| section.name == ".got")
    }

    /// What the entry of the global offset table at this address leads to.
    pub fn table_entry(&self, address: u64) -> Option<Pointee> {
        let all = &self.object.relocations;
        let at = all.binary_search_by_key(&address, |it| it.address).ok()?;
        self.pointee(all[at].target).filter(|_| self.is_in_offset_table(address))
    }

    pub fn address_of(&self, id: VariableId) -> Option<u64> {
        self.image.variables.iter().find(|it| *it.1 == id).map(|it| *it.0)
    }

    pub fn relocate(&mut self) {
        for relocation in &self.object.relocations {
            let (Some(Pointee::Data(holder, offset)), Some(pointee)) =
                (self.pointee(relocation.address), self.pointee(relocation.target))
            else {
                continue;
            };
            let (target, addend) = match pointee {
                Pointee::Data(id, addend) => (Symbol::Variable(id), addend as i64),
                // Loads from the table were replaced by what they give.
                _ if self.mode == Mode::Fast && self.is_in_offset_table(relocation.address) => {
                    continue;
                }
                Pointee::Code(address) => (Symbol::Function(self.pointer_to(address)), 0),
            };
            let relocation =
                Relocation { offset, target, addend, generic: true, first_byte: 0, length: 8 };
            self.module.variables[holder.index()].relocations.push(relocation);
        }
    }
}
