//! The fat binaries, kernels and variables that compiled code registers before `main`.
//!
//! Registering touches neither the driver nor the binary: that waits for its first use.

use super::ready;
use crate::abi::{Address, Error, Handle, Out, Plain, Res, returned};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use wavescope_findings::{Cause, Handle as HandleKind};
use wavescope_plugin::Events;
use wavescope_runtime::plugins;

#[derive(Default)]
struct Binary {
    /// The address of its wrapper. The program's handle is the address of this field.
    image: u64,
    library: OnceLock<Res<Handle>>,
    /// Where the host code keeps each `__managed__` variable's address, and the variable's name.
    managed: Mutex<Vec<(u64, u64)>>,
}

struct Symbol {
    binary: Arc<Binary>,
    /// The address of its name.
    name: u64,
    /// Set for a kernel that has been used.
    kernel: OnceLock<Handle>,
}

type Symbols = RwLock<BTreeMap<u64, Arc<Symbol>>>;

static BINARIES: RwLock<BTreeMap<u64, Arc<Binary>>> = RwLock::new(BTreeMap::new());
/// By the addresses that stand for them on the host.
static KERNELS: Symbols = RwLock::new(BTreeMap::new());
static VARIABLES: Symbols = RwLock::new(BTreeMap::new());

impl Binary {
    fn library(&self) -> Res<Handle> {
        *self
            .library
            .get_or_init(|| returned(|library| driver!(cuLibraryLoadData(library, self.image))))
    }

    /// The address and size of a variable.
    fn variable(&self, name: u64) -> Res<(u64, u64)> {
        let (library, mut size) = (self.library()?, 0);
        let find =
            |address| returned(|size| driver!(cuLibraryGetGlobal(address, size, library, name)));
        let address = returned(|address| find(address).map(|found| size = found))?;
        Ok((address, size))
    }

    fn place_managed(&self) -> Res {
        let place = |&(pointer, name): &(u64, u64)| Out::at(pointer).set(self.variable(name)?.0);
        self.managed.lock().iter().try_for_each(place)
    }
}

fn binary(handle: u64) -> Option<Arc<Binary>> {
    BINARIES.read().get(&handle).cloned()
}

pub fn register_binary(image: u64) -> Plain<u64> {
    let binary = Arc::new(Binary { image, ..Binary::default() });
    let handle = &raw const binary.image as u64;
    BINARIES.write().insert(handle, binary);
    Plain(handle)
}

/// A template that several files instantiate is registered by each; any of them will do.
fn register(symbols: &Symbols, handle: u64, host: u64, name: u64) -> Plain<()> {
    if let Some(binary) = binary(handle) {
        symbols
            .write()
            .entry(host)
            .or_insert_with(|| Arc::new(Symbol { binary, name, kernel: OnceLock::new() }));
    }
    Plain(())
}

pub fn register_kernel(handle: u64, host: u64, _: u64, name: u64) -> Plain<()> {
    register(&KERNELS, handle, host, name)
}

pub fn register_variable(handle: u64, host: u64, _: u64, name: u64) -> Plain<()> {
    register(&VARIABLES, handle, host, name)
}

pub fn register_managed(handle: u64, pointer: u64, _: u64, name: u64) -> Plain<()> {
    binary(handle).inspect(|binary| binary.managed.lock().push((pointer, name)));
    register(&VARIABLES, handle, pointer, name)
}

pub fn unregister_binary(handle: u64) -> Plain<()> {
    let Some(gone) = BINARIES.write().remove(&handle) else { return Plain(()) };
    for symbols in [&KERNELS, &VARIABLES] {
        symbols.write().retain(|_, symbol| !Arc::ptr_eq(&symbol.binary, &gone));
    }
    if let Some(&Ok(library)) = gone.library.get() {
        _ = driver!(cuLibraryUnload(library));
    }
    Plain(())
}

/// Host code calls this before it touches a `__managed__` variable.
pub fn initialize_binary(handle: u64) -> Plain<bool> {
    Plain(
        binary(handle).is_some_and(|binary| ready().and_then(|()| binary.place_managed()).is_ok()),
    )
}

/// A reset moves the variables of the binaries that are in use.
pub fn place_managed_variables() -> Res {
    let binaries: Vec<_> =
        BINARIES.read().values().filter(|it| it.library.get().is_some()).cloned().collect();
    binaries.iter().try_for_each(|binary| binary.place_managed())
}

/// Plug-ins hear of the binaries that the program never uses, too.
fn load_for_plugins() {
    if plugins::session().is_some_and(|it| it.wants(Events::MODULES)) {
        let binaries: Vec<_> =
            BINARIES.read().values().filter(|it| it.library.get().is_none()).cloned().collect();
        binaries.iter().for_each(|binary| _ = binary.library());
    }
}

/// The driver's handle for a kernel's host function, or for a `cudaKernel_t`, which is one.
pub fn kernel(function: u64) -> Res<Handle> {
    ready()?;
    load_for_plugins();
    let Some(symbol) = KERNELS.read().get(&function).cloned() else {
        let known = returned::<u64>(|name| driver!(cuKernelGetName(name, function)));
        let error =
            if function == 0 { Error::INVALID_DEVICE_FUNCTION } else { Error::INVALID_HANDLE };
        return known
            .map(|_| function)
            .map_err(|_| error.because(Cause::BadHandle(HandleKind::Kernel)));
    };
    if let Some(&kernel) = symbol.kernel.get() {
        return Ok(kernel);
    }
    let library = symbol.binary.library()?;
    let kernel = returned(|kernel| driver!(cuLibraryGetKernel(kernel, library, symbol.name)))?;
    Ok(*symbol.kernel.get_or_init(|| kernel))
}

/// The host function of a kernel that the driver knows, or else the handle itself.
pub fn host_function(kernel: Handle) -> u64 {
    let kernels = KERNELS.read();
    kernels
        .iter()
        .find(|(_, it)| it.kernel.get() == Some(&kernel))
        .map_or(kernel, |(&host, _)| host)
}

/// The address and size of the variable that `host` stands for.
pub fn variable(host: u64) -> Res<(u64, u64)> {
    ready()?;
    let variables = VARIABLES.read();
    // The host's name for a managed variable is the variable itself.
    let is_placed_here = |&(&pointer, symbol): &(&u64, &Arc<Symbol>)| {
        symbol.binary.managed.lock().contains(&(pointer, symbol.name))
            && Out::at(pointer).get() == Ok(host)
    };
    let managed = || variables.iter().find(is_placed_here).map(|(_, symbol)| symbol);
    let symbol = variables.get(&host).or_else(managed).filter(|_| host != 0).cloned();
    drop(variables);
    let symbol = symbol
        .ok_or_else(|| Error::INVALID_SYMBOL.because(Cause::BadHandle(HandleKind::Symbol)))?;
    symbol.binary.variable(symbol.name)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        __cudaRegisterFatBinary => register_binary,
        __cudaRegisterFatBinaryEnd => || Plain(()),
        __cudaUnregisterFatBinary => unregister_binary,
        __cudaRegisterFunction => register_kernel,
        __cudaRegisterVar => register_variable,
        __cudaRegisterManagedVar => register_managed,
        __cudaInitModule => initialize_binary,
        // The kernel is looked up when it is launched, which is the call that the user sees.
        __cudaGetKernel => |kernel: Out<u64>, host| kernel.set(host),
        cudaGetKernel | cudaGetFuncBySymbol => |found: Out<Handle>, host| found.set(kernel(host)?),
        cudaGetSymbolAddress => |address: Out<u64>, host| address.set(variable(host)?.0),
        cudaGetSymbolSize => |size: Out<u64>, host| size.set(variable(host)?.1),
    }
}
