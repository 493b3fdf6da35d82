//! Binds the symbols of a CUDA release that is newer than our lists to stubs, which forward the
//! call untracked on a real GPU, and otherwise fail the run with its name.

use crate::image::{Elf, mapped};
use crate::interpose::overwrite;
use crate::redirect::{assemble_unlisted_stubs, overwrite_entries};
use object::{Object, ObjectSymbol, RelocationFlags, RelocationTarget, elf};
use std::io;
use std::path::Path;
use wavescope_cuda::abi::stub::get_or_map_stub;
use wavescope_cuda_names::{UNLISTED_LIBRARY, is_unlisted};
use wavescope_runtime::call::Loaded;

/// Fills in the functions of [`UNLISTED_LIBRARY`], which has no constructor to announce it.
pub fn fill_unlisted_library() -> io::Result<()> {
    let Some(library) = Loaded::find(|loaded| Path::new(loaded.name).ends_with(UNLISTED_LIBRARY))
    else {
        return Ok(());
    };
    let bytes = mapped(&library).ok_or(io::ErrorKind::NotFound)?;
    let elf = Elf::parse(&*bytes).map_err(io::Error::other)?;
    overwrite_entries(&library, assemble_unlisted_stubs(&library, elf.dynamic_symbols()))
}

/// Binds the lazy imports of `importer` that no loaded file defines. The command finds those of the
/// program itself, so these are in child processes and in libraries that are opened later.
pub fn bind_undefined_imports(importer: &Loaded, elf: &Elf<'_>) -> io::Result<()> {
    let imports = elf.dynamic_symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_weak());
    let imports = imports.filter_map(|symbol| Some((symbol.name().ok()?, symbol.index())));
    let mut undefined: Vec<_> = imports.filter(|(name, _)| is_unlisted(name)).collect();
    if undefined.is_empty() {
        return Ok(());
    }
    Loaded::find(|loaded| {
        let bytes = mapped(loaded);
        if let Some(other) = bytes.as_deref().and_then(|bytes| Elf::parse(bytes).ok()) {
            for export in other.dynamic_symbols().filter(|symbol| !symbol.is_undefined()) {
                let export = export.name_bytes().unwrap_or_default();
                undefined.retain(|(name, _)| name.as_bytes() != export);
            }
        }
        undefined.is_empty()
    });
    let relocations = elf.dynamic_relocations().filter(|_| !undefined.is_empty());
    for (offset, relocation) in relocations.into_iter().flatten() {
        let is_target = |&&(_, index): &&_| relocation.target() == RelocationTarget::Symbol(index);
        if relocation.flags() == (RelocationFlags::Elf { r_type: elf::R_X86_64_JUMP_SLOT })
            && let Some((name, _)) = undefined.iter().find(is_target)
        {
            overwrite(importer, offset as usize, get_or_map_stub(name, None)?)?;
        }
    }
    Ok(())
}
