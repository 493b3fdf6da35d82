//! Wraps the debug sections, and a symbol for each function, in an ELF file.

use crate::addresses::{CALLER, CodeMap};
use anyhow::Result;
use object::build::elf::{Builder, SectionData};
use object::elf;
use rustc_hash::FxHashMap;
use wavescope_ir::{FunctionId, Module};

pub fn write(
    module: &Module,
    code: &CodeMap,
    sections: &FxHashMap<gimli::SectionId, Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut file = Builder::new(object::Endianness::Little, true);
    (file.header.e_type, file.header.e_machine) = (elf::ET_EXEC, elf::EM_X86_64);
    (file.header.os_abi, file.header.e_entry) = (elf::ELFOSABI_GNU, code.caller().start);
    let mut add = |name: &'static str, kind, data| {
        let section = file.sections.add();
        (section.name, section.sh_type, section.data) = (name.into(), kind, data);
        section.sh_addralign = 1;
        section.id()
    };
    let all = code.all();
    let text = add(".text", elf::SHT_NOBITS, SectionData::UninitializedData(all.end - all.start));
    for (id, bytes) in sections {
        add(id.name(), elf::SHT_PROGBITS, SectionData::Data(bytes[..].into()));
    }
    add(".symtab", elf::SHT_SYMTAB, SectionData::Symbol);
    add(".strtab", elf::SHT_STRTAB, SectionData::String);
    add(".shstrtab", elf::SHT_STRTAB, SectionData::SectionString);
    let section = file.sections.get_mut(text);
    (section.sh_addr, section.sh_flags) = (all.start, elf::SHF_ALLOC | elf::SHF_EXECINSTR);

    let functions = module.functions.iter().zip(0..);
    let functions = functions.map(|(it, id)| (it.name.as_str(), code.function(FunctionId(id))));
    for (name, range) in functions.chain([(CALLER, code.caller())]).filter(|it| !it.1.is_empty()) {
        let symbol = file.symbols.add();
        (symbol.name, symbol.section) = (name.into(), Some(text));
        (symbol.st_value, symbol.st_size) = (range.start, range.end - range.start);
        symbol.set_st_info(elf::STB_GLOBAL, elf::STT_FUNC);
    }
    let mut bytes = Vec::new();
    file.write(&mut bytes)?;
    Ok(bytes)
}
