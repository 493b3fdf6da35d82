//! The file: a line that gives the format's version, then one LZ4 frame. That holds a line of
//! JSON, and then the contents of memory.

use crate::{Capture, Memory};
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const EXTENSION: &str = "wscap";
const MAGIC: &str = "wavescope capture ";
/// The second version added code objects.
const VERSION: u32 = 2;
/// For the code, the sources and the list of blocks.
const LONGEST_DESCRIPTION: u64 = 1 << 30;

/// By its name or its start, so that a damaged one is not taken for a program.
pub fn is_capture(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    let mut read = || File::open(path)?.read_exact(&mut start);
    path.extension().is_some_and(|it| it == EXTENSION)
        || path.is_file() && read().is_ok() && start == *MAGIC.as_bytes()
}

/// No file appears unless it is whole. Only its owner can read it, as with a core dump.
pub(crate) fn write(path: &Path, description: &impl Serialize, memory: &Memory) -> io::Result<()> {
    let unfinished = path.with_added_extension("part");
    let write = || {
        let mut file =
            File::options().write(true).create_new(true).mode(0o600).open(&unfinished)?;
        writeln!(file, "{MAGIC}{VERSION}")?;
        let frame = FrameInfo::new().content_checksum(true);
        let mut out = FrameEncoder::with_frame_info(frame, BufWriter::new(file));
        out.write_all(&serde_json::to_vec(description)?)?;
        out.write_all(b"\n")?;
        memory.write_contents(&mut out)?;
        out.finish()?.flush()?;
        fs::rename(&unfinished, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&unfinished)))
}

fn refuse<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::new(ErrorKind::Unsupported, why.into()))
}

/// The decoder takes the end of the file for the end of its frame, so this tells them apart.
struct MustNotEnd<R>(R);

impl<R: Read> Read for MustNotEnd<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        match self.0.read(into)? {
            0 if !into.is_empty() => refuse("it is cut short; copy it again"),
            count => Ok(count),
        }
    }
}

pub(crate) fn read<T: DeserializeOwned>(path: &Path, memory: fn(&T) -> &Memory) -> io::Result<T> {
    let mut file = BufReader::new(MustNotEnd(File::open(path)?));
    let mut first = Vec::new();
    (&mut file).take(64).read_until(b'\n', &mut first)?;
    let version = String::from_utf8_lossy(&first).strip_prefix(MAGIC).map(|it| it.trim().parse());
    match version {
        Some(Ok(1..=VERSION)) => {}
        Some(Ok(newer)) if newer > VERSION => {
            return refuse(format!("it has format version {newer}, and needs a newer wavescope"));
        }
        _ => return refuse("it is not a capture"),
    }
    let mut input = FrameDecoder::new(file);
    let mut decode = || {
        let mut line = Vec::new();
        (&mut input).take(LONGEST_DESCRIPTION).read_until(b'\n', &mut line)?;
        if line.len() as u64 == LONGEST_DESCRIPTION {
            return refuse("its code and sources are over the limit of 1 GiB");
        }
        let description = serde_json::from_slice(&line)?;
        if !memory(&description).is_sound() {
            return Err(io::Error::other("its blocks of memory are impossible"));
        }
        memory(&description).read_contents(&mut input)?;
        // Reaching the frame's end checks its sum.
        match input.read(&mut [0])? {
            0 => Ok(description),
            _ => Err(io::Error::other("more follows its end")),
        }
    };
    decode().map_err(|error| match error.kind() {
        ErrorKind::Unsupported => error,
        kind => io::Error::new(kind, format!("it is damaged: {error}")),
    })
}

impl Capture {
    pub fn write(&self, path: &Path) -> io::Result<()> {
        write(path, self, &self.memory)
    }

    pub fn read(path: &Path) -> io::Result<Capture> {
        read(path, |it: &Capture| &it.memory)
    }
}
