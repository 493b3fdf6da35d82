//! A file of JSON lines that several processes append to.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

const BUFFER_BYTES: usize = 1 << 20;

/// It keeps no descriptor open, since the program may close any.
pub(crate) struct Journal {
    path: PathBuf,
    pub buffer: Vec<u8>,
    /// The first one, after which nothing more is written.
    error: Option<io::Error>,
}

impl Journal {
    pub fn new(path: PathBuf) -> Journal {
        Journal { path, buffer: Vec::new(), error: None }
    }

    pub fn add(&mut self, record: &impl Serialize) {
        serde_json::to_writer(&mut self.buffer, record).expect("records are plain data");
        self.end_line();
    }

    /// Ends a record that was written straight to the buffer.
    pub fn end_line(&mut self) {
        self.buffer.push(b'\n');
        if self.buffer.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    /// Whole lines go in one write, so those of other processes come between lines.
    pub fn flush(&mut self) {
        if !self.buffer.is_empty() && self.error.is_none() {
            let file = OpenOptions::new().append(true).open(&self.path);
            self.error = file.and_then(|mut file| file.write_all(&self.buffer)).err();
        }
        self.buffer.clear();
    }

    pub fn close(mut self) -> wavescope_plugin::Result {
        self.flush();
        let complaint = |error| format!("cannot write {}: {error}", self.path.display()).into();
        self.error.take().map(complaint).map_or(Ok(()), Err)
    }
}

/// A line that a kill cut short is left out. Its process counts as unfinished anyway.
pub(crate) fn read<T: DeserializeOwned>(
    path: &Path,
    mut take: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        serde_json::from_slice(&line?).map_or(Ok(()), &mut take)?;
    }
    Ok(())
}
