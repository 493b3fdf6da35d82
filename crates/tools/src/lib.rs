//! `trace`, `cover` and `profile`. They use nothing of wavescope's but the public plug-in API.
//!
//! Each has a plug-in, which appends records to a [`Journal`](journal::Journal) from every process,
//! and a function that merges those into its output once the program has ended.

pub mod cover;
mod journal;
pub mod memory;
pub mod profile;
pub mod trace;

use wavescope_plugin::abi::Export;

/// Each takes its module's `Settings` as JSON.
pub fn plugin(name: &str) -> Option<Export> {
    Some(match name {
        cover::NAME => Export::of::<cover::Cover>(),
        memory::NAME => Export::of::<memory::MemoryTrace>(),
        profile::NAME => Export::of::<profile::Profiler>(),
        trace::NAME => Export::of::<trace::Trace>(),
        _ => return None,
    })
}

/// A name as it is safe to show in a terminal, or on one line of a file.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
