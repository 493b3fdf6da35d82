//! Tells the user's source files from those of toolkits and the system.

use crate::{Fault, Frame, Position, Problem, WaveMisuse};
use std::path::Path;

const SYSTEM_DIRECTORIES: [&str; 4] =
    ["/usr/include/", "/usr/lib/gcc/", "/usr/lib/llvm", "/rustc/"];

/// These show even when the toolkit that built the program is not on this machine.
const TOOLKIT_PATHS: [&str; 24] = [
    "/bin/../include/",
    "/bin/..//include/",
    "-linux/include/",
    "/include/c++/",
    "/include/cccl/",
    "/include/cooperative_groups",
    "/include/crt/",
    "/include/cub/",
    "/include/cuda/__",
    "/include/cuda/std/",
    "/include/thrust/",
    "/hip/amd_detail/",
    "/include/hip/hip_",
    "/include/hipcub/",
    "/include/rocprim/",
    "/include/rocwmma/",
    "/include/__clang_",
    "/include/cuda_wrappers/",
    "/libclc/",
    "/nvtx3/",
    "/numba/cuda/",
    "-packages/cupy/",
    "/triton/language/",
    ".cudafe1.",
];

pub fn is_toolkit_file(path: &str) -> bool {
    let holds_toolkit = |directory: &Path| {
        directory.ends_with("include") && directory.join("cuda_runtime_api.h").exists()
    };
    SYSTEM_DIRECTORIES.iter().any(|start| path.starts_with(start))
        || TOOLKIT_PATHS.iter().any(|part| path.contains(part))
        || Path::new(path).ancestors().any(holds_toolkit)
}

/// What a trap means, if it is a toolkit's way of reporting a mistake.
pub fn meaning_of_trap(fault: &Fault) -> Option<Fault> {
    let checks_masks = |frame: &Frame| matches!(&frame.position, Position::Source { file, .. } if file.ends_with("/amd_warp_sync_functions.h"));
    let problem = Problem::WaveSync { members: 0, misuse: WaveMisuse::Trapped };
    (fault.problem == Problem::Trap && fault.trace.iter().any(checks_masks))
        .then(|| Fault { problem, ..fault.clone() })
}
