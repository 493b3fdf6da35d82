//! What an executable file tells about the process that it will become.

use memmap2::Mmap;
use object::LittleEndian;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, Sym};
use std::ffi::CStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::FromRawFd;

type Header = FileHeader64<LittleEndian>;

/// A static program reaches a GPU only by loading one of these libraries.
const GPU_LIBRARIES: [&str; 4] = ["libcuda.so", "libcudart.so", "libOpenCL.so", "libamdhip64.so"];
const DEVICE_CODE_SECTIONS: [&str; 2] = [".nv_fatbin", ".hip_fatbin"];
const C_LIBRARIES: [&str; 4] = ["libc.so.", "libm.so.", "libpthread.so.", "ld-linux"];
/// Prefixes of the C library's functions that start a program or load code.
const LOADING_FUNCTIONS: [&str; 9] =
    ["exec", "fexec", "posix_spawn", "system", "popen", "wordexp", "dlopen", "dlmopen", "syscall"];

/// An ELF file that is mapped for reading.
pub struct Executable(Mmap);

pub fn contains_bytes(haystack: &[u8], needle: &str) -> bool {
    let (start, pattern) = (haystack.as_ptr().cast(), needle.as_ptr().cast());
    // SAFETY: both slices are readable for their lengths.
    !unsafe { libc::memmem(start, haystack.len(), pattern, needle.len()) }.is_null()
}

fn has_prefix(name: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

pub(crate) fn get_file_status(path: &CStr) -> Option<libc::stat> {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `stat` fills in `status` if it succeeds.
    unsafe { (libc::stat(path.as_ptr(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}

/// Whether executing `path` sets `AT_SECURE`, by the rules of ld.so(8).
pub(crate) fn changes_privileges(path: &CStr) -> bool {
    let Some(status) = get_file_status(path) else { return false };
    // SAFETY: these calls only read the process's state, and `statvfs` fills in `mount` if it succeeds.
    unsafe {
        let is_granted = || {
            let mut mount = MaybeUninit::uninit();
            let is_nosuid = libc::statvfs(path.as_ptr(), mount.as_mut_ptr()) == 0
                && mount.assume_init().f_flag & libc::ST_NOSUID != 0;
            !is_nosuid && libc::prctl(libc::PR_GET_NO_NEW_PRIVS, 0u64, 0u64, 0u64, 0u64) != 1
        };
        let has_mode = |bits| status.st_mode & bits == bits && is_granted();
        let user = if has_mode(libc::S_ISUID) { status.st_uid } else { libc::geteuid() };
        let group =
            if has_mode(libc::S_ISGID | libc::S_IXGRP) { status.st_gid } else { libc::getegid() };
        let attribute = c"security.capability".as_ptr();
        let has_capabilities =
            || libc::getxattr(path.as_ptr(), attribute, std::ptr::null_mut(), 0) > 0;
        (user, group) != (libc::getuid(), libc::getgid()) || user != 0 && has_capabilities()
    }
}

impl Executable {
    /// Returns None for a script, and for a file that cannot be read.
    pub fn open(path: &CStr) -> Option<Executable> {
        get_file_status(path).filter(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG)?;
        // SAFETY: the descriptor is new, and the mapping is read only briefly, as the loader reads it.
        let bytes = unsafe {
            let descriptor = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
            Mmap::map(&(descriptor >= 0).then(|| File::from_raw_fd(descriptor))?).ok()?
        };
        bytes.starts_with(&elf::ELFMAG).then_some(Executable(bytes))
    }

    fn get_header(&self) -> Option<&Header> {
        Header::parse(&*self.0).ok()
    }

    fn find_segment(&self, kind: elf::ProgramType) -> Option<&ProgramHeader64<LittleEndian>> {
        let segments = self.get_header()?.program_headers(LittleEndian, &*self.0).ok()?;
        segments.iter().find(|segment| segment.p_type(LittleEndian) == kind)
    }

    /// Whether it is static, or is no 64-bit program.
    pub fn ignores_preload(&self) -> bool {
        self.find_segment(elf::PT_INTERP).is_none()
    }

    /// Searches the whole file.
    pub fn refers_to_gpu_api(&self) -> bool {
        GPU_LIBRARIES.iter().any(|library| contains_bytes(&self.0, library))
    }

    pub fn has_device_code(&self) -> bool {
        let sections =
            self.get_header().and_then(|header| header.sections(LittleEndian, &*self.0).ok());
        let has_section = |name: &&str| {
            sections
                .is_some_and(|table| table.section_by_name(LittleEndian, name.as_bytes()).is_some())
        };
        DEVICE_CODE_SECTIONS.iter().any(has_section)
    }

    /// Whether it links only the C library, and imports none of [`LOADING_FUNCTIONS`].
    pub(crate) fn is_inert(&self) -> bool {
        let inspect = || {
            let bytes = &*self.0;
            let sections = self.get_header()?.sections(LittleEndian, bytes).ok()?;
            let symbols = sections.symbols(LittleEndian, bytes, elf::SHT_DYNSYM).ok()?;
            let entries =
                self.find_segment(elf::PT_DYNAMIC)?.dynamic(LittleEndian, bytes).ok()??;
            let mut libraries =
                entries.iter().filter(|entry| entry.d_tag(LittleEndian) == elf::DT_NEEDED);
            let links_only_libc = libraries.all(|entry| {
                entry
                    .string(LittleEndian, symbols.strings())
                    .is_ok_and(|name| has_prefix(name, &C_LIBRARIES))
            });
            let loads_nothing = symbols.iter().all(|symbol| {
                symbol
                    .name(LittleEndian, symbols.strings())
                    .is_ok_and(|name| !has_prefix(name, &LOADING_FUNCTIONS))
            });
            Some(!self.ignores_preload() && !symbols.is_empty() && links_only_libc && loads_nothing)
        };
        inspect().unwrap_or(false)
    }
}
