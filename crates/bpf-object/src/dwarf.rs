//! An object's DWARF, with its relocations applied.

use crate::{Address, Object, Reference, Role};
use anyhow::{Result, ensure};
use gimli::{DwarfSections, EndianSlice, LittleEndian};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub struct DebugSections(DwarfSections<Vec<u8>>);

impl DebugSections {
    pub fn dwarf(&self) -> gimli::Dwarf<Bytes<'_>> {
        self.0.borrow(|bytes| Bytes::new(bytes, LittleEndian))
    }
}

impl Object {
    /// Those that it lacks are empty. `place` gives the addresses that they are to hold.
    pub fn debug_sections(&self, place: &dyn Fn(Address) -> u64) -> Result<DebugSections> {
        let load = |id: gimli::SectionId| {
            self.section_named(id.name()).map_or(Ok(Vec::new()), |it| self.relocated(it, place))
        };
        DwarfSections::load(load).map(DebugSections)
    }

    fn relocated(&self, section: usize, address_of: &dyn Fn(Address) -> u64) -> Result<Vec<u8>> {
        let section = &self.sections[section];
        ensure!(!section.is_compressed, "its DWARF is compressed; compile with `-gz=none`");
        let mut bytes = section.bytes.clone();
        for (&offset, &relocation) in &section.relocations {
            let size = relocation.data_bytes().unwrap_or(0);
            let Some(place) = bytes.get_mut(offset as usize..).and_then(|it| it.get_mut(..size))
            else {
                continue;
            };
            let mut stored = [0; 8];
            stored[..size].copy_from_slice(place);
            if let Reference::Own(address) = self.resolve(relocation, i64::from_le_bytes(stored)) {
                let is_loaded = self.sections[address.section()].role != Role::Other;
                let value = if is_loaded { address_of(address) } else { address.offset() };
                place.copy_from_slice(&value.to_le_bytes()[..size]);
            }
        }
        Ok(bytes)
    }
}
