//! Source files, where the compiler saw them or where they have moved to.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use wavescope_findings::normalize_line_ends;

const LARGEST_FILE: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// As the compiler gave it.
    pub name: String,
    /// Where it was found, or else its name.
    pub path: String,
    pub text: Option<String>,
}

impl SourceFile {
    pub(super) fn named(name: &str) -> SourceFile {
        SourceFile { name: name.into(), path: name.into(), text: None }
    }

    /// In each directory, it tries ever shorter ends of the name.
    pub(super) fn find(&mut self, directories: &[PathBuf]) {
        let name = Path::new(&self.name);
        let parts: Vec<_> = name.components().filter(|it| *it != Component::RootDir).collect();
        let ends = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
        let moved = ends.flat_map(|end| directories.iter().map(move |it| it.join(&end)));
        let mut files = [name.to_owned()].into_iter().chain(moved).filter(|it| it.is_file());
        if self.text.is_none()
            && let Some(path) = files.next()
            && let Ok(bytes) = crate::read_file(&path, LARGEST_FILE)
        {
            self.text = Some(normalize_line_ends(&String::from_utf8_lossy(&bytes)));
            self.path = std::path::absolute(&path).unwrap_or(path).display().to_string();
        }
    }

    /// Without their endings.
    pub fn lines(&self) -> Option<Vec<&str>> {
        Some(self.text.as_ref()?.trim_start_matches('\u{feff}').lines().collect())
    }
}

/// A text that has these lines, by their numbers. None if there are none.
pub(super) fn from_quotes(quotes: BTreeMap<u32, &str>) -> Option<String> {
    let lines =
        (1..=*quotes.last_key_value()?.0).map(|line| quotes.get(&line).copied().unwrap_or(""));
    Some(lines.flat_map(|it| [it.lines().next().unwrap_or(""), "\n"]).collect())
}
