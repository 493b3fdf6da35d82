//! The maps that an object defines, by BTF in `.maps` or as plain numbers in `maps`.

use crate::btf::{Btf, Kind};
use crate::{Address, Object, Reference, Role, Symbol};
use anyhow::{Context, Result};

#[derive(Clone, Debug, Default)]
pub struct MapDefinition {
    pub name: String,
    /// As in `enum bpf_map_type`.
    pub kind: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub capacity: u32,
    pub flags: u32,
    pub contents: Vec<(u32, Content)>,
}

/// What a map of programs or of maps holds from the start: the address of one of those.
pub type Content = Address;

impl Object {
    /// In address order.
    pub fn maps(&self) -> Result<Vec<(Address, MapDefinition)>> {
        let mut maps = Vec::new();
        for symbol in self.symbols.iter().filter(|it| !it.is_section && !it.name.is_empty()) {
            let Some(address) = symbol.address else { continue };
            let section = &self.sections[address.section()];
            let definition = match (section.role, &self.btf) {
                (Role::Maps, Some(btf)) if section.name == ".maps" => {
                    self.typed_map(btf, symbol, address)
                }
                (Role::Maps, None) if section.name == ".maps" => None,
                (Role::Maps, _) => plain_map(section.bytes.get(address.offset() as usize..)),
                _ => continue,
            };
            let name = symbol.name.clone();
            let definition = definition.with_context(|| {
                let name = name.escape_debug();
                format!("no BTF describes the map `{name}`; compile with `-g` (clang) or `-gbtf -gdwarf` (GCC)")
            })?;
            maps.push((address, MapDefinition { name, ..definition }));
        }
        maps.sort_by_key(|it| it.0);
        Ok(maps)
    }

    /// Numbers are written as pointers to arrays of that length.
    fn typed_map(&self, btf: &Btf, symbol: &Symbol, address: Address) -> Option<MapDefinition> {
        let layout = btf.plain(btf.get(btf.find(Kind::Variable, &symbol.name)?).inner()?);
        let mut map = MapDefinition::default();
        for member in layout.members() {
            let pointee = btf.plain(member.ty).inner();
            let number = || btf.plain(pointee?).length();
            match btf.string(member.name) {
                "type" => map.kind = number()?,
                "max_entries" => map.capacity = number()?,
                "map_flags" => map.flags = number()?,
                "key_size" => map.key_size = number()?,
                "value_size" => map.value_size = number()?,
                "key" => map.key_size = btf.size(pointee?)?,
                "value" => map.value_size = btf.size(pointee?)?,
                "values" => {
                    let first = address.offset() + u64::from(member.bit_offset / 8);
                    let end = self.next_symbol(address);
                    let own = self
                        .pointers_in(address.section())
                        .filter(|it| (first..end).contains(&it.0));
                    map.value_size = 4;
                    map.contents.extend(own.filter_map(|(offset, reference)| match reference {
                        Reference::Own(content) => Some((((offset - first) / 8) as u32, content)),
                        Reference::External(_) => None,
                    }));
                }
                _ => {}
            }
        }
        layout.is_composite().then_some(map)
    }

    /// Its offset. GCC leaves a flexible array out of a symbol's size.
    fn next_symbol(&self, after: Address) -> u64 {
        let addresses = self.symbols.iter().filter_map(|it| it.address);
        let later = addresses.filter(|it| it.section() == after.section() && *it > after);
        later.min().map_or(u64::MAX, Address::offset)
    }
}

fn plain_map(bytes: Option<&[u8]>) -> Option<MapDefinition> {
    let words = bytes?.as_chunks().0.first_chunk::<4>()?;
    let [kind, key_size, value_size, capacity] = words.map(u32::from_le_bytes);
    Some(MapDefinition { kind, key_size, value_size, capacity, ..MapDefinition::default() })
}
