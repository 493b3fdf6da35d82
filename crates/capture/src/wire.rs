//! How a program hands a launch to the debugger's server, and gets its results back.
//!
//! Each launch has a connection to [`SOCKET`], which carries lines of JSON. Memory travels in
//! files, since the server must never wait for a thread that it has stopped.

use crate::{Memory, file};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};
use wavescope_engine::Ending;
use wavescope_findings::{Allocation, Call, Fault, Footprint};

/// In the run's directory.
pub const SOCKET: &str = "debugger";

/// Beside it: where the program keeps the software GPU's memory. Each record is four words, for a
/// process, a device address, a size and a host address, which is zero once it is freed.
pub const LEDGER: &str = "allocations";

/// The symbols of GDB's interface for code that appears at run time.
pub const JIT_FUNCTION: &str = "__jit_debug_register_code";
pub const JIT_DESCRIPTOR: &str = "__jit_debug_descriptor";

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// This kernel is about to run. `code` is a file with its [`Code`](crate::Code).
    Launching { key: u64, code: PathBuf, kernel: String },
    /// Asks again, after [`Reply::CallDebugger`].
    Called,
    /// Runs the launch that the file has captured.
    Take(Box<Handed>),
    /// The file has the blocks that changed since [`Reply::Stalled`] was answered last.
    Refreshed { changes: Option<PathBuf>, may_change: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Handed {
    pub capture: PathBuf,
    pub call: Call,
    pub allocations: Vec<Allocation>,
    /// It was given up for an interrupt, after this many milliseconds.
    pub interrupted_after: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The debugger learns of new code when the program calls [`JIT_FUNCTION`].
    CallDebugger,
    /// The program runs the launch itself, and hands it over if it has a finding.
    Run,
    /// The debugger cannot follow this process.
    Ignored,
    /// It may also follow [`Reply::Run`], which interrupts the launch.
    HandOver,
    /// Every wave polls memory. The file has a [`Progress`].
    Stalled(PathBuf),
    /// The file has a [`Progress`] with an ending.
    Finished(PathBuf),
}

/// What a launch has done.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    pub ending: Option<Ending>,
    pub faults: Vec<Fault>,
    pub footprints: Vec<Footprint>,
    /// Why the race check was dropped for part of the launch, if it was.
    pub dropped: Option<String>,
    pub printed: Vec<u8>,
    /// The blocks that it may have changed.
    pub memory: Memory,
}

impl Progress {
    pub fn write(&self, path: &Path) -> io::Result<()> {
        file::write(path, self, &self.memory)
    }

    /// Reads the file, and removes it.
    pub fn take(path: &Path) -> io::Result<Progress> {
        file::read(path, |it: &Progress| &it.memory)
            .and_then(|it| std::fs::remove_file(path).map(|()| it))
    }
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}
