//! The path of a program, in a buffer on the stack.

use std::ffi::{CStr, c_int};
use std::io::Write;

/// What glibc searches if `PATH` is not set.
const DEFAULT_SEARCH_PATH: &CStr = c"/bin:/usr/bin";

/// Its methods fill it in place, since a copy would double the stack that it takes.
pub struct ProgramPath([u8; libc::PATH_MAX as usize]);

impl ProgramPath {
    pub const EMPTY: ProgramPath = ProgramPath([0; _]);

    fn get_path(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }

    fn is_executable_file(&self) -> bool {
        let mode =
            crate::executable::get_file_status(self.get_path()).map_or(0, |status| status.st_mode);
        // SAFETY: the path is a C string.
        mode & libc::S_IFMT == libc::S_IFREG
            && unsafe { libc::access(self.get_path().as_ptr(), libc::X_OK) } == 0
    }

    /// Returns the file that `execvp` would run for `name`, or else `name`.
    pub fn search<'a>(&'a mut self, name: &'a CStr) -> &'a CStr {
        if name.to_bytes().contains(&b'/') {
            return name;
        }
        // SAFETY: `getenv` returns null or a C string.
        let search_path = unsafe {
            let value = libc::getenv(c"PATH".as_ptr());
            if value.is_null() { DEFAULT_SEARCH_PATH } else { CStr::from_ptr(value) }
        };
        for directory in search_path.to_bytes().split(|&byte| byte == b':') {
            let separator: &[u8] = if directory.is_empty() { b"" } else { b"/" };
            let mut unused = &mut self.0[..];
            let parts = [directory, separator, name.to_bytes_with_nul()];
            if parts.iter().all(|part| unused.write_all(part).is_ok()) && self.is_executable_file()
            {
                return self.get_path();
            }
        }
        name
    }

    /// Returns the file that `execveat` would run. An empty `path` stands for `descriptor` itself.
    pub fn resolve_at<'a>(&'a mut self, descriptor: c_int, path: &'a CStr) -> &'a CStr {
        if descriptor == libc::AT_FDCWD || path.to_bytes().starts_with(b"/") {
            return path;
        }
        let (mut unused, separator) = (&mut self.0[..], if path.is_empty() { "" } else { "/" });
        let written = write!(unused, "/proc/thread-self/fd/{descriptor}{separator}")
            .and_then(|()| unused.write_all(path.to_bytes_with_nul()));
        if written.is_ok() { self.get_path() } else { path }
    }
}
