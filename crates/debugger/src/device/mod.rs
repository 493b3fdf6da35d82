//! A launch in the debugger.
//!
//! It runs in a *runner*, a forked process that takes [`orders`]. A checkpoint is a fork of a
//! runner that waits. Going back means forking the last checkpoint before, and replaying from it.

mod amdgpu;
mod bpf;
mod history;
mod launch;
mod machine;
mod modules;
mod motion;
pub mod orders;
mod registers;
mod runner;
mod sight;
pub mod waves;

pub use bpf::PACKET_NUMBER;
pub use launch::Launch;
pub use modules::{CAPABILITY, Loaded, Modules};
