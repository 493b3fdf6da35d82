//! Finds the NVIDIA driver. It is loaded in a child process, as it starts threads and may crash.

#![allow(unsafe_code)]

use anyhow::{Context, Result, bail, ensure};
use nix::libc::{self, c_char, c_int, c_uint, c_void};
use std::ffi::CStr;
use std::mem::transmute;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

pub struct Driver {
    pub path: PathBuf,
    /// The names of its GPUs, if they were asked for.
    pub devices: Vec<String>,
}

/// Listing the devices starts the driver, which can take a second, and fails if there is none.
pub fn find_driver(list_devices: bool) -> Result<Driver> {
    let mut probe = Command::new("/proc/self/exe");
    probe.arg("probe-gpu").args(list_devices.then_some("--list")).stdin(Stdio::null());
    let output = probe.output().context("cannot look for a GPU")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines().map(str::to_owned);
    let first = lines.next().unwrap_or_else(|| "the NVIDIA driver crashed".to_owned());
    ensure!(output.status.success(), first);
    Ok(Driver { path: std::path::absolute(first)?, devices: lines.collect() })
}

/// The child's side: prints the driver's path and devices, or why there are none.
pub fn probe(list_devices: bool) -> Result<ExitCode> {
    let (text, status) = match describe_driver(list_devices) {
        Ok(lines) => (lines.join("\n"), ExitCode::SUCCESS),
        Err(error) => (error.to_string(), ExitCode::FAILURE),
    };
    println!("{text}");
    Ok(status)
}

fn describe_driver(list_devices: bool) -> Result<Vec<String>> {
    // SAFETY: the name is a C string, and this process exists only to load the driver.
    let driver = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) };
    ensure!(!driver.is_null(), "no NVIDIA driver (libcuda.so.1) is installed");
    let symbol = |name: &CStr| {
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { libc::dlsym(driver, name.as_ptr()) };
        ensure!(!address.is_null(), "libcuda.so.1 has no {name:?}");
        Ok(address)
    };
    let init = symbol(c"cuInit")?;
    // SAFETY: `dladdr` fills in the file name for an address that `dlsym` gave.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        ensure!(libc::dladdr(init, &mut info) != 0, "cannot tell where libcuda.so.1 is");
        CStr::from_ptr(info.dli_fname).to_string_lossy().into_owned()
    };
    let mut lines = vec![path];
    if list_devices {
        lines.extend(device_names(init, symbol(c"cuDeviceGetName")?)?);
    }
    Ok(lines)
}

fn device_names(init: *mut c_void, get_name: *mut c_void) -> Result<Vec<String>> {
    type Init = extern "C" fn(c_uint) -> c_int;
    type GetName = extern "C" fn(*mut c_char, c_int, c_int) -> c_int;
    // SAFETY: these are the documented signatures of `cuInit` and `cuDeviceGetName`.
    let (init, get_name) = unsafe {
        (transmute::<*mut c_void, Init>(init), transmute::<*mut c_void, GetName>(get_name))
    };
    match init(0) {
        0 => {}
        error => bail!("the NVIDIA driver has no GPU to offer (cuInit returned {error})"),
    }
    let name = |device| {
        let mut name = [0u8; 256];
        let found = get_name(name.as_mut_ptr().cast(), 255, device) == 0;
        let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| found)?;
        Some(name.to_string_lossy().into_owned())
    };
    Ok((0..).map_while(name).collect())
}
