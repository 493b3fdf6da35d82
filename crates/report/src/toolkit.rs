//! Tells the user's code from that of toolkits, runtimes and generated stubs.

use std::path::Path;
pub use wavescope_findings::is_toolkit_file;

/// The starts of the names of modules that hold none of the user's code.
const RUNTIME_MODULES: &str = "libwavescope libcuda.so libcudart libamdhip64 libOpenCL libc.so libpthread \
    libstdc++ libgomp ld-linux libcublas libcudnn libcufft libcurand libcusolver libcusparse libnccl \
    libtorch libc10 __triton_launcher cuda_utils hip_utils python3 libpython _ctypes libffi _cl.cpython";

const STUB_PREFIXES: &str = "__device_stub_ __wrapper__device_stub_ __cuda __hip cudaLaunch \
    libcudart_static_ cudart:: thrust:: cub:: hipcub:: rocprim:: cuda:: std::";

pub fn is_runtime_module(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    RUNTIME_MODULES.split(' ').any(|start| name.starts_with(start))
        // The command itself is the host program of a `.sim` file.
        || std::env::current_exe().is_ok_and(|own| own == Path::new(path))
}

pub fn is_driver_module(path: &str) -> bool {
    is_runtime_module(path) && !path.contains("libcudart")
}

/// Named as the CUDA runtime's public functions are.
pub fn is_runtime_entry(function: &str) -> bool {
    function.strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// A launch stub, or the toolkit's code that is linked into the program.
pub fn is_stub(function: &str) -> bool {
    let starts_it = |start| function.starts_with(start) || bare(function).starts_with(start);
    function == "_start" || STUB_PREFIXES.split(' ').any(starts_it)
}

/// A function's name without namespaces or template arguments.
pub fn bare(function: &str) -> &str {
    let plain = function.split('<').next().unwrap_or(function);
    plain.rsplit("::").next().unwrap_or(plain)
}
