//! Counters in a file that every process of a run maps, so that counting costs no system call.

#![allow(unsafe_code)]

use memmap2::MmapRaw;
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const FILE: &str = "counters";
/// The file is sparse, so unused counters cost nothing.
const CAPACITY: usize = 1 << 20;

const CLAIMED: usize = 0;
pub(crate) const CHECKED_LAUNCHES: usize = 1;
pub(crate) const LOST_RECORDS: usize = 2;
/// Takes the counts of messages that were lost.
pub(crate) const DISCARD: usize = 3;
pub(crate) const SOFTWARE_LAUNCHES: usize = 4;
const FIRST_FREE: usize = Pending::LeakCheck as usize + 1;

/// Work that must not pass as done if its process ends first. Each kind has a counter.
#[derive(Clone, Copy)]
pub enum Pending {
    Launch = SOFTWARE_LAUNCHES as isize + 1,
    /// They keep what they have seen until their process exits.
    Plugins,
    /// An allocation is judged when it is freed, or when its process exits.
    LeakCheck,
}

pub(crate) struct Counters {
    mapping: MmapRaw,
    path: PathBuf,
}

impl Counters {
    pub fn create(directory: &Path) -> io::Result<Counters> {
        let file = File::create_new(directory.join(FILE))?;
        file.set_len(8 * CAPACITY as u64)?;
        file.write_all_at(&[0; 8 * FIRST_FREE], 0)?;
        Counters::open(directory)
    }

    pub fn open(directory: &Path) -> io::Result<Counters> {
        let path = directory.join(FILE);
        let file = OpenOptions::new().read(true).write(true).open(&path)?;
        Ok(Counters { mapping: MmapRaw::map_raw(&file)?, path })
    }

    fn all(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only used atomically.
        unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().cast(), self.mapping.len() / 8) }
    }

    pub fn get(&self, counter: usize) -> u64 {
        self.all().get(counter).map_or(0, |counter| counter.load(Relaxed))
    }

    pub fn add(&self, counter: usize, amount: u64) {
        self.all()[counter].fetch_add(amount, Relaxed);
    }

    /// A counter that no process has yet.
    pub fn claim(&self) -> Option<usize> {
        let counter = FIRST_FREE + self.all()[CLAIMED].fetch_add(1, Relaxed) as usize;
        // On a full disk this write fails, where one through the mapping would kill the program.
        let reserve = |file: File| file.write_all_at(&[0; 8], 8 * counter as u64);
        let open = || OpenOptions::new().write(true).open(&self.path);
        (counter < CAPACITY && open().and_then(reserve).is_ok()).then_some(counter)
    }
}
