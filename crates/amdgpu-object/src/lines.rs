//! Source positions, as the IR keeps them. Damaged debug information gives none.

use crate::CodeObject;
use crate::code_object::Reader;
use rustc_hash::FxHashMap;
use wavescope_ir::{Location, LocationId};

/// Collects the positions that it is asked for, each once.
pub struct Lines<'a> {
    context: Option<addr2line::Context<Reader<'a>>>,
    /// These become the module's own.
    pub files: Vec<String>,
    pub locations: Vec<Location>,
    file_ids: FxHashMap<String, u32>,
    ids: FxHashMap<Key<'a>, LocationId>,
}

/// A [`Location`] that owns nothing.
type Key<'a> = ([u32; 3], Option<(&'a [u8], LocationId)>);

impl CodeObject {
    pub fn lines(&self) -> Lines<'_> {
        Lines {
            context: addr2line::Context::from_dwarf(self.dwarf()).ok(),
            files: Vec::new(),
            locations: Vec::new(),
            file_ids: FxHashMap::default(),
            ids: FxHashMap::default(),
        }
    }
}

impl Lines<'_> {
    /// Code that the compiler gave no line has that of the call which it was inlined at, if any.
    pub fn location(&mut self, address: u64) -> Option<LocationId> {
        let mut found = self.context.as_ref()?.find_frames(address).skip_all_loads().ok()?;
        let frames: Vec<_> = std::iter::from_fn(|| found.next().ok()?).collect();
        let mut caller = None;
        for frame in frames.into_iter().rev() {
            let Some(addr2line::Location { file: Some(path), line: Some(line @ 1..), column }) =
                frame.location
            else {
                continue;
            };
            let file = self.file_ids.get(path).copied().unwrap_or_else(|| {
                self.files.push(path.to_owned());
                *self.file_ids.entry(path.to_owned()).or_insert(self.files.len() as u32 - 1)
            });
            let name = frame.function.map_or(&[][..], |function| function.name.slice());
            let (column, inlined) = (column.unwrap_or(0), caller.map(|caller| (name, caller)));
            caller = Some(*self.ids.entry(([file, line, column], inlined)).or_insert_with(|| {
                let inlined = inlined.map(|(name, at)| (String::from_utf8_lossy(name).into(), at));
                self.locations.push(Location { file, line, column, inlined });
                LocationId(self.locations.len() as u32 - 1)
            }));
        }
        caller
    }
}
