//! Follows NVRTC, nvJitLink and the driver's linker, to know the PTX behind the machine code that
//! they give. That code reaches the program unchanged, and is recognised by its hash when it is
//! loaded, also by a later run.

mod jit_link;
mod library;
mod nvrtc;
mod origin;

pub use library::{Functions, follow, is_compiler};
pub use origin::Origin;
