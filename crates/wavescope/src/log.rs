//! Where the command's text goes: to standard error, or to a file in its place.

use crate::sanitizer;
use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static LOG: OnceLock<Log> = OnceLock::new();
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

struct Log {
    /// None stands for standard error.
    file: Option<File>,
    /// If set, lines have compute-sanitizer's form, and start with this.
    prefix: Option<String>,
}

pub fn configure(file: Option<File>, prefix: Option<String>) {
    LOG.get_or_init(|| Log { file, prefix });
}

/// Whether the log file lacks some of the text.
pub fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

/// Whether findings get colours.
pub fn is_styled() -> bool {
    io::stderr().is_terminal()
        && LOG.get().is_none_or(|log| log.file.is_none() && log.prefix.is_none())
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// What a full log cannot take goes to standard error. If that is closed, the report file and the
/// status still count.
pub fn show(text: &str) {
    let Log { file, prefix } = LOG.get().unwrap_or(&Log { file: None, prefix: None });
    let prefixed = prefix.as_ref().map(|prefix| sanitizer::for_ctest(text, prefix));
    let bytes = prefixed.as_deref().unwrap_or(text).as_bytes();
    match file.as_ref().map(|mut file| file.write_all(bytes)) {
        Some(Ok(())) => {}
        Some(Err(error)) => {
            HAS_FAILED.store(true, Relaxed);
            _ = write!(io::stderr(), "wavescope: cannot write the log: {error}\n{text}");
        }
        None => _ = io::stderr().write_all(bytes),
    }
}
