//! Predicts whether a program that is about to be executed can join the run, and records those
//! that cannot.
//!
//! The `exec` wrappers call this after `vfork`, so predicting and recording allocate nothing, take
//! no lock and use little stack.

#![allow(unsafe_code)]

mod executable;
mod launchers;
mod path;
mod table;

pub use executable::{Executable, contains_bytes};
pub use path::ProgramPath;
pub use table::{UnreachedEntry, UnreachedTable};

use std::ffi::{CStr, CString};

/// Why a process runs without the preloaded library, or cannot report through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    /// It is setuid or setgid, or has file capabilities, so the loader ignores `LD_PRELOAD`.
    Privileged,
    /// It cannot open the run directory's files.
    Inaccessible,
    /// It refers to a GPU API, and is static or is no 64-bit program.
    Static,
    /// It has a daemon or another machine start a command.
    Launcher,
    /// It loads a GPU API with `dlmopen`.
    Namespace,
    /// It was started with an environment that does not preload the library.
    NotPreloaded,
}

impl Obstacle {
    const ALL: [Obstacle; 6] = {
        use Obstacle::*;
        [Privileged, Inaccessible, Static, Launcher, Namespace, NotPreloaded]
    };
}

/// The files that a process must be able to open in order to join a run.
pub struct RunFiles {
    pub library: CString,
    pub table: CString,
}

impl RunFiles {
    /// `access` uses the real IDs and no capabilities, which is what an ordinary `exec` leaves.
    fn are_accessible(&self) -> bool {
        // SAFETY: both paths are C strings.
        unsafe {
            libc::access(self.library.as_ptr(), libc::R_OK) == 0
                && libc::access(self.table.as_ptr(), libc::R_OK | libc::W_OK) == 0
        }
    }

    /// Returns None if `program` will join the run, or can neither use a GPU nor start a program
    /// that would be lost to the run. `arguments` leaves out `argv[0]`.
    pub fn find_obstacle<'a>(
        &self,
        program: &CStr,
        arguments: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Obstacle> {
        let name = program.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if launchers::starts_command_elsewhere(name, arguments) {
            return Some(Obstacle::Launcher);
        }
        let executable = Executable::open(program);
        let holds = |test: fn(&Executable) -> bool| executable.as_ref().is_some_and(test);
        if executable::changes_privileges(program) {
            let is_harmless = launchers::is_system_helper(name) || holds(Executable::is_inert);
            (!is_harmless).then_some(Obstacle::Privileged)
        } else if holds(Executable::ignores_preload) {
            holds(Executable::refers_to_gpu_api).then_some(Obstacle::Static)
        } else {
            (!self.are_accessible() && !holds(Executable::is_inert))
                .then_some(Obstacle::Inaccessible)
        }
    }
}
