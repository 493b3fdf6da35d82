//! The software GPU: runs the IR a wave at a time, with every check built in.
//!
//! It knows no vendor, does no I/O and starts no thread. All of that is its [`Host`]'s.

mod address;
mod code;
mod exec;
mod intrinsic;
mod lanes;
mod launch;
mod layout;
mod lower;
mod memory;
mod probing;
mod program;
mod race;
mod site;
mod source_map;

pub use address::{RESERVED_ADDRESSES, SERVICE_ADDRESSES, shared_argument_address};
pub use code::Kernel;
pub use exec::printf::{PrintArguments, format_text};
pub use exec::{Activation, LaneState, Stepper, Touch, Upcoming, WaveId, run, step_through};
pub use lanes::Buffer;
pub use launch::*;
pub use memory::{Heap, HeapImage, shape};
pub use program::{Program, Unsupported};
