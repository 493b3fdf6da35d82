//! The host process, through ptrace.

mod files;
mod process;
pub mod registers;
mod stubs;
mod system;
mod thread_local;
mod traps;

pub use files::images;
pub use process::{Action, Event, Process, Tid};
pub use stubs::{KernelName, Stubs};
pub use system::{child_ending, with_signals_open};
pub use thread_local::find_tls_block;
pub use traps::debug_registers;
