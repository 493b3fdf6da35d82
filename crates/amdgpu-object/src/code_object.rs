//! Code objects, versions 4 to 6. All addresses are those in the file, as if it were loaded at zero.

use crate::descriptor::DESCRIPTOR_BYTES;
use crate::metadata::{KernelMetadata, Metadata};
use crate::{Argument, Descriptor, Error, error, range};
use object::elf::{self, FileHeader64};
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationFlags, RelocationTarget};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

const METADATA_NOTE: u32 = 32;
const MAX_KERNARG_BYTES: u32 = 1 << 20;
const ABS64: u32 = 3;
const RELATIVE64: u32 = 13;

pub(crate) type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Clone, Debug)]
pub struct CodeObject {
    /// The processor, as in `gfx90a`.
    pub target: String,
    /// 4, 5 or 6.
    pub version: u32,
    /// What is loaded, but for the loader's own tables. These four lists are in address order.
    pub sections: Vec<Section>,
    pub relocations: Vec<Relocation>,
    /// Kernel descriptors are left out. Some constants have no symbol.
    pub data: Vec<DataSymbol>,
    /// Kernels too.
    pub functions: Vec<FunctionSymbol>,
    pub kernels: Vec<Kernel>,
    /// The formats of buffered `printf`, as the metadata spells them.
    pub printf_formats: Vec<String>,
    /// The whole file.
    pub elf: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// Leading bytes, before relocation. The rest is zero.
    pub bytes: Vec<u8>,
    pub writable: bool,
    pub executable: bool,
}

/// The eight bytes at `address` hold the loaded address of `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub address: u64,
    pub target: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataSymbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// `__constant__` variables are, since the host writes them.
    pub writable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FunctionSymbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    /// Still mangled.
    pub name: String,
    pub descriptor: Descriptor,
    /// Each lies inside the kernarg segment.
    pub arguments: Vec<Argument>,
    pub kernarg_segment_size: u32,
    pub max_group_size: u32,
    pub required_group_size: Option<[u32; 3]>,
    pub vector_registers: u32,
}

fn damaged(why: impl std::fmt::Display) -> Error {
    error(format_args!("the code object is damaged: {why}"))
}

/// The file, its version and its metadata.
fn open(bytes: &[u8]) -> Result<(Elf<'_>, u32, Metadata), Error> {
    let header = FileHeader64::<LittleEndian>::parse(bytes).map_err(damaged)?;
    if header.e_machine(LittleEndian) != elf::EM_AMDGPU {
        return Err(error("it is an ELF file, but not for an AMD GPU"));
    }
    if header.e_type(LittleEndian) != elf::ET_DYN {
        return Err(error("the code object is not linked"));
    }
    let version = u32::from(header.e_ident.abi_version) + 2;
    if !(4..=6).contains(&version) {
        return Err(error(format_args!("the code object has version {version}, not 4, 5 or 6")));
    }
    let file = Elf::parse(bytes).map_err(damaged)?;
    wavescope_binary::check_overlap(&file).map_err(damaged)?;
    let mut all: Option<Metadata> = None;
    for section in file.elf_section_table().iter() {
        for note in section.notes(LittleEndian, bytes).map_err(damaged)?.into_iter().flatten() {
            let note = note.map_err(damaged)?;
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                let part: Metadata = rmp_serde::from_slice(note.desc())
                    .map_err(|why| damaged(format_args!("its metadata: {why}")))?;
                // Each object file that was linked in brings a note.
                match &mut all {
                    Some(all) => {
                        all.kernels.extend(part.kernels);
                        all.printf.extend(part.printf);
                    }
                    None => all = Some(part),
                }
            }
        }
    }
    Ok((file, version, all.ok_or_else(|| damaged("it has no metadata"))?))
}

fn target_id(metadata: &Metadata) -> &str {
    metadata.target.split_once("--").map_or(&metadata.target, |(_, id)| id)
}

pub(crate) fn target_of(bytes: &[u8]) -> Result<String, Error> {
    Ok(target_id(&open(bytes)?.2).to_owned())
}

fn sections(file: &Elf<'_>) -> Result<Vec<Section>, Error> {
    let mut sections = Vec::new();
    for section in file.sections() {
        let header = section.elf_section_header();
        let has = |flag| header.sh_flags(LittleEndian).contains(flag);
        let name = section.name().map_err(damaged)?.to_owned();
        let kind = header.sh_type(LittleEndian);
        if has(elf::SHF_ALLOC)
            && [elf::SHT_PROGBITS, elf::SHT_NOBITS, elf::SHT_INIT_ARRAY, elf::SHT_FINI_ARRAY]
                .contains(&kind)
            && name != ".relro_padding"
        {
            let (address, size) = (section.address(), section.size());
            if address.saturating_add(size) > 1 << 40 {
                return Err(damaged(format_args!("{name} has an impossible place or size")));
            }
            let bytes = section.data().map_err(damaged)?.to_vec();
            let (writable, executable) = (has(elf::SHF_WRITE), has(elf::SHF_EXECINSTR));
            sections.push(Section { name, address, size, bytes, writable, executable });
        }
    }
    sections.sort_by_key(|section| section.address);
    Ok(sections)
}

fn relocations(file: &Elf<'_>) -> Result<Vec<Relocation>, Error> {
    let mut all = Vec::new();
    for (address, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let RelocationFlags::Elf { r_type } = relocation.flags() else { continue };
        let base = match (r_type.0, relocation.target(), file.dynamic_symbol_table()) {
            (RELATIVE64, ..) => 0,
            (ABS64, RelocationTarget::Symbol(index), Some(table)) => {
                let symbol = table.symbol_by_index(index).map_err(damaged)?;
                if symbol.is_undefined() {
                    let name = symbol.name().unwrap_or_default();
                    return Err(error(format_args!("it needs `{name}`, which it does not define")));
                }
                symbol.address()
            }
            (other, ..) => {
                return Err(damaged(format_args!("it has a relocation of type {other}")));
            }
        };
        all.push(Relocation { address, target: base.wrapping_add_signed(relocation.addend()) });
    }
    all.sort_by_key(|relocation| relocation.address);
    Ok(all)
}

impl CodeObject {
    pub fn parse(bytes: &[u8]) -> Result<CodeObject, Error> {
        let (file, version, metadata) = open(bytes)?;
        let mut object = CodeObject {
            target: target_id(&metadata).split(':').next().unwrap_or_default().to_owned(),
            version,
            sections: sections(&file)?,
            relocations: relocations(&file)?,
            data: Vec::new(),
            functions: Vec::new(),
            kernels: Vec::new(),
            printf_formats: metadata.printf,
            elf: bytes.to_vec(),
        };
        if let Some(stray) =
            object.relocations.iter().find(|it| object.section_of(it.address, 8).is_none())
        {
            return Err(damaged(format_args!(
                "a relocation at {:#x} is in no section",
                stray.address
            )));
        }
        let descriptors = object.read_symbols(&file)?;
        let kernels = metadata.kernels.into_iter().map(|it| object.kernel(it, &descriptors));
        object.kernels = kernels.collect::<Result<_, _>>()?;
        Ok(object)
    }

    /// Returns the addresses of the descriptors.
    fn read_symbols<'a>(&mut self, file: &Elf<'a>) -> Result<FxHashMap<&'a str, u64>, Error> {
        // A stripped file has only the second table.
        let mut symbols = BTreeMap::new();
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            if symbol.section_index().is_some() {
                let kind = symbol.elf_symbol().st_type();
                let name = symbol.name().map_err(damaged)?;
                symbols.insert((symbol.address(), name), (symbol.size(), kind));
            }
        }
        let mut descriptors = FxHashMap::default();
        for ((address, name), (size, kind)) in symbols {
            if kind != elf::STT_FUNC && kind != elf::STT_OBJECT {
                continue;
            }
            let section = self.section_of(address, size);
            let outside = || damaged(format_args!("`{name}` is in no section"));
            let writable = section.ok_or_else(outside)?.writable;
            if kind == elf::STT_FUNC {
                self.functions.push(FunctionSymbol { name: name.into(), address, size });
            } else if name.ends_with(".kd") {
                descriptors.insert(name, address);
            } else {
                self.data.push(DataSymbol { name: name.into(), address, size, writable });
            }
        }
        Ok(descriptors)
    }

    fn kernel(
        &self,
        from: KernelMetadata,
        descriptors: &FxHashMap<&str, u64>,
    ) -> Result<Kernel, Error> {
        let fail = |what| damaged(format_args!("the kernel `{}` has {what}", from.name));
        let read = |&address: &u64| {
            Some(Descriptor::parse(address, self.bytes_at(address, DESCRIPTOR_BYTES)?))
        };
        let descriptor =
            descriptors.get(&*from.symbol).and_then(read).ok_or_else(|| fail("no descriptor"))?;
        if !self.section_of(descriptor.entry, 4).is_some_and(|section| section.executable) {
            return Err(fail("no code"));
        }
        let size = from.kernarg_segment_size;
        let is_outside = |it: &Argument| it.offset.saturating_add(it.size) > size;
        if size > MAX_KERNARG_BYTES || from.arguments.iter().any(is_outside) {
            return Err(fail("impossible arguments"));
        }
        Ok(Kernel {
            name: from.name,
            descriptor,
            arguments: from.arguments,
            kernarg_segment_size: size,
            max_group_size: from.max_group_size,
            required_group_size: from.required_group_size.filter(|shape| *shape != [0; 3]),
            vector_registers: from.vector_registers,
        })
    }

    /// The section that holds all of these bytes.
    pub fn section_of(&self, address: u64, size: u64) -> Option<&Section> {
        let holds = |it: &&Section| {
            address >= it.address && address.saturating_add(size) <= it.address + it.size
        };
        self.sections.iter().find(holds)
    }

    /// None if the file does not hold them all, as for a variable that starts as zeros.
    pub fn bytes_at(&self, address: u64, size: u64) -> Option<&[u8]> {
        let section = self.section_of(address, size)?;
        range(&section.bytes, address - section.address, size)
    }

    pub fn kernel_named(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// Its DWARF, which is empty if it was built without `-g`.
    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let file = Elf::parse(&*self.elf).ok();
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            let bytes = file.as_ref().and_then(|file| file.section_by_name(id.name())?.data().ok());
            Ok::<_, std::convert::Infallible>(Reader::new(
                bytes.unwrap_or_default(),
                gimli::LittleEndian,
            ))
        });
        dwarf
    }
}

pub(crate) type Reader<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
