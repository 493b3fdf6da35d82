//! A server for GDB's remote protocol, whose threads are a program's own and the waves of its
//! kernels.
//!
//! It has one thread, since it forks. The program's launches run in the program until one has a
//! breakpoint or a finding. That one is copied here, where it can run while ptrace holds the rest.

mod condition;
mod device;
mod host;
mod packets;
mod session;
mod signals;
mod start_options;

pub use packets::Connection;
pub use session::Session;
pub use start_options::StartOptions;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use wavescope_findings::KernelFault;

/// The commands that GDB needs for lanes, in Python.
pub const GDB_COMMANDS: &str = include_str!("../gdb/wavescope.py");

pub enum Subject {
    /// It loads our library.
    Program(Command),
    Capture(PathBuf),
    /// It has its own memory, and answers its own calls.
    Bpf {
        program: std::sync::Arc<wavescope_bpf::Loaded>,
        parameters: Box<wavescope_capture::Parameters>,
        suppressions: Vec<wavescope_findings::Suppression>,
    },
}

/// One run, and the wording of its findings.
pub trait Run {
    /// The one that the program's library knows.
    fn directory(&self) -> &Path;

    /// The AMD processor that the user has chosen.
    fn hip_target(&self) -> Option<&str> {
        None
    }

    /// Text that has become ready.
    fn news(&mut self) -> String;

    /// The text of a fault that a wave has stopped at. `sources` are the texts of files, by name.
    fn describe(
        &mut self,
        fault: &KernelFault,
        sources: &mut dyn Iterator<Item = (&String, &String)>,
    ) -> String;

    /// The rest of the text, once the program has ended.
    fn conclude(&mut self, status: ExitStatus) -> String;
}

/// Prepares a run.
pub type Launcher<'a> = &'a dyn Fn(StartOptions) -> Result<(Subject, Box<dyn Run>)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum WatchKind {
    Write,
    Read,
    Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Watch {
    address: u64,
    length: u64,
    kind: WatchKind,
}
