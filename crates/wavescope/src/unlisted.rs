//! Lets a program link to the symbols of a CUDA release that is newer than our lists.
//!
//! The dynamic loader needs a definition before any of our code runs, so they are written to a
//! library of empty functions. The preloaded library overwrites those with stubs.

use anyhow::Result;
use object::build::elf::{Builder, Dynamic, SectionData};
use object::{Endianness, Object, ObjectSymbol, ReadCache, SymbolKind, elf};
use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use wavescope_cuda_names::{UNLISTED_LIBRARY, is_unlisted};
use wavescope_exec::ProgramPath;
use wavescope_findings::LIBRARIES;

/// The x86-64 ABI fixes this path.
const DYNAMIC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const PAGE_BYTES: u64 = 4096;
const FUNCTION_BYTES: u64 = 16;
const TRAP_OPCODE: u8 = 0xcc;

/// Exports what `driver` has, or with no driver what the program of `command` imports.
pub fn export_unlisted_symbols(run: &Path, command: &Command, driver: Option<&Path>) -> Result<()> {
    let symbols = driver.map_or_else(|| find_undefined_symbols(command), read_exported_functions);
    let symbols: BTreeSet<_> =
        symbols.into_iter().flatten().filter(|symbol| is_unlisted(symbol)).collect();
    if !symbols.is_empty() {
        fs::write(run.join(LIBRARIES).join(UNLISTED_LIBRARY), build_library(&symbols)?)?;
    }
    Ok(())
}

fn read_exported_functions(library: &Path) -> Option<Vec<String>> {
    let cache = ReadCache::new(File::open(library).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let exports = file.dynamic_symbols().filter(ObjectSymbol::is_definition);
    let functions = exports.filter(|symbol| symbol.kind() == SymbolKind::Text);
    Some(functions.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect())
}

/// Has the loader resolve the program and its libraries without running them, as `ldd -r` does.
fn find_undefined_symbols(command: &Command) -> Option<Vec<String>> {
    let name = CString::new(command.get_program().as_bytes()).ok()?;
    let mut buffer = ProgramPath::EMPTY;
    let program = OsStr::from_bytes(buffer.search(&name).to_bytes());
    let cache = ReadCache::new(File::open(program).ok()?);
    // Only a dynamically linked program can be traced.
    object::File::parse(&cache).ok()?.section_by_name(".interp")?;
    let library_path = command.get_envs().find(|&(name, _)| name == "LD_LIBRARY_PATH")?.1?;
    let mut loader = Command::new(DYNAMIC_LOADER);
    loader.arg(std::path::absolute(program).ok()?).env("LD_LIBRARY_PATH", library_path);
    loader.envs(["LD_TRACE_LOADED_OBJECTS", "LD_BIND_NOW", "LD_WARN"].map(|name| (name, "1")));
    let output = loader.stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stderr);
    let reports = text.lines().filter_map(|line| line.strip_prefix("undefined symbol: "));
    Some(reports.filter_map(|report| report.split([',', '\t']).next()).map(String::from).collect())
}

/// Returns a shared library with one writable segment, and the functions on pages of their own.
fn build_library(symbols: &BTreeSet<String>) -> Result<Vec<u8>> {
    let mut file = Builder::new(Endianness::Little, true);
    (file.header.e_type, file.header.e_machine) = (elf::ET_DYN, elf::EM_X86_64);
    (file.header.e_phoff, file.hash_bucket_count) = (file.file_header_size(), symbols.len() as u32);
    let mut add_section = |name: &'static str, kind, alignment, data| {
        let section = file.sections.add();
        (section.name, section.sh_type, section.data) = (name.into(), kind, data);
        (section.sh_flags, section.sh_addralign) = (elf::SHF_ALLOC, alignment);
        section.id()
    };
    let tags = [elf::DT_HASH, elf::DT_SYMTAB, elf::DT_STRTAB, elf::DT_STRSZ];
    let entries = tags.map(|tag| Dynamic::Auto { tag }).into();
    let code = vec![TRAP_OPCODE; symbols.len() * FUNCTION_BYTES as usize];
    let sections @ [dynamic, .., text] = [
        add_section(".dynamic", elf::SHT_DYNAMIC, 8, SectionData::Dynamic(entries)),
        add_section(".dynsym", elf::SHT_DYNSYM, 8, SectionData::DynamicSymbol),
        add_section(".hash", elf::SHT_HASH, 8, SectionData::Hash),
        add_section(".dynstr", elf::SHT_STRTAB, 1, SectionData::DynamicString),
        add_section(".text", elf::SHT_PROGBITS, PAGE_BYTES, SectionData::Data(code.into())),
    ];
    let names = add_section(".shstrtab", elf::SHT_STRTAB, 1, SectionData::SectionString);
    file.sections.get_mut(names).sh_flags = Default::default();
    for name in symbols {
        let symbol = file.dynamic_symbols.add();
        (symbol.name, symbol.section) = (name.as_str().into(), Some(text));
        symbol.set_st_info(elf::STB_GLOBAL, elf::STT_FUNC);
    }
    file.set_section_sizes();

    let flags = elf::PF_R | elf::PF_W;
    let segment = file.segments.add_load_segment(flags, PAGE_BYTES);
    // The file and program headers come first.
    (segment.p_filesz, segment.p_memsz) = (PAGE_BYTES, PAGE_BYTES);
    sections.into_iter().for_each(|id| segment.append_section(file.sections.get_mut(id)));
    let segment = file.segments.add();
    (segment.p_type, segment.p_flags, segment.p_align) = (elf::PT_DYNAMIC, flags, 8);
    segment.append_section(file.sections.get_mut(dynamic));
    // Without this segment, the loader would make the stack executable.
    let segment = file.segments.add();
    (segment.p_type, segment.p_flags) = (elf::PT_GNU_STACK, flags);

    let text_address = file.sections.get(text).sh_addr;
    for (symbol, index) in file.dynamic_symbols.iter_mut().zip(0..) {
        (symbol.st_value, symbol.st_size) = (text_address + index * FUNCTION_BYTES, FUNCTION_BYTES);
    }
    let mut bytes = Vec::new();
    file.write(&mut bytes)?;
    Ok(bytes)
}
