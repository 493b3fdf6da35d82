//! Puts functions of ours in place of some that a library exports, however they are looked up.
//!
//! The library's table of symbols is changed in memory, which serves `dlsym` and all later
//! binding. References that the loader has bound already are changed too. No code is touched.

use crate::image::{Elf, PAGE, mapped, protect};
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::HashMap;
use std::io;
use wavescope_cuda::{Address, Functions};
use wavescope_runtime::call::Loaded;

const SYMBOL_BYTES: usize = size_of::<libc::Elf64_Sym>();
const VALUE: usize = std::mem::offset_of!(libc::Elf64_Sym, st_value);

pub fn exports(loaded: &Loaded, elf: &Elf<'_>) -> Functions {
    let defined = elf.dynamic_symbols().filter(|symbol| symbol.is_definition());
    let address = |value: u64| loaded.bias + value as usize;
    defined.filter_map(|it| Some((it.name().ok()?.to_owned(), address(it.address())))).collect()
}

/// Leaves the page as it was: writable, or not.
pub fn overwrite(loaded: &Loaded, offset: usize, value: usize) -> io::Result<()> {
    let segment = |kind: u32| {
        let holds = |it: &&libc::Elf64_Phdr| (offset as u64).wrapping_sub(it.p_vaddr) < it.p_memsz;
        loaded.segments.iter().filter(|it| it.p_type == kind).find(holds)
    };
    let flags = segment(libc::PT_LOAD).ok_or(io::ErrorKind::InvalidData)?.p_flags;
    let sealed_end = segment(libc::PT_GNU_RELRO).map_or(0, |it| (it.p_vaddr + it.p_memsz) as usize);
    let is_writable = flags & libc::PF_W != 0 && offset >= sealed_end / PAGE * PAGE;
    let usual = if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
    let address = loaded.bias + offset;
    // SAFETY: the page is one of the file's, and loses no right that it had.
    let protect = |rights| unsafe { protect(address..address + 1, rights) };
    protect(usual | libc::PROT_WRITE)?;
    // SAFETY: the word is mapped and writable, and the loader's tables are aligned.
    unsafe { (address as *mut usize).write_volatile(value) };
    if is_writable { Ok(()) } else { protect(usual) }
}

pub fn interpose(library: &Loaded, elf: &Elf<'_>, ours: &Functions) -> io::Result<()> {
    let table = elf.section_by_name(".dynsym").ok_or(io::ErrorKind::InvalidData)?.address();
    let mut replaced = HashMap::new();
    for symbol in elf.dynamic_symbols().filter(|symbol| symbol.is_definition()) {
        if let Some(&address) = symbol.name().ok().and_then(|name| ours.get(name)) {
            let place = table as usize + symbol.index().0 * SYMBOL_BYTES + VALUE;
            overwrite(library, place, address.wrapping_sub(library.bias))?;
            replaced.insert(library.bias + symbol.address() as usize, address);
        }
    }
    let mut others = Vec::new();
    Loaded::find(|loaded| {
        others.extend((loaded.bias != library.bias).then_some(*loaded));
        false
    });
    others.iter().try_for_each(|other| rebind(other, ours, &replaced))
}

fn rebind(
    loaded: &Loaded,
    ours: &Functions,
    replaced: &HashMap<Address, Address>,
) -> io::Result<()> {
    let Some(bytes) = mapped(loaded) else { return Ok(()) };
    let Ok(elf) = Elf::parse(&*bytes) else { return Ok(()) };
    let imported = elf.dynamic_symbols().filter(|symbol| symbol.is_undefined());
    let wanted: Vec<_> = imported
        .filter(|symbol| symbol.name().is_ok_and(|name| ours.contains_key(name)))
        .map(|symbol| object::RelocationTarget::Symbol(symbol.index()))
        .collect();
    let references = elf.dynamic_relocations().filter(|_| !wanted.is_empty()).into_iter().flatten();
    for (offset, _) in references.filter(|(_, it)| wanted.contains(&it.target())) {
        let address = loaded.bias + offset as usize;
        // SAFETY: the word is mapped.
        let bound = loaded.holds(address).then(|| unsafe { (address as *const Address).read() });
        if let Some(&ours) = bound.and_then(|bound| replaced.get(&bound)) {
            overwrite(loaded, offset as usize, ours)?;
        }
    }
    Ok(())
}
