//! Mends what GCC 12 writes and the kernel refuses. Every type keeps its number.

use super::{Btf, Kind, Type};
use crate::{Object, Symbol};

const SIGNED: u32 = 1 << 24;
const ENCODING: u32 = 0xff << 24;
const STATIC: u32 = 0;

impl Btf {
    /// Tells how many types it changed.
    pub(crate) fn repair(&mut self, object: &Object) -> usize {
        (1..self.types.len()).filter(|&id| self.repair_type(id, object)).count()
    }

    fn repair_type(&mut self, id: usize, object: &Object) -> bool {
        let ty = &mut self.types[id];
        match ty.kind {
            // A `char` that is also signed.
            Kind::Int if (ty.rest[0] & ENCODING).count_ones() > 1 => {
                ty.rest[0] &= SIGNED | !ENCODING
            }
            Kind::Forward if ty.word != 0 => ty.word = 0,
            // Each pointer to a function gets one of these, which nothing refers to.
            Kind::Function if ty.name == 0 => *ty = Type::new(Kind::Pointer, 0, ty.word),
            Kind::Function if ty.count == STATIC => return self.name_parameters(id),
            Kind::Section => return self.place_variables(id, object),
            _ => return false,
        }
        true
    }

    fn name_parameters(&mut self, function: usize) -> bool {
        let id = self.types[function].word as usize;
        let parameters = self.types[id].items().filter(|_| self.types[id].kind == Kind::Prototype);
        let nameless = parameters.enumerate().filter(|(_, it)| it[0] == 0 && it[1] != 0);
        let nameless: Vec<_> = nameless.map(|(index, _)| index).collect();
        for index in &nameless {
            self.types[id].rest[2 * index] = self.intern(&format!("arg{index}"));
        }
        !nameless.is_empty()
    }

    /// Loaders fill in the offsets of global variables, and GCC leaves all others at zero.
    fn place_variables(&mut self, id: usize, object: &Object) -> bool {
        let Some(section) = object.section_named(self.string(self.types[id].name)) else {
            return false;
        };
        let is_here = |it: &&Symbol| it.address.is_some_and(|it| it.section() == section);
        let mut symbols: Vec<_> = object.symbols.iter().filter(is_here).collect();
        let entries = self.types[id].rest.as_chunks::<3>().0;
        // Compilers that give offsets also give relocations for them.
        let is_relocated = |it: usize| !object.sections[it].relocations.is_empty();
        if object.section_named(".BTF").is_some_and(is_relocated)
            || entries.iter().any(|it| it[1] != 0)
        {
            return false;
        }
        let mut placed = Vec::new();
        for &[variable, _, size] in entries {
            // A function's own variables are numbered, as in `format.3`.
            let is_named = |it: &&Symbol| {
                let rest = it.name.strip_prefix(self.name(variable));
                rest.is_some_and(|it| it.is_empty() || it.starts_with('.'))
                    && it.size == u64::from(size)
            };
            if let Some(symbol) = symbols.iter().position(is_named).map(|at| symbols.remove(at)) {
                let offset =
                    symbol.address.filter(|_| !symbol.is_global).map_or(0, |it| it.offset());
                placed.push([variable, offset as u32, size]);
            }
        }
        if placed == entries {
            return false;
        }
        (self.types[id].count, self.types[id].rest) = (placed.len() as u32, placed.concat());
        true
    }
}
