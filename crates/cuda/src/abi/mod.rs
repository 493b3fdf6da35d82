//! The C side of CUDA's calls. Raw pointers are wrapped here, so that the layers are safe code.
//!
//! The wrappers trust the program as CUDA does: a pointer that is not null is taken to be valid.

#![allow(unsafe_code)]

#[macro_use]
pub mod entry;
#[macro_use]
pub mod import;
mod error;
pub mod error_text;
pub mod numbers;
mod pointers;
pub mod probe;
pub mod stub;

pub use entry::{Address, Plain, per_thread, unsupported};
pub use error::{Error, Res, last_error};
pub use import::Forward;
pub use pointers::{Callback, In, Out, Text, host_buffer, host_operand, returned};

/// A context, stream, event, module, function, pool, graph or node.
pub type Handle = u64;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Dim3(pub [u32; 3]);
