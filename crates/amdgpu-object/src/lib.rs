//! The files that hold AMD's device code: clang's offload bundles, and the code objects in them.
//!
//! The formats are those of LLVM's "User Guide for AMDGPU Backend" and "Clang Offload Bundler".

mod bundle;
mod code_object;
mod descriptor;
mod dispatch;
mod lines;
mod metadata;
mod variables;

pub use bundle::{Bundle, Entry, WRAPPER_MAGIC, image_length, is_image};
pub use code_object::{CodeObject, DataSymbol, FunctionSymbol, Kernel, Relocation, Section};
pub use descriptor::{Descriptor, FloatMode, UserRegisters};
pub use dispatch::{DISPATCH_PACKET_BYTES, Dispatch, PARAMETER_ALIGNMENT};
pub use lines::Lines;
pub use metadata::Argument;
pub use variables::{Frame, SharedVariable, Variables};

use std::fmt::{self, Display};

/// Why a file cannot be read, as a clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

fn error(why: impl Display) -> Error {
    Error(why.to_string())
}

fn range(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    bytes.get(offset as usize..)?.get(..size as usize)
}
