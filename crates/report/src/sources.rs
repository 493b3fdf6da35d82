//! The text of source files, read once.

use crate::finding::Location;
use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::rc::Rc;
use wavescope_findings::{Dialect, normalize_line_ends};

/// Larger files are shown without their lines.
const LARGEST_FILE: u64 = 64 << 20;

const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone)]
struct Source {
    /// Without a byte-order mark, and with LF line ends.
    text: Rc<str>,
    had_mark: bool,
}

impl Source {
    fn new(text: &str) -> Source {
        let rest = text.strip_prefix(BYTE_ORDER_MARK);
        Source { text: normalize_line_ends(rest.unwrap_or(text)).into(), had_mark: rest.is_some() }
    }
}

#[derive(Default)]
pub struct Sources {
    files: HashMap<String, Option<Source>>,
}

impl Sources {
    pub fn add(&mut self, file: String, text: &str) {
        self.files.insert(file, Some(Source::new(text)));
    }

    fn source(&mut self, file: &str) -> Option<Source> {
        let read = || {
            fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= LARGEST_FILE)?;
            Some(Source::new(&String::from_utf8_lossy(&fs::read(file).ok()?)))
        };
        self.files.entry(file.to_owned()).or_insert_with(read).clone()
    }

    pub fn text(&mut self, file: &str) -> Option<Rc<str>> {
        Some(self.source(file)?.text)
    }

    /// Compilers count a column in bytes, and editors in characters. clang counts a byte-order mark
    /// too, but OpenCL's sources reach it without one.
    pub fn column_in_characters(&mut self, place: &Location, dialect: Dialect) -> Option<u32> {
        let mut bytes = (place.column as usize).checked_sub(1)?;
        let Source { text, had_mark } = self.source(&place.file)?;
        if had_mark && place.line == 1 && matches!(dialect, Dialect::Hip | Dialect::Bpf) {
            bytes = bytes.saturating_sub(BYTE_ORDER_MARK.len());
        }
        let before = text[line_span(&text, place.line)?].get(..bytes)?;
        Some(before.chars().count() as u32 + 1)
    }
}

/// Where a line, counted from one, lies in the text, without its ending.
pub fn line_span(text: &str, line: u32) -> Option<Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let start = lines.by_ref().take(line.checked_sub(1)? as usize).map(str::len).sum();
    Some(start..start + lines.next()?.trim_end_matches('\n').len())
}
