//! Names the library as the driver is named, and lists the symbols that it exports.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1,-z,nodelete");
    let filtee = wavescope_cuda_names::UNLISTED_LIBRARY;
    println!("cargo::rustc-cdylib-link-arg=-Wl,--auxiliary={filtee}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("exports.rs"), format!("export! {{ {} }}", wavescope_cuda_names::DRIVER))
}
