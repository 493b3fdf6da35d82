//! Builds test programs with real compilers, and runs wavescope on them.

mod build;
mod run;

pub use build::{Built, build, cache, nvcc, python, repository, toolkit_libraries};
pub use run::{
    Run, Scratch, check, check_command, stepped_command, wavescope_command, wavescope_path,
};
