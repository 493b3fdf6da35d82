//! The executable and the libraries that are loaded in this process.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::slice;

/// One of them. It must not be kept once that is unloaded.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub bias: usize,
    /// Empty for the executable.
    pub name: &'static OsStr,
    pub segments: &'static [libc::Elf64_Phdr],
}

impl Loaded {
    /// The first, in load order, that `is_wanted`. The dynamic loader is locked meanwhile.
    pub fn find(mut is_wanted: impl FnMut(&Loaded) -> bool) -> Option<Loaded> {
        type Visitor<'a> = &'a mut dyn FnMut(Loaded) -> bool;
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            with: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes a mapped object, and `with` is the visitor below.
            unsafe {
                let loaded = Loaded {
                    bias: (*info).dlpi_addr as usize,
                    name: OsStr::from_bytes(CStr::from_ptr((*info).dlpi_name).to_bytes()),
                    segments: slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into()),
                };
                (*with.cast::<Visitor<'_>>())(loaded).into()
            }
        }
        let mut found = None;
        let mut visitor: Visitor<'_> = &mut |loaded| {
            found = Some(loaded).filter(&mut is_wanted);
            found.is_some()
        };
        // SAFETY: the visitor outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
        found
    }

    /// Unlike `dladdr`, this searches no symbol table, which takes long in a large library.
    pub fn holding(address: usize) -> Option<Loaded> {
        Loaded::find(|loaded| loaded.holds(address))
    }

    pub fn holds(&self, address: usize) -> bool {
        self.room_at(address) > 0
    }

    /// How many of its bytes are mapped from `address` on.
    pub fn room_at(&self, address: usize) -> usize {
        let address = address.wrapping_sub(self.bias) as u64;
        let mapped = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let room = mapped.map(|it| it.p_memsz.saturating_sub(address.wrapping_sub(it.p_vaddr)));
        room.max().unwrap_or(0) as usize
    }

    /// Absolute.
    pub fn path(&self) -> PathBuf {
        let is_executable = self.name.is_empty();
        let path = if is_executable {
            crate::process::get_executable_path()
        } else {
            std::path::absolute(self.name)
        };
        path.unwrap_or_else(|_| self.name.into())
    }
}
