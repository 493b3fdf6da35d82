//! A function for each parser, which takes any bytes as far as the product would take them.
//!
//! An error is a refusal. A panic, a hang or runaway memory is a fault.

mod code;
mod debugger;
mod text;

pub use code::{amdgpu, bpf, fatbin, ptx};
pub use debugger::{capture, gdb};
pub use text::{simulation, suppressions};
