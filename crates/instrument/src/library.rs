//! Loads plug-ins, and calls them.

#![allow(unsafe_code)]

use crate::code;
use parking_lot::Mutex;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use wavescope_plugin::abi::{Callbacks, Export, Queries, string_at};
use wavescope_plugin::{Function, List, Place, Subscription, Text, VERSION};

const SYMBOL: &[u8] = b"wavescope_plugin\0";

pub enum PluginSource {
    Library(PathBuf),
    /// One that is linked in, with its name.
    BuiltIn(String, Export),
}

pub(crate) struct Plugin {
    pub subscription: Subscription,
    /// None once it has finished.
    pub callbacks: Mutex<Option<Callbacks>>,
}

/// Calls one of a plug-in's callbacks, if it has it.
macro_rules! call {
    ($plugin:expr, $name:ident($($argument:expr),*)) => {
        $plugin.callbacks.lock().as_ref().and_then(|callbacks| {
            #[allow(unsafe_code)]
            // SAFETY: the plug-in has our version of the interface, and the lock is held.
            Some(unsafe { (callbacks.$name?)(callbacks.state, $($argument),*) })
        })
    };
}

pub(crate) use call;

/// The library stays loaded. The error is a sentence that names it.
fn open(path: &Path) -> Result<Export, String> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    let name = path.display();
    // SAFETY: the user asked for this library's code to run.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
    let library = library.map_err(|error| format!("cannot load the plug-in: {error}"))?;
    // SAFETY: it is only read as far as its version allows.
    let export = unsafe { library.get::<*const Export>(SYMBOL) }.map(|symbol| *symbol);
    std::mem::forget(library);
    let export = export.map_err(|_| {
        format!(
            "{name} is no plug-in: it does not export `wavescope_plugin`, as \
             `wavescope_plugin::export!` and `WAVESCOPE_PLUGIN` do"
        )
    })?;
    // SAFETY: every version of the export starts with its number.
    match unsafe { export.cast::<u32>().read() } {
        // SAFETY: it has our layout, then.
        VERSION => Ok(unsafe { export.read() }),
        other => Err(format!(
            "the plug-in {name} was built for version {other} of the interface, and this wavescope \
             has version {VERSION}; rebuild it with this wavescope's crate or header"
        )),
    }
}

/// Whether a library is a plug-in of our version. It is not started.
pub fn check_library(path: &Path) -> Result<(), String> {
    open(path).map(drop)
}

extern "C" fn functions(module: u64) -> List<'static, Function> {
    contained(|| code::functions(module)).into()
}

extern "C" fn resolve(address: u64, place: &mut MaybeUninit<Place>) -> bool {
    contained(|| code::resolve(address)).map(|found| place.write(found)).is_some()
}

extern "C" fn machine_code(address: u64) -> Text {
    contained(|| code::machine_code(address).unwrap_or_default())
}

unsafe extern "C" fn source(file: *const c_char) -> Text {
    // SAFETY: the interface asks for a string.
    code::source(&unsafe { string_at(file) }).unwrap_or_default()
}

unsafe extern "C" fn fail(message: *const c_char) {
    // SAFETY: the interface asks for a string.
    crate::session::fail(unsafe { string_at(message) });
}

/// A panic of ours must not cross the plug-in's code. The panic hook reports it.
fn contained<T: Default>(work: impl FnOnce() -> T + std::panic::UnwindSafe) -> T {
    std::panic::catch_unwind(work).unwrap_or_default()
}

static QUERIES: Queries = Queries { functions, resolve, machine_code, source, fail };

impl Plugin {
    pub fn start(source: &PluginSource, argument: &str) -> Result<Plugin, String> {
        let (name, export) = match source {
            PluginSource::Library(path) => (path.display().to_string(), open(path)?),
            PluginSource::BuiltIn(name, export) => (name.clone(), *export),
        };
        let mut callbacks = Callbacks::default();
        let argument = Text::leak(argument);
        // SAFETY: the export has our version of the interface.
        if !export.start.is_some_and(|start| unsafe { start(&QUERIES, argument, &mut callbacks) }) {
            return Err(format!("the plug-in {name} did not start"));
        }
        Ok(Plugin { subscription: callbacks.subscription, callbacks: Mutex::new(Some(callbacks)) })
    }

    pub fn finish(&self) {
        if let Some(Callbacks { finish: Some(finish), state, .. }) = self.callbacks.lock().take() {
            // SAFETY: it is the plug-in's last call, and no other is under way.
            unsafe { finish(state) }
        }
    }
}
