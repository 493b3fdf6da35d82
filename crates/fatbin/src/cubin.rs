//! Cubins: ELF files of machine code, which hold a copy of their PTX if built with line information.

use crate::{Error, damaged, lines};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

/// Offsets in the ELF header.
const ABI_VERSION: usize = 8;
const FLAGS: usize = 0x30;

pub type File<'a> = ElfFile64<'a, LittleEndian>;

pub fn parse(image: &[u8]) -> Result<File<'_>, Error> {
    File::parse(image).map_err(|why| damaged(format_args!("its cubin is unreadable: {why}")))
}

pub fn architecture(image: &[u8]) -> Result<u32, Error> {
    let header = image.get(..64).ok_or_else(|| damaged("its cubin is cut short"))?;
    Ok(u32::from(header[FLAGS + usize::from(header[ABI_VERSION] >= 8)]))
}

/// Returns the target of the PTX that `file` was compiled from, as in `compute_80`.
pub fn get_virtual_architecture(file: &File<'_>) -> Option<u32> {
    /// After the note's header, its owner's name and a version.
    const NOTE_OFFSET: usize = 26;
    if *file.data().get(ABI_VERSION)? < 8 {
        return file.data().get(FLAGS + 2).copied().map(u32::from);
    }
    let names = [".note.nv.cuinfo", ".note.nv.cuver"];
    let note = names.iter().find_map(|name| file.section_by_name(name)?.data().ok())?;
    Some(u16::from_le_bytes(*note.get(NOTE_OFFSET..)?.first_chunk()?).into())
}

/// The copy has a NUL for each line end, and keeps the line numbers of the original.
pub fn ptx(file: &File<'_>) -> Result<Option<String>, Error> {
    // Relocatable code appends a number to the name, and a linked cubin has a section per object.
    let mut sections = file
        .sections()
        .filter(|section| section.name().is_ok_and(|name| name.starts_with(".nv_debug_ptx_txt")));
    let (Some(section), None) = (sections.next(), sections.next()) else { return Ok(None) };
    let bytes = section.data().map_err(damaged)?;
    let text = String::from_utf8_lossy(bytes).replace('\0', "\n");
    let table = |name| file.section_by_name(name)?.data().ok();
    let function_names = table(".debug_str").unwrap_or_default();
    let with_lines = || {
        lines::restore(&text, table(".nv_debug_line_sass")?, table(".debug_line")?, function_names)
    };
    Ok(Some(with_lines().unwrap_or(text)))
}
