//! The files and the environment that load our library into the program.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};
use wavescope_cuda_names::{HIP_SHIMS, NVML_SHIM, RUNTIME_SHIMS};
use wavescope_findings::{
    Device, LIBRARIES, NVTX_VARIABLE, OTHER_PLATFORM_VARIABLES, PYTHON, PYTHON_VARIABLE,
    RUN_VARIABLE, VENDORS, VENDORS_VARIABLE,
};

static LIBRARY: &[u8] = include_bytes!(env!("WAVESCOPE_EMBEDDED_LIBRARY"));

/// Names a library to load in place of the embedded one. Profilers need a file that stays.
const LIBRARY_VARIABLE: &str = "WAVESCOPE_LIBRARY";

fn prepend(command: &mut Command, variable: &str, first: impl AsRef<OsStr>) {
    let overridden = command.get_envs().find(|&(name, _)| name == variable);
    let rest = overridden.map_or_else(|| env::var_os(variable), |(_, value)| value.map(Into::into));
    let rest = rest.filter(|rest| !rest.is_empty());
    let parts: Vec<OsString> = [first.as_ref().to_owned()].into_iter().chain(rest).collect();
    command.env(variable, parts.join(OsStr::new(":")));
}

/// Restores the variables that lead `dlopen` to the library, which crashes a static program.
pub fn hide_from_dlopen(command: &mut Command) {
    for variable in ["LD_LIBRARY_PATH", VENDORS_VARIABLE, NVTX_VARIABLE] {
        match env::var_os(variable) {
            Some(value) => command.env(variable, value),
            None => command.env_remove(variable),
        };
    }
}

/// Unpacks the library into the run's directory, and makes `command` and its children load it.
pub fn inject(run: &Path, command: &mut Command, device: Device) -> io::Result<()> {
    let driver = run.join(LIBRARIES);
    let library = driver.join("libcuda.so.1");
    fs::create_dir(&driver)?;
    match env::var_os(LIBRARY_VARIABLE) {
        Some(path) => symlink(fs::canonicalize(path)?, &library)?,
        None => fs::write(&library, LIBRARY)?,
    }
    symlink(&library, driver.join("libcuda.so"))?;
    for (name, bytes) in HIP_SHIMS {
        fs::write(driver.join(name), bytes)?;
    }
    symlink("libamdhip64.so.7", driver.join("libamdhip64.so"))?;
    if device != Device::Gpu {
        for (name, bytes) in RUNTIME_SHIMS.into_iter().chain([NVML_SHIM]) {
            fs::write(driver.join(name), bytes)?;
        }
        symlink("libcudart.so.13", driver.join("libcudart.so"))?;
    }
    let vendors = run.join(VENDORS);
    fs::create_dir(&vendors)?;
    fs::write(vendors.join("wavescope.icd"), library.as_os_str().as_encoded_bytes())?;
    command.env(VENDORS_VARIABLE, vendors);
    for variable in OTHER_PLATFORM_VARIABLES {
        command.env_remove(variable);
    }
    command.env(RUN_VARIABLE, run);
    command.env(NVTX_VARIABLE, &library);
    prepend(command, "LD_PRELOAD", library);
    prepend(command, "LD_LIBRARY_PATH", driver);
    let python = run.join(PYTHON);
    crate::python::unpack(&python)?;
    prepend(command, PYTHON_VARIABLE, python);
    // AddressSanitizer refuses to start behind a preloaded library.
    prepend(command, "ASAN_OPTIONS", "verify_asan_link_order=0");
    Ok(())
}
