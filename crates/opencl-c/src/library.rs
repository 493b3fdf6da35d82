//! What the language offers, and the built-in functions that are ours.
//!
//! They are written in OpenCL C under `builtins/`, and take the place of libclc's. Each part is
//! compiled when a program first needs it.

use crate::cache::{Cache, cached};
use crate::{CompileError, Compiler};
use std::path::Path;

pub const EXTENSIONS: [&str; 13] = [
    "cl_khr_3d_image_writes",
    "cl_khr_byte_addressable_store",
    "cl_khr_fp16",
    "cl_khr_fp64",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_int64_base_atomics",
    "cl_khr_int64_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_khr_subgroups",
];

pub const FEATURES: [&str; 13] = [
    "__opencl_c_3d_image_writes",
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_fp64",
    "__opencl_c_generic_address_space",
    "__opencl_c_images",
    "__opencl_c_int64",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_read_write_images",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
];

/// clang leaves these to its header, which defines them for other targets only.
const UNKNOWN_TO_CLANG: [&str; 5] = [
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_work_group_collective_functions",
];

const BUILD: &str =
    "-x cl -O2 -w -ffp-contract=off -cl-no-stdinc -include opencl-c.h -c -emit-llvm";
const PRELUDE: &str = include_str!("../builtins/prelude.h");

/// Each part, with pieces of the mangled names that it defines. A part calls only later ones.
const PARTS: [(&str, &[&str]); 8] = [
    (include_str!("../builtins/images.cl"), &["ocl_image", "sampler"]),
    (include_str!("../builtins/collectives.cl"), &["sub_group", "work_group_"]),
    (include_str!("../builtins/copies.cl"), &["async_work_group", "wait_group_events", "prefetch"]),
    (include_str!("../builtins/atomics.cl"), &["atom"]),
    (include_str!("../builtins/half_conversions.cl"), &["Dh", "convert_half"]),
    (include_str!("../builtins/half.cl"), &["Dh", "3nan"]),
    (include_str!("../builtins/roundings.cl"), &["_rt"]),
    (include_str!("../builtins/core.cl"), &[""]),
];

/// The functions that the engine provides.
pub fn is_provided(symbol: &str) -> bool {
    symbol == "printf" || symbol.starts_with("__wavescope_")
}

/// The words that a launch passes in `%envreg`, for `core.cl`.
pub fn environment(global_offset: [u64; 3], dimensions: u32) -> [u32; 32] {
    let mut words = [0; 32];
    for (axis, offset) in global_offset.into_iter().enumerate() {
        [words[2 * axis], words[2 * axis + 1]] = [offset as u32, (offset >> 32) as u32];
    }
    words[6] = dimensions;
    words
}

/// clang's arguments for this version of the language, on our device.
pub(crate) fn language(standard: &str) -> Vec<String> {
    let all = EXTENSIONS.into_iter().chain(FEATURES);
    let enabled: String = all.map(|name| format!(",+{name}")).collect();
    let defined = UNKNOWN_TO_CLANG.iter().filter(|_| standard >= "CL2.0");
    let macros = ["__IMAGE_SUPPORT__", "__OPENCL_VERSION__=300"].iter().chain(defined);
    let fixed = [format!("-cl-std={standard}"), "-Xclang".into(), format!("-cl-ext=-all{enabled}")];
    fixed.into_iter().chain(macros.map(|name| format!("-D{name}"))).collect()
}

/// The bitcode of each part that this LLVM IR needs.
pub(crate) fn parts_for(
    ir: &str,
    compiler: &Compiler,
    cache: &dyn Cache,
    scratch: &Path,
    log: &mut String,
) -> Result<Vec<Vec<u8>>, CompileError> {
    let declared: String = ir.lines().filter(|line| line.starts_with("declare ")).collect();
    let arguments: Vec<_> = BUILD.split(' ').map(String::from).chain(language("CL3.0")).collect();
    let needed = PARTS.iter().filter(|(_, names)| names.iter().any(|name| declared.contains(name)));
    let build = |(text, _): &(&str, _)| {
        let source = [PRELUDE, "#line 1\n", text].concat();
        let make = || compiler.run(&arguments, source.as_bytes(), scratch, log);
        cached(cache, (compiler, &arguments, &source), make)
    };
    needed.map(build).collect()
}
