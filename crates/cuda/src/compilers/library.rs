//! The loaded copies of the compilers, and the functions that take the place of theirs.

use super::{jit_link, nvrtc};
use crate::abi::import::call_function;
use crate::abi::{Address, Error, Out, Res, returned};
use parking_lot::RwLock;
use std::collections::HashMap;
use std::sync::Arc;
use wavescope_runtime::process;

/// A library's functions, by their symbols.
pub type Functions = HashMap<String, Address>;

/// All of a call's arguments, and noise after them.
pub type Arguments = [u64; 6];

/// One copy of a compiler. A process may hold those of several versions of CUDA.
pub struct Library(Functions);

/// It makes the call, and gives the result.
pub type Follower = fn(&Library, Arguments) -> Res;

static COPIES: RwLock<Vec<Arc<Library>>> = RwLock::new(Vec::new());

const FOLLOWERS: [(&str, Follower); 11] = [
    ("nvrtcCreateProgram", nvrtc::create),
    ("nvrtcCompileProgram", nvrtc::compile),
    ("nvrtcGetPTX", nvrtc::get_ptx),
    ("nvrtcGetCUBIN", nvrtc::get_cubin),
    ("nvrtcGetLTOIR", nvrtc::get_link_time_code),
    ("nvrtcDestroyProgram", nvrtc::destroy),
    ("nvJitLinkCreate", jit_link::create),
    ("nvJitLinkAddData", jit_link::add_data),
    ("nvJitLinkAddFile", jit_link::add_file),
    ("nvJitLinkGetLinkedCubin", jit_link::get_cubin),
    ("nvJitLinkDestroy", jit_link::destroy),
];

impl Library {
    pub fn call(&self, function: &str, arguments: &[u64]) -> Res {
        call_function(*self.0.get(function).ok_or(Error::NOT_FOUND)?, arguments)
    }

    /// The result that `function` copies out. Its `Size` twin tells the length.
    pub fn output(&self, function: &str, handle: u64) -> Res<Vec<u8>> {
        let measure =
            |size: Out<usize>| self.call(&format!("{function}Size"), &[handle, size.address()]);
        let mut bytes = vec![0u8; returned(measure)?];
        self.call(function, &[handle, bytes.as_mut_ptr() as u64]).map(|()| bytes)
    }
}

pub fn is_compiler(file_name: &str) -> bool {
    ["libnvrtc.", "libnvJitLink."].iter().any(|start| file_name.starts_with(start))
}

/// nvJitLink has a symbol for each release, such as `__nvJitLinkCreate_12_4`.
fn function_of(symbol: &str) -> &str {
    symbol.trim_start_matches('_').split('_').next().unwrap_or(symbol)
}

extern "C" fn shim<const COPY: usize, const FOLLOWER: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
) -> i32 {
    let library = COPIES.read()[COPY].clone();
    let result = process::contain(|| FOLLOWERS[FOLLOWER].1(&library, [a, b, c, d, e, f]));
    result.unwrap_or(Err(Error::UNKNOWN)).err().map_or(0, |error| error.0)
}

fn shims<const COPY: usize>() -> [Address; FOLLOWERS.len()] {
    macro_rules! each {
        ($($follower:literal)*) => { [$(shim::<COPY, $follower> as *const () as Address),*] };
    }
    each!(0 1 2 3 4 5 6 7 8 9 10)
}

/// Ours for those of a newly loaded compiler's functions that we follow. A ninth copy gets none,
/// and its kernels count as having no PTX.
pub fn follow(functions: &Functions) -> Functions {
    let all = [
        shims::<0>, shims::<1>, shims::<2>, shims::<3>, shims::<4>, shims::<5>, shims::<6>,
        shims::<7>,
    ];
    let plain = functions.iter().map(|(symbol, &at)| (function_of(symbol).to_owned(), at));
    let mut copies = COPIES.write();
    let Some(shims) = all.get(copies.len()).map(|shims| shims()) else { return Functions::new() };
    copies.push(Arc::new(Library(plain.collect())));
    let ours = |symbol: &String| {
        let index = FOLLOWERS.iter().position(|(name, _)| *name == function_of(symbol))?;
        Some((symbol.clone(), shims[index]))
    };
    functions.keys().filter_map(ours).collect()
}
