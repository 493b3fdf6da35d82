//! Finds the next driver's functions, and answers programs that look functions up.

#![allow(unsafe_code)]

use super::{device, is_tracked, wrapper};
use crate::abi::numbers::PER_THREAD_LOOKUP;
use crate::abi::stub::get_or_map_stub;
use crate::abi::{Address, Error, Forward, Out, Res, Text, returned};
use crate::software::DRIVER_VERSION;
use parking_lot::Mutex;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use wavescope_cuda_names::{NEWEST_VERSION, driver_symbol, is_newer_than, is_unlisted};
use wavescope_findings::{Device, Failure};
use wavescope_runtime::process::reporter;

/// A handle from `dlopen`.
struct Library(usize);

static NVIDIA: LazyLock<Option<Library>> = LazyLock::new(|| {
    let path = reporter().config().driver.clone().unwrap_or_default();
    IS_OPENING.set(true);
    let library = CString::new(path.as_os_str().as_bytes())
        .ok()
        .filter(|it| !it.is_empty())
        .and_then(|it| Library::open(&it));
    IS_OPENING.set(false);
    if library.is_none() {
        let detail = format!("the driver {} could not be loaded", path.display());
        reporter().failure(Failure::Other { detail, help: None });
    }
    library
});

/// Our own library, which has the driver's name.
static OWN: LazyLock<Option<Library>> = LazyLock::new(|| Library::open(c"libcuda.so.1"));

/// What NVIDIA's `cuGetProcAddress` returned, by symbol and per-thread flag. It need not export these.
static LOOKED_UP: Mutex<BTreeMap<(String, bool), Address>> = Mutex::new(BTreeMap::new());

thread_local! {
    static IS_OPENING: Cell<bool> = const { Cell::new(false) };
}

/// Whether it is we who are loading NVIDIA's driver on this thread.
pub fn is_opening_driver() -> bool {
    IS_OPENING.get()
}

impl Library {
    fn open(path: &CStr) -> Option<Library> {
        // SAFETY: this runs the constructors of the driver that the program asked for.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        (!handle.is_null()).then_some(Library(handle as usize))
    }

    fn find(&self, symbol: &str, per_thread: bool) -> Option<Address> {
        let suffixes = if per_thread { &["_ptsz", "_ptds", ""][..] } else { &[""] };
        suffixes.iter().find_map(|suffix| {
            let symbol = CString::new(format!("{symbol}{suffix}")).ok()?;
            // SAFETY: the library is never closed.
            let address = unsafe { libc::dlsym(self.0 as _, symbol.as_ptr()) };
            (!address.is_null()).then_some(address as Address)
        })
    }
}

pub fn next_entry(symbol: &str, per_thread: bool) -> Option<Address> {
    match device() {
        Device::Gpu => NVIDIA
            .as_ref()?
            .find(symbol, per_thread)
            .or_else(|| LOOKED_UP.lock().get(&(symbol.to_owned(), per_thread)).copied()),
        Device::Cpu | Device::WovenCpu => crate::software::entry(symbol, per_thread),
    }
}

fn map_untracked_stub(label: &str, target: Address) -> Res<Address> {
    get_or_map_stub(label, Some(target)).map_err(|_| Error::OUT_OF_MEMORY)
}

/// Names the revision of a function that a version of CUDA after [`NEWEST_VERSION`] selects.
fn format_revision(name: &str, version: i32) -> String {
    format!("{name} (CUDA {}.{})", version / 1000, version % 1000 / 10)
}

/// Returns what the program gets in place of `address`, which NVIDIA's driver found for `name`.
fn wrap_driver_function(
    forward: Forward,
    name: &str,
    version: i32,
    per_thread: bool,
    address: Address,
) -> Res<Address> {
    let symbol = driver_symbol(name, version);
    if !is_tracked(symbol) {
        return map_untracked_stub(symbol, address);
    }
    if version > NEWEST_VERSION {
        // The fifth argument is the optional status, which must keep its value.
        let repeated = forward.with(2, NEWEST_VERSION).with(4, 0u64);
        if returned(|found| repeated.with(1, found).call()) != Ok(address) {
            return map_untracked_stub(&format_revision(name, version), address);
        }
    }
    LOOKED_UP.lock().insert((symbol.to_owned(), per_thread), address);
    Ok(wrapper(symbol, per_thread).unwrap_or(address))
}

/// The result may be a function that fails the run when it is called, so that the call is named.
fn find_software_function(name: &str, version: i32, per_thread: bool) -> Res<Address> {
    let symbol = driver_symbol(name, version);
    let is_absent = is_unlisted(symbol)
        || is_newer_than(symbol, DRIVER_VERSION) && super::entry(symbol, per_thread).is_none();
    let exported = OWN.as_ref().filter(|_| !is_absent).and_then(|own| own.find(symbol, per_thread));
    let address = exported.ok_or(Error::NOT_FOUND)?;
    // A major release changes many signatures, so the newest known revision may not be the one meant.
    if version / 1000 > NEWEST_VERSION / 1000 {
        return map_untracked_stub(&format_revision(name, version), address);
    }
    Ok(address)
}

fn look_up(forward: Forward, name: Text, found: Out<Address>, version: i32, flags: u64) -> Res {
    let (name, per_thread) = (name.string()?, flags == PER_THREAD_LOOKUP);
    if device() != Device::Gpu {
        found.set(0)?;
        return found.set(find_software_function(&name, version, per_thread)?);
    }
    forward.call()?;
    match found.get()? {
        0 => Ok(()),
        address => found.set(wrap_driver_function(forward, &name, version, per_thread, address)?),
    }
}

fn look_up_with_status(
    forward: Forward,
    name: Text,
    found: Out<Address>,
    version: i32,
    flags: u64,
    status: Out<u32>,
) -> Res {
    let result = look_up(forward, name, found, version, flags);
    if device() == Device::Gpu || result.is_err_and(|error| error != Error::NOT_FOUND) {
        return result;
    }
    status.set_if_wanted(result.is_err().into());
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuGetProcAddress => look_up,
        cuGetProcAddress_v2 => look_up_with_status,
    }
}
