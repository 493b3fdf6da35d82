//! Finds the functions that hide our accesses from ThreadSanitizer, if the program is built with it.

use crate::image::{Elf, mapped};
use object::{Object, ObjectSymbol};
use std::ffi::CStr;
use std::mem;
use wavescope_runtime::call::Loaded;
use wavescope_runtime::process::{Annotation, SANITIZER_ANNOTATIONS};

/// ThreadSanitizer ignores reads too between these two.
const ANNOTATION_NAMES: [&CStr; 2] = [c"AnnotateIgnoreWritesBegin", c"AnnotateIgnoreWritesEnd"];

fn find_exported(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string. `dlerror` discards our own error.
    let address = unsafe { (libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()), libc::dlerror()).0 };
    (!address.is_null()).then_some(address as usize)
}

/// With `-static-libtsan` the executable exports its interceptors, but not the annotations.
fn find_in_executable(name: &CStr) -> Option<usize> {
    let executable = Loaded::holding(find_exported(c"pthread_create")?)
        .filter(|loaded| loaded.name.is_empty())?;
    let bytes = mapped(&executable)?;
    let address = Elf::parse(&*bytes)
        .ok()?
        .symbol_by_name_bytes(name.to_bytes())
        .filter(ObjectSymbol::is_definition)?
        .address();
    Some(executable.bias + address as usize)
}

pub fn find_annotations() {
    let addresses =
        ANNOTATION_NAMES.map(|name| find_exported(name).or_else(|| find_in_executable(name)));
    if let [Some(begin), Some(end)] = addresses {
        // SAFETY: functions of these names have that signature.
        _ = SANITIZER_ANNOTATIONS
            .set(unsafe { mem::transmute::<[usize; 2], [Annotation; 2]>([begin, end]) });
    }
}
