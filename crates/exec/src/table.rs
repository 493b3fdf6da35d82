//! The programs that could not join a run, in a file that each process maps when it starts. The
//! mapping outlasts a change of user or of root directory, and the removal of the file.

use crate::Obstacle;
use memmap2::MmapRaw;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const SLOT_COUNT: usize = 64;
/// A slot has one byte of state, and then the end of a path, padded with zeros.
const SLOT_BYTES: usize = 256;
const FREE: u8 = 0;
const BEING_WRITTEN: u8 = u8::MAX;

pub struct UnreachedTable(MmapRaw);

/// A recorded program. Dropping this keeps the record.
pub struct UnreachedEntry<'a>(&'a AtomicU8);

impl UnreachedEntry<'_> {
    /// Removes the record, since the program did not start.
    pub fn retract(self) {
        self.0.store(FREE, Release);
    }
}

fn encode_state(obstacle: Obstacle) -> u8 {
    obstacle as u8 + 1
}

impl UnreachedTable {
    pub fn get_path(run_directory: &Path) -> PathBuf {
        run_directory.join("unreached")
    }

    /// Writes every byte, since a store to a hole on a full disk would raise `SIGBUS`.
    pub fn create(run_directory: &Path) -> io::Result<UnreachedTable> {
        fs::write(Self::get_path(run_directory), [FREE; SLOT_COUNT * SLOT_BYTES])?;
        Self::open(run_directory)
    }

    pub fn open(run_directory: &Path) -> io::Result<UnreachedTable> {
        let file = File::options().read(true).write(true).open(Self::get_path(run_directory))?;
        MmapRaw::map_raw(&file).map(UnreachedTable)
    }

    fn get_slots(&self) -> &[[AtomicU8; SLOT_BYTES]] {
        // SAFETY: the mapping lives as long as `self`, and is only used atomically.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / SLOT_BYTES) }
    }

    /// Returns None if the table is full, in which case the verdict is already `partial`.
    pub fn record(&self, program: &[u8], obstacle: Obstacle) -> Option<UnreachedEntry<'_>> {
        let claim = |slot: &&[AtomicU8; SLOT_BYTES]| {
            slot[0].compare_exchange(FREE, BEING_WRITTEN, Acquire, Relaxed).is_ok()
        };
        let [state, path @ ..] = self.get_slots().iter().find(claim)?;
        let suffix = &program[program.len().saturating_sub(path.len())..];
        for (index, byte) in path.iter().enumerate() {
            byte.store(suffix.get(index).copied().unwrap_or(0), Relaxed);
        }
        state.store(encode_state(obstacle), Release);
        Some(UnreachedEntry(state))
    }

    pub fn read_entries(&self) -> BTreeSet<(String, Obstacle)> {
        let read = |[state, path @ ..]: &[AtomicU8; SLOT_BYTES]| {
            let state = state.load(Acquire);
            let obstacle =
                Obstacle::ALL.into_iter().find(|&obstacle| encode_state(obstacle) == state)?;
            let path = path.iter().map(|byte| byte.load(Relaxed)).take_while(|&byte| byte != 0);
            Some((String::from_utf8_lossy(&path.collect::<Vec<_>>()).into_owned(), obstacle))
        };
        self.get_slots().iter().filter_map(read).collect()
    }
}
