//! A static program's `dlopen` may find this library. Thread-local storage does not work there.
//!
//! The `exec` wrappers hide the library from such a program, so this is for one whose parent is
//! static too.

use std::slice;
use wavescope_exec::Obstacle;
use wavescope_runtime::process;

fn has_interpreter() -> bool {
    // SAFETY: these two entries of the auxiliary vector describe the executable's program headers.
    unsafe {
        let headers = libc::getauxval(libc::AT_PHDR) as *const libc::Elf64_Phdr;
        let count = libc::getauxval(libc::AT_PHNUM) as usize;
        !headers.is_null()
            && slice::from_raw_parts(headers, count)
                .iter()
                .any(|header| header.p_type == libc::PT_INTERP)
    }
}

/// Ends a static program with a message and a partial verdict, before its first call crashes it.
pub fn exit_if_static() {
    const MESSAGE: &str = "wavescope: a static executable cannot load wavescope's library\n";
    if !has_interpreter() {
        process::record_own_obstacle(Obstacle::Static);
        // SAFETY: the message is readable for its length.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(process::FAILED);
        }
    }
}
