//! The sections, symbols and functions of an object file.

use crate::btf::{Btf, Extension};
use crate::instruction::{Instruction, SLOT, decode_all};
use anyhow::{Context, Result, anyhow, bail, ensure};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian, Object as _, ObjectSection, ObjectSymbol, SymbolKind, elf};
use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

const LARGEST_OBJECT: u64 = 256 << 20;

/// A section's index in the high half, and an offset in the low one. Every section of an object
/// starts at zero, so offsets alone do not tell places apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    Code,
    Data {
        writable: bool,
    },
    Maps,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub name: String,
    pub role: Role,
    pub size: u64,
    /// Empty if it is all zeros.
    pub bytes: Vec<u8>,
    /// By offset.
    pub(crate) relocations: BTreeMap<u64, Relocation>,
    pub(crate) is_compressed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Relocation {
    pub symbol: usize,
    pub kind: u32,
    /// Most of the addend stands in the place itself.
    pub addend: i64,
}

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    pub name: String,
    /// None if it is external.
    pub address: Option<Address>,
    pub size: u64,
    pub is_global: bool,
    pub is_weak: bool,
    pub is_section: bool,
    is_function: bool,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub code: Range<Address>,
    /// Whether loaders take it for a program of its own.
    pub is_program: bool,
}

pub struct Object {
    pub(crate) bytes: Vec<u8>,
    /// Both by their indices in the file.
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
    /// In address order.
    pub functions: Vec<Function>,
    pub btf: Option<Btf>,
    pub extension: Extension,
    /// Whether it comes from binutils 2.40 or older, which adds a symbol's offset to its addends.
    pub(crate) has_old_relocations: bool,
}

impl Address {
    pub fn new(section: usize, offset: u64) -> Address {
        Address((section as u64) << 32 | offset & 0xffff_ffff)
    }

    pub fn section(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn offset(self) -> u64 {
        self.0 & 0xffff_ffff
    }

    /// It stays in its section.
    pub fn plus(self, bytes: i64) -> Address {
        Address::new(self.section(), self.offset().wrapping_add_signed(bytes))
    }

    /// The number of its instruction in the section, as disassemblers give it.
    pub fn index(self) -> u64 {
        self.offset() / SLOT
    }
}

/// Refuses a file of more than `limit` bytes without reading it all.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        let (file, mut bytes) = (std::fs::File::open(path)?, Vec::new());
        let size = file.metadata()?.len();
        if size <= limit {
            bytes.reserve_exact(size as usize + 1);
            file.take(limit + 1).read_to_end(&mut bytes)?;
        }
        ensure!(
            size.max(bytes.len() as u64) <= limit,
            "it is over the limit of {} MiB",
            limit >> 20
        );
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn check_header(bytes: &[u8]) -> Result<()> {
    const BUILD: &str = "compile with `clang --target=bpf -c` or `bpf-gcc -c`";
    ensure!(!bytes.is_empty(), "it is empty; {BUILD}");
    ensure!(bytes.starts_with(&elf::ELFMAG[..bytes.len().min(4)]), "it is no ELF file; {BUILD}");
    match bytes.get(..20) {
        Some([.., 0, 247]) => bail!("it is big-endian; compile for `bpfel`"),
        Some([.., 247, 0]) | None => Ok(()),
        Some(_) => bail!("it holds code for another processor than BPF; {BUILD}"),
    }
}

pub(crate) fn damaged(why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is truncated or damaged ({why}); build or copy it again")
}

fn read_sections(file: &ElfFile64<'_, LittleEndian>) -> Result<Vec<Section>> {
    let mut sections = vec![Section::default()];
    for section in file.sections() {
        let (name, flags) = (section.name()?, section.elf_section_header().sh_flags(LittleEndian));
        let has = |flag: elf::SectionFlags| flags.0 & flag.0 != 0;
        let role = match name {
            ".maps" | "maps" => Role::Maps,
            _ if name.starts_with("maps/") => Role::Maps,
            _ if has(elf::SHF_EXECINSTR) => Role::Code,
            _ if has(elf::SHF_ALLOC) => Role::Data { writable: has(elf::SHF_WRITE) },
            _ => Role::Other,
        };
        let (bytes, size) = (section.data()?.to_vec(), section.size());
        ensure!(size < 1 << 31, "`{name}` is over the limit of 2 GiB");
        let is_whole = size == bytes.len() as u64 && size.is_multiple_of(SLOT);
        ensure!(role != Role::Code || is_whole, "`{name}` ends inside an instruction");
        let mut relocations = BTreeMap::new();
        for (offset, relocation) in section.relocations() {
            if let object::RelocationTarget::Symbol(symbol) = relocation.target()
                && let object::RelocationFlags::Elf { r_type } = relocation.flags()
            {
                ensure!(file.symbol_by_index(symbol).is_ok(), "a relocation has no symbol");
                let (symbol, kind, addend) = (symbol.0, r_type.0, relocation.addend());
                relocations.insert(offset, Relocation { symbol, kind, addend });
            }
        }
        let is_compressed = has(elf::SHF_COMPRESSED);
        sections.push(Section { name: name.into(), role, size, bytes, relocations, is_compressed });
    }
    Ok(sections)
}

fn read_symbols(file: &ElfFile64<'_, LittleEndian>, sections: usize) -> Result<Vec<Symbol>> {
    let mut symbols = vec![Symbol::default()];
    for symbol in file.symbols() {
        let section = symbol.section_index().map(|it| it.0);
        ensure!(section.is_none_or(|it| it < sections), "a symbol has no section");
        symbols.push(Symbol {
            name: symbol.name()?.into(),
            address: section.map(|it| Address::new(it, symbol.address())),
            size: symbol.size().min(u32::MAX.into()),
            is_global: symbol.is_global(),
            is_weak: symbol.is_weak(),
            is_section: symbol.kind() == SymbolKind::Section,
            is_function: symbol.kind() == SymbolKind::Text,
        });
    }
    Ok(symbols)
}

impl Object {
    pub fn read(path: &Path) -> Result<Object> {
        let bytes = read_file(path, LARGEST_OBJECT)?;
        Object::parse(bytes).with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn parse(bytes: Vec<u8>) -> Result<Object> {
        check_header(&bytes)?;
        let file = ElfFile64::<LittleEndian>::parse(&*bytes).map_err(damaged)?;
        wavescope_binary::check_overlap(&file).map_err(damaged)?;
        let sections = read_sections(&file).map_err(damaged)?;
        let symbols = read_symbols(&file, sections.len()).map_err(damaged)?;
        let named = |name: &str| sections.iter().find(|it| it.name == name);
        let bad = |name: &'static str| {
            move |why| {
                anyhow!(
                    "its {name} section is bad ({why}); build it again, or remove .BTF and .BTF.ext with objcopy"
                )
            }
        };
        let btf = named(".BTF").map(|it| Btf::parse(&it.bytes)).transpose().map_err(bad(".BTF"))?;
        let extension = named(".BTF.ext").zip(btf.as_ref());
        let extension = extension.map(|(it, btf)| Extension::parse(&it.bytes, btf, &sections));
        let extension = extension.transpose().map_err(bad(".BTF.ext"))?.unwrap_or_default();
        let has_old_relocations =
            sections.iter().flat_map(|it| it.relocations.values()).any(|it| it.is_old());
        let functions = Vec::new();
        let mut object =
            Object { bytes, sections, symbols, functions, btf, extension, has_old_relocations };
        object.functions = object.find_functions();
        Ok(object)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn section_named(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|it| it.name == name)
    }

    pub fn section_of(&self, function: &Function) -> &Section {
        &self.sections[function.code.start.section()]
    }

    /// The index of the function that holds the address.
    pub fn function_at(&self, address: Address) -> Option<usize> {
        let index = self.functions.partition_point(|it| it.code.end <= address);
        self.functions.get(index)?.code.contains(&address).then_some(index)
    }

    /// The range lies in one section of code.
    pub fn instructions(&self, code: &Range<Address>) -> impl Iterator<Item = Instruction> {
        let bytes = &self.sections[code.start.section()].bytes;
        decode_all(code.start, &bytes[code.start.offset() as usize..code.end.offset() as usize])
    }

    pub fn instruction(&self, address: Address) -> Option<Instruction> {
        self.instructions(&(address..self.functions[self.function_at(address)?].code.end)).next()
    }

    /// As in the kernel, whatever is called starts a function, with or without a symbol.
    fn find_functions(&self) -> Vec<Function> {
        let mut starts: BTreeMap<Address, Option<&Symbol>> = BTreeMap::new();
        for (index, section) in self.sections.iter().enumerate() {
            if section.role == Role::Code {
                let all = Address::new(index, 0)..Address::new(index, section.size);
                let callees = self.instructions(&all).filter_map(|it| self.callee(&it));
                starts.extend(callees.chain([all.start]).map(|it| (it, None)));
            }
        }
        for symbol in self.symbols.iter().filter(|it| !it.is_section) {
            let Some(address) = symbol.address else { continue };
            if symbol.is_function
                || symbol.is_global
                || starts.get(&address).is_some_and(Option::is_none)
            {
                starts.insert(address, Some(symbol));
            }
        }
        starts.retain(|start, _| {
            let section = &self.sections[start.section()];
            section.role == Role::Code
                && start.offset() < section.size
                && start.0.is_multiple_of(SLOT)
        });
        let function = |(&start, symbol): (&Address, &Option<&Symbol>)| {
            let section = &self.sections[start.section()];
            let last = Address::new(start.section(), section.size);
            let end =
                starts.range(start.plus(1)..).next().map_or(last, |(&next, _)| next.min(last));
            let name = match (symbol, start.index()) {
                (Some(symbol), _) => symbol.name.clone(),
                (None, 0) => section.name.clone(),
                (None, index) => format!("{}_{index}", section.name),
            };
            let is_entry =
                symbol.map_or(start.offset() == 0, |it| it.is_global || start.offset() == 0);
            Function { name, code: start..end, is_program: is_entry && section.name != ".text" }
        };
        let mut functions: Vec<_> = starts.iter().map(function).collect();
        if !functions.iter().any(|it| it.is_program) {
            // Before sections had meaningful names, the program stood in `.text`.
            let is_global = |it: &Function| starts[&it.code.start].is_some_and(|it| it.is_global);
            let any_global = functions.iter().any(is_global);
            for (index, function) in functions.iter_mut().enumerate() {
                function.is_program = if any_global { is_global(function) } else { index == 0 };
            }
        }
        functions
    }

    /// The program with this name or in this section, or else the only one.
    pub fn program(&self, name: Option<&str>) -> Result<usize> {
        let programs = || self.functions.iter().enumerate().filter(|(_, it)| it.is_program);
        let by_name = programs().find(|(_, it)| Some(&*it.name) == name);
        let mut fitting =
            programs().filter(|(_, it)| name.is_none_or(|name| self.section_of(it).name == name));
        if let Some((index, _)) = by_name.or(fitting.next().filter(|_| fitting.next().is_none())) {
            return Ok(index);
        }
        let names: Vec<_> = programs().map(|(_, it)| it.name.escape_debug().to_string()).collect();
        ensure!(!names.is_empty(), "the object has no program");
        let lack = name.map_or("the object has several programs".into(), |name| {
            format!("`{name}` names no one program")
        });
        bail!("{lack}; choose one with --program: {}", names.join(", "))
    }
}

impl Relocation {
    fn is_old(self) -> bool {
        matches!(self.kind, 11 | 12)
    }

    /// The size of the number that it adjusts, unless that is part of an instruction.
    pub fn data_bytes(self) -> Option<usize> {
        match self.kind {
            2 | 12 => Some(8),
            3 | 4 | 11 => Some(4),
            _ => None,
        }
    }
}
