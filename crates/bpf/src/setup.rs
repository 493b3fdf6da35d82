//! Plays the loader's part: creates maps and data, fills them as the user asks, and lowers the code.

use crate::lower::{self, Links, Lowered, Purpose};
use crate::machine::maps::{Map, Shape};
use crate::machine::memory::{Memory, Slot};
use crate::machine::{Machine, Output};
use crate::{Packets, ProgramKind, helpers, values};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use wavescope_bpf_object::btf::{Btf, Kind};
use wavescope_bpf_object::lines::LineTable;
use wavescope_bpf_object::{Address, Object, Role};

/// Keys and values are text, as users write them.
#[derive(Default)]
pub struct Inputs {
    pub program: Option<String>,
    pub kind: Option<ProgramKind>,
    pub packets: Option<Packets>,
    pub context: Option<Vec<u8>>,
    /// The types that CO-RE fits the program to.
    pub btf: Option<Btf>,
    pub source_directories: Vec<PathBuf>,
    /// A map's name, a key and a value.
    pub entries: Vec<[String; 3]>,
    /// A variable's name, and its value.
    pub variables: Vec<[String; 2]>,
    /// A helper's name, and what it returns in place of doing anything.
    pub results: Vec<[String; 2]>,
    /// Memory of the kernel or of a process, at these addresses.
    pub memory: Vec<(u64, Vec<u8>)>,
}

pub struct Loaded {
    pub object: Object,
    pub lines: LineTable,
    pub code: Lowered,
    pub machine: Machine,
}

struct Loader<'a> {
    object: &'a Object,
    memory: &'a Memory,
    maps: Vec<Map>,
    /// By the indices of their sections.
    data: FxHashMap<usize, Slot>,
    externals: FxHashMap<String, Slot>,
    links: Links,
}

/// `name` is the object's, for the listing that stands in for missing lines.
pub fn load(
    (mut object, name): (Object, &str),
    mut inputs: Inputs,
    output: Output,
    purpose: Purpose,
) -> Result<Loaded> {
    let program = object.program(inputs.program.as_deref())?;
    let kind = inputs.kind.unwrap_or_else(|| ProgramKind::of(&object, &object.functions[program]));
    let program_name = object.functions[program].name.escape_debug().to_string();
    match (kind, &inputs.packets) {
        (ProgramKind::Other, Some(_)) => {
            bail!("`{program_name}` is not known to take packets; give its kind with --type")
        }
        (ProgramKind::Other, None) | (_, Some(_)) => {}
        (_, None) => {
            bail!("`{program_name}` takes packets; give them with --pcap, or one with --data")
        }
    }
    let unresolved =
        inputs.btf.take().map(|it| object.relocate(&it)).transpose()?.unwrap_or_default();
    let lines = LineTable::of(&object, &inputs.source_directories)?;

    let memory = Memory::default();
    inputs.memory.iter().try_for_each(|(address, bytes)| memory.add_given(*address, bytes))?;
    let links = Links { program, unresolved, purpose, ..Links::default() };
    let (maps, data, externals) = Default::default();
    let mut loader = Loader { object: &object, memory: &memory, maps, data, externals, links };
    loader.create_data()?;
    loader.create_maps()?;
    for [name, value] in &inputs.variables {
        loader.set(name, value).with_context(|| format!("cannot set `{name}`"))?;
    }
    for [name, key, value] in &inputs.entries {
        loader.fill(name, key, value).with_context(|| format!("cannot fill the map `{name}`"))?;
    }
    let results = inputs.results.iter().map(|[name, value]| loader.result(name, value));
    let results = results.collect::<Result<FxHashMap<_, _>>>()?;

    let Loader { maps, mut links, data, .. } = loader;
    links.context_size =
        (kind == ProgramKind::Other).then(|| inputs.context.as_ref().map_or(0, Vec::len));
    let mut machine =
        Machine::new((object.functions[program].name.clone(), kind), memory, maps, inputs, output)?;
    links.context = machine.context_address();
    let code = lower::lower(&object, &lines, &links, name);
    machine.connect(&code, &results, variables(&object, &data));
    Ok(Loaded { object, lines, code, machine })
}

/// Those that can change, each with its place in its section.
fn variables(
    object: &Object,
    data: &FxHashMap<usize, Slot>,
) -> Vec<(String, Slot, std::ops::Range<u64>)> {
    let named = object
        .symbols
        .iter()
        .filter(|it| it.size > 0 && !it.is_section && !helpers::is_helper(&it.name));
    let placed = named.filter_map(|symbol| {
        let (address, section) = (symbol.address?, &object.sections[symbol.address?.section()]);
        let range = address.offset()..address.offset() + symbol.size;
        let is_state = section.name.starts_with(".data") || section.name.starts_with(".bss");
        let slot =
            data.get(&address.section()).filter(|_| is_state && range.end <= section.size)?;
        Some((symbol.name.clone(), slot.clone(), range))
    });
    placed.collect()
}

impl Loader<'_> {
    fn create_data(&mut self) -> Result<()> {
        for (index, section) in self.object.sections.iter().enumerate() {
            let Role::Data { writable } = section.role else { continue };
            let title = self.memory.title(format!("the section `{}`", section.name), None);
            let slot = self.memory.add(title, section.size, writable);
            let slot =
                slot.with_context(|| format!("cannot create `{}`", section.name.escape_debug()))?;
            slot.buffer.write(0, &section.bytes);
            self.links.sections.insert(index, slot.address);
            self.data.insert(index, slot);
        }
        // Loaders take these from the kernel's configuration, and leave weak ones that it lacks at zero.
        let Some(btf) = &self.object.btf else { return Ok(()) };
        for variable in
            btf.find(Kind::Section, ".kconfig").iter().flat_map(|&it| btf.get(it).variables())
        {
            let name = btf.name(variable);
            let title = self.memory.title(format!("`{name}`"), None);
            let slot = self.memory.add(title, btf.size(variable).unwrap_or(0).into(), false)?;
            if self.object.symbols.iter().any(|it| it.name == name && it.is_weak) {
                self.links.externals.insert(name.into(), slot.address);
            }
            self.externals.insert(name.into(), slot);
        }
        Ok(())
    }

    fn create_maps(&mut self) -> Result<()> {
        let definitions = self.object.maps()?;
        for (address, definition) in &definitions {
            let map = Map::new(definition, self.maps.len(), self.memory);
            let name = definition.name.escape_debug();
            self.links.maps.insert(
                *address,
                map.as_ref()
                    .map(Map::handle)
                    .map_err(|why| format!("the map `{name}`, since {why}")),
            );
            self.maps.push(
                map.unwrap_or_else(|_| Map::absent(definition, self.maps.len(), self.memory)),
            );
        }
        for (index, (_, definition)) in definitions.iter().enumerate() {
            for &(key, content) in &definition.contents {
                let filled = self
                    .refer(index, content)
                    .and_then(|it| self.store(index, &key.to_le_bytes(), &it));
                filled.with_context(|| {
                    format!("cannot fill the map `{}`", definition.name.escape_debug())
                })?;
            }
        }
        Ok(())
    }

    /// What a map of programs or of maps stores for the one at this address.
    fn refer(&mut self, map: usize, address: Address) -> Result<Vec<u8>> {
        let index = if self.maps[map].shape == Shape::Programs {
            let function =
                self.object.function_at(address).filter(|&it| self.object.functions[it].is_program);
            function.inspect(|&it| _ = self.links.tail_callees.insert(it))
        } else {
            self.links.maps.iter().position(|it| *it.0 == address && it.1.is_ok())
        };
        Ok((index.context("its value is no program or map that can be used")? as u32)
            .to_le_bytes()
            .into())
    }

    fn store(&mut self, map: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.maps[map].update(key, value, 0, self.memory).map_err(|error| anyhow!("{error}"))
    }

    fn fill(&mut self, name: &str, key: &str, value: &str) -> Result<()> {
        let names = || {
            self.maps
                .iter()
                .map(|it| it.name.escape_debug().to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let index = self.maps.iter().position(|it| it.name == name);
        let index = index.with_context(|| format!("the object's maps are: {}", names()))?;
        let key = values::bytes(key, self.maps[index].key_size)?;
        let value = if matches!(self.maps[index].shape, Shape::Programs | Shape::Maps) {
            let symbol =
                self.object.symbols.iter().find(|it| it.name == value).and_then(|it| it.address);
            self.refer(
                index,
                symbol.with_context(|| format!("the object has nothing named `{value}`"))?,
            )?
        } else {
            values::bytes(value, self.maps[index].value_size)?
        };
        self.store(index, &key, &value)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        if let Some(slot) = self.externals.get(name) {
            slot.buffer.write(0, &values::bytes(value, slot.buffer.size() as usize)?);
            self.links.externals.insert(name.into(), slot.address);
            return Ok(());
        }
        let symbol = self.object.symbols.iter().find(|it| it.name == name && !it.is_section);
        let symbol = symbol.context("the object has no such variable")?;
        let Some(address) = symbol.address else {
            let address =
                values::number(value).context("a symbol of the kernel's takes its address")?;
            self.links.externals.insert(name.into(), address as u64);
            return Ok(());
        };
        let fits = |it: &&Slot| address.offset() + symbol.size <= it.buffer.size();
        let slot = self.data.get(&address.section()).filter(fits).context("it is no variable")?;
        slot.buffer.write(address.offset(), &values::bytes(value, symbol.size as usize)?);
        Ok(())
    }

    fn result(&self, name: &str, value: &str) -> Result<(String, u64)> {
        let is_declared =
            self.object.symbols.iter().any(|it| it.name == name && it.address.is_none());
        ensure!(
            is_declared || helpers::is_helper(name),
            "there is no helper or kernel function `{name}`"
        );
        let value = values::number(value).with_context(|| format!("`{value}` is no number"))?;
        Ok((name.into(), value as u64))
    }
}
