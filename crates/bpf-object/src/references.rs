//! What relocated instructions and data refer to.

use crate::elf::{Address, Object, Relocation, Role, Symbol};
use crate::instruction::{Instruction, Operation, SLOT};

#[derive(Clone, Copy, Debug)]
pub enum Reference<'a> {
    /// A function, a map's definition or a byte of data.
    Own(Address),
    External(&'a Symbol),
}

impl Object {
    fn relocation(&self, place: Address) -> Option<Relocation> {
        self.sections[place.section()].relocations.get(&place.offset()).copied()
    }

    /// Whether the assembler put the symbol's offset in the place, for loaders to add again.
    fn counts_twice(&self, symbol: &Symbol, stored: i64) -> bool {
        let offset = symbol.address.map_or(0, Address::offset) as i64;
        self.has_old_relocations && offset != 0 && stored >= offset
    }

    pub(crate) fn resolve(&self, relocation: Relocation, stored: i64) -> Reference<'_> {
        let symbol = &self.symbols[relocation.symbol];
        let Some(mut base) = symbol.address else { return Reference::External(symbol) };
        // Loaders find a map by its symbol alone.
        if self.sections[base.section()].role == Role::Maps && !symbol.is_section {
            return Reference::Own(base);
        } else if self.counts_twice(symbol, stored) {
            base = Address::new(base.section(), 0);
        }
        Reference::Own(base.plus(stored.wrapping_add(relocation.addend)))
    }

    /// What a call or a 64-bit constant names, if anything.
    pub fn reference(&self, instruction: &Instruction) -> Option<Reference<'_>> {
        let relocation = self.relocation(instruction.address);
        match (instruction.operation, relocation) {
            (Operation::Constant { value, .. }, Some(it)) => {
                Some(self.resolve(it, (value as i32).into()))
            }
            (Operation::Call(distance), None) => Some(Reference::Own(instruction.after(distance))),
            (Operation::Call(stored) | Operation::Helper(stored), Some(it)) => {
                let symbol = &self.symbols[it.symbol];
                Some(match symbol.address {
                    Some(own) if !symbol.is_section => Reference::Own(own),
                    _ => self.resolve(it, (i64::from(stored) + 1) * SLOT as i64),
                })
            }
            _ => None,
        }
    }

    /// The function that the instruction calls, or takes the address of.
    pub fn callee(&self, instruction: &Instruction) -> Option<Address> {
        match self.reference(instruction)? {
            Reference::Own(it) if self.sections[it.section()].role == Role::Code => Some(it),
            _ => None,
        }
    }

    /// The addresses that a section of data holds, by their offsets.
    pub fn pointers_in(&self, section: usize) -> impl Iterator<Item = (u64, Reference<'_>)> {
        let section = &self.sections[section];
        let wide = section.relocations.iter().filter(|it| it.1.data_bytes() == Some(8));
        wide.filter_map(|(&offset, &relocation)| {
            let stored = section.bytes.get(usize::try_from(offset).ok()?..)?.first_chunk()?;
            Some((offset, self.resolve(relocation, i64::from_le_bytes(*stored))))
        })
    }

    /// A sentence on the symbols that loaders will get wrong, through a bug in the assembler.
    pub fn assembler_bug(&self) -> Option<String> {
        let instructions = self.functions.iter().flat_map(|it| self.instructions(&it.code));
        let misplaced = instructions.filter_map(|instruction| {
            let symbol = &self.symbols[self.relocation(instruction.address)?.symbol];
            let is_map = self.sections[symbol.address?.section()].role == Role::Maps;
            let is_wrong = match instruction.operation {
                Operation::Constant { value, .. } => {
                    !is_map && self.counts_twice(symbol, value as i64)
                }
                Operation::Call(stored) => !symbol.is_section && stored != -1,
                _ => false,
            };
            is_wrong.then(|| format!("`{}`", symbol.name.escape_debug()))
        });
        let names: std::collections::BTreeSet<_> = misplaced.collect();
        (!names.is_empty()).then(|| {
            let names = Vec::from_iter(names).join(", ");
            format!(
                "libbpf will misplace {names}, whose offset the assembler has already added; \
                 use `static`, or a newer binutils than 2.40"
            )
        })
    }
}
