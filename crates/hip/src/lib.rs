//! Our stand-in for `libamdhip64`, written on the CUDA layers.
//!
//! Most of HIP's functions are CUDA's under another name, and are only listed. The rest translate
//! a structure or a flag. Streams, memory, graphs and launches are all kept below.

/// Calls the runtime or the driver, as part of the call under way.
macro_rules! cuda {
    ($symbol:ident($($argument:expr),* $(,)?)) => {
        wavescope_cuda::import!(wavescope_cuda::guest::cuda_entry, $symbol($($argument),*))
    };
}

mod code;
mod compiler;
mod device;
mod dispatch;
mod errors;
mod graph;
mod kernels;
mod memory;
mod properties;
mod target;
mod twins;

use std::ffi::CStr;
use std::sync::OnceLock;
use wavescope_cuda::abi::{In, Res};
use wavescope_cuda::guest::{self, Guest, Image, Profile, Translated};
use wavescope_cuda::{Address, Functions};
use wavescope_findings::{Dialect, Failure};

const NEWEST_VERSION: u32 = 7;

/// The first copy of the library that the program loaded.
struct Library {
    major_version: u32,
    /// Those that fail the run too.
    exports: Functions,
}

static LIBRARY: OnceLock<Library> = OnceLock::new();

pub fn library_loaded(major_version: Option<u32>, exports: Functions) {
    let major_version = major_version.unwrap_or(NEWEST_VERSION);
    LIBRARY.get_or_init(|| Library { major_version, exports });
    guest::offer(&Hip);
}

fn major_version() -> u32 {
    LIBRARY.get().map_or(NEWEST_VERSION, |library| library.major_version)
}

/// A symbol as the user writes it, and whether its null stream is the thread's own.
pub fn split_symbol(symbol: &str) -> (&str, bool) {
    const MANGLED: &str = "_Z24";
    let symbol = symbol.strip_prefix(MANGLED).and_then(|rest| rest.get(..24)).unwrap_or(symbol);
    symbol.strip_suffix("_spt").map_or((symbol, false), |plain| (plain, true))
}

/// Our function for a symbol of the library.
pub fn entry(symbol: &str) -> Option<Address> {
    let (symbol, per_thread) = split_symbol(symbol);
    let tables = [
        compiler::entry,
        device::entry,
        errors::entry,
        graph::entry,
        kernels::entry,
        memory::entry,
        properties::entry,
        twins::entry,
    ];
    tables.iter().find_map(|table| table(symbol, per_thread))
}

struct Hip;

impl Guest for Hip {
    fn dialect(&self) -> Dialect {
        Dialect::Hip
    }

    fn owns(&self, function: &str) -> bool {
        function.starts_with("hip")
    }

    fn error_name(&self, code: i32) -> Option<&'static CStr> {
        errors::name(code)
    }

    fn forgets_errors(&self) -> bool {
        major_version() < 7
    }

    fn profile(&self) -> Profile {
        target::profile()
    }

    fn unwrap_image(&self, start: In<u8>) -> Res<In<u8>> {
        code::unwrap(start)
    }

    fn image_length(&self, byte: &dyn Fn(usize) -> u8) -> Option<usize> {
        code::length(byte)
    }

    fn translate(&self, image: &Image) -> Result<Translated, Failure> {
        code::translate(image)
    }
}
