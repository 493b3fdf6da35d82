//! Keeps OpenCL kernels on our platform, or reports that another one is loaded.

use crate::image::Elf;
use crate::interpose::overwrite;
use libc::c_char;
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::LazyLock;
use std::{io, ptr};
use wavescope_exec::contains_bytes;
use wavescope_findings::{Gap, OTHER_PLATFORM_VARIABLES, VENDORS, VENDORS_VARIABLE};
use wavescope_runtime::call::Loaded;
use wavescope_runtime::process::{self, reporter};

/// A loader and a platform each export one of these.
const ENTRY_POINTS: [&str; 3] =
    ["clGetPlatformIDs", "clGetExtensionFunctionAddress", "clIcdGetPlatformIDsKHR"];
/// A platform has one of these strings. A library that only forwards calls has none.
const PLATFORM_STRINGS: [&str; 3] = ["clIcdGetPlatformIDsKHR", "FULL_PROFILE", "EMBEDDED_PROFILE"];
/// A loader has one of these strings.
const LOADER_STRINGS: [&str; 2] = [VENDORS_VARIABLE, "OpenCL/vendors"];
const GETENV_FUNCTIONS: [&str; 3] = ["getenv", "secure_getenv", "__secure_getenv"];

pub fn examine(loaded: &Loaded, elf: &Elf<'_>) -> io::Result<()> {
    let contains_any = |section: &str, strings: &[&str]| {
        let bytes = elf.section_by_name(section).and_then(|section| section.data().ok());
        strings.iter().any(|string| contains_bytes(bytes.unwrap_or_default(), string))
    };
    let exports_any = |names: &[&str]| {
        elf.dynamic_symbols().any(|symbol| {
            symbol.is_definition() && symbol.name().is_ok_and(|name| names.contains(&name))
        })
    };
    if !contains_any(".dynstr", &ENTRY_POINTS) || !exports_any(&ENTRY_POINTS) {
        return Ok(());
    }
    if contains_any(".rodata", &LOADER_STRINGS) {
        return redirect_getenv(loaded, elf);
    }
    if exports_any(&["clIcdGetPlatformIDsKHR"]) || contains_any(".rodata", &PLATFORM_STRINGS) {
        let program = process::get_executable_path().unwrap_or_default().display().to_string();
        let why = format!(
            "it loads another OpenCL platform, {}; link it with an ICD loader, such as ocl-icd's libOpenCL.so.1",
            loaded.path().display()
        );
        reporter().gap(Gap::Unreached { program, why });
    }
    Ok(())
}

/// Makes the loader read our values, whatever the program has set since it started.
fn redirect_getenv(loader: &Loaded, elf: &Elf<'_>) -> io::Result<()> {
    let imports = elf
        .dynamic_symbols()
        .filter(|symbol| symbol.name().is_ok_and(|name| GETENV_FUNCTIONS.contains(&name)));
    let targets: Vec<_> = imports.map(|symbol| RelocationTarget::Symbol(symbol.index())).collect();
    let relocations = elf.dynamic_relocations().into_iter().flatten();
    relocations.filter(|(_, relocation)| targets.contains(&relocation.target())).try_for_each(
        |(offset, _)| overwrite(loader, offset as usize, get_loader_variable as *const () as usize),
    )
}

unsafe extern "C" fn get_loader_variable(name: *const c_char) -> *const c_char {
    static VENDORS_DIRECTORY: LazyLock<CString> = LazyLock::new(|| {
        let path = Path::new(process::remember_run().unwrap_or_default()).join(VENDORS);
        CString::new(path.into_os_string().into_vec()).unwrap_or_default()
    });
    // SAFETY: the caller keeps to the contract of `getenv`.
    unsafe {
        match CStr::from_ptr(name).to_str() {
            Ok(VENDORS_VARIABLE) => VENDORS_DIRECTORY.as_ptr(),
            Ok(name) if OTHER_PLATFORM_VARIABLES.contains(&name) => ptr::null(),
            _ => libc::getenv(name),
        }
    }
}
