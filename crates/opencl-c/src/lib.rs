//! Compiles OpenCL C to PTX with the system's clang, in processes of its own.
//!
//! clang turns the source into unoptimised LLVM IR, so that no mistake is optimised away. We read
//! the kernels' [`signature`]s from that and [`adjust`] it. clang then links in the built-in
//! functions, ours from [`library`] and the rest from libclc, and emits PTX, which is cached.

mod adjust;
mod by_value;
mod byte_pairs;
mod cache;
mod clang;
mod compile;
mod components;
mod library;
mod options;
mod signature;
mod three_components;
mod type_layout;

pub use cache::Cache;
pub use clang::Compiler;
pub use compile::{CompileError, Source, Unit};
pub use library::{EXTENSIONS, FEATURES, environment, is_provided};
pub use options::{LinkOptions, Options};
pub use signature::{AddressSpace, Parameter, Signature};
