//! The library that wavescope preloads into the program and all its children.
//!
//! It has the driver's own name, so it is what `-lcuda` and `dlopen("libcuda.so.1")` find. In a
//! process that never uses CUDA it only looks at each loaded file once.

#![allow(unsafe_code)]

mod children;
mod environment;
mod examine;
mod exports;
mod followed;
mod hip;
mod image;
mod interpose;
mod observe;
mod opencl;
mod redirect;
mod static_host;
mod thread_sanitizer;
mod unlisted;

use std::arch::naked_asm;
use std::sync::Once;
use wavescope_exec::Obstacle;
use wavescope_runtime::call::{self, Loaded};
use wavescope_runtime::process;

/// The C start-up code of every executable and library calls this, if it exists, just before that
/// file's constructors. So a copy of the runtime is redirected before it registers anything, also
/// in a library that is opened later, and `dlopen` needs no wrapper.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __gmon_start__() {
    naked_asm!("mov rdi, [rsp]", "jmp {}", sym before_constructors)
}

/// The one symbol that OpenCL's loader needs of a driver.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress() {
    naked_asm!("jmp {}", sym wavescope_opencl::extension_function)
}

/// NVTX calls this in the library that `NVTX_INJECTION64_PATH` names.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtxExtension(module: u64) -> i32 {
    process::run_isolated(|| wavescope_cuda::initialize_nvtx(module))
}

#[unsafe(no_mangle)]
extern "C" fn wavescope_python_function(name: u64) -> usize {
    process::run_isolated(|| wavescope_cuda::python_function(name))
}

extern "C" fn before_constructors(caller: usize) {
    start();
    call::code_changed();
    let library = Loaded::holding(caller).filter(|loaded| !loaded.name.is_empty());
    process::contain(|| library.inspect(examine::examine));
}

/// The executable is examined first of all, since a library may use its copy of the runtime.
extern "C" fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        static_host::exit_if_static();
        process::remember_run();
        process::contain(thread_sanitizer::find_annotations);
        process::contain(children::prepare);
        process::at_exit(wavescope_runtime::plugins::finish);
        process::at_exit(wavescope_cuda::finish);
        process::at_exit(wavescope_opencl::finish);
        process::contain(examine::examine_unlisted_library);
        // `dl_iterate_phdr` lists the caller's namespace, and only the first has the executable.
        process::contain(|| match Loaded::find(|_| true).filter(|first| first.name.is_empty()) {
            Some(executable) => examine::examine(&executable),
            None => process::record_own_obstacle(Obstacle::Namespace),
        });
    });
}

/// For a program built with `-pg`, whose own `__gmon_start__` hides ours.
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;
