//! Runs eBPF programs: lowers them to the IR, and plays the kernel's part as the engine's host.
//!
//! A run is one launch of one lane, which loops over the packets. So they come in order, and each
//! sees the maps as the last one left them.

mod helpers;
mod kind;
mod lower;
mod machine;
mod packets;
mod setup;
mod values;

pub use kind::ProgramKind;
pub use lower::{FRAME_BASE, Lowered, PACKET, Purpose};
pub use machine::{Machine, Output};
pub use packets::Packets;
pub use setup::{Inputs, Loaded, load};
