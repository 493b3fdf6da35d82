//! A loaded file: its contents on disk, and its pages in memory.

use memmap2::Mmap;
use object::Endianness;
use object::read::elf::ElfFile64;
use std::fs::File;
use std::io;
use std::ops::Range;
use wavescope_runtime::call::Loaded;

pub const PAGE: usize = 4096;

pub type Elf<'a> = ElfFile64<'a, Endianness>;

/// The file that it was loaded from.
pub fn mapped(loaded: &Loaded) -> Option<Mmap> {
    let path = if loaded.name.is_empty() { "/proc/thread-self/exe".as_ref() } else { loaded.name };
    // SAFETY: the file is mapped as code already, so it is no more likely to change under us.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).ok()
}

/// Makes the pages that hold these bytes readable, with `rights` besides.
///
/// # Safety
/// Nothing needs a right that they lose.
pub unsafe fn protect(bytes: Range<usize>, rights: libc::c_int) -> io::Result<()> {
    let start = bytes.start / PAGE * PAGE;
    // SAFETY: the caller's promise.
    match unsafe { libc::mprotect(start as _, bytes.end - start, libc::PROT_READ | rights) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
