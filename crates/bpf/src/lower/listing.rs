//! The code as text, and its source lines. Code that has none gets those of this text.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wavescope_bpf_object::lines::{LineTable, Position};
use wavescope_bpf_object::{Address, Object};
use wavescope_ir::{Location, LocationId, Module};

pub(super) struct Listing<'a> {
    object: &'a Object,
    lines: &'a LineTable,
    name: String,
    text: String,
    count: u32,
    locations: Vec<Location>,
    known: FxHashMap<Position, LocationId>,
}

impl<'a> Listing<'a> {
    pub fn new(object: &'a Object, lines: &'a LineTable, name: &str) -> Listing<'a> {
        let (text, count, locations, known) = Default::default();
        Listing {
            object,
            lines,
            name: format!("{name}.disassembly"),
            text,
            count,
            locations,
            known,
        }
    }

    pub fn line(&mut self, text: &str) {
        self.text.extend([text, "\n"]);
        self.count += 1;
    }

    /// Of the instruction on the last line.
    pub fn location(&mut self, address: Address) -> LocationId {
        let own =
            Position { file: self.lines.files.len(), line: self.count, column: 1, call: None };
        let frames = self.lines.frames(self.object, address);
        let outermost_first =
            frames.iter().rev().copied().chain(frames.is_empty().then_some(("", own)));
        let intern = |caller: Option<LocationId>, (function, position): (&str, Position)| {
            Some(*self.known.entry(position).or_insert_with(|| {
                let Position { file, line, column, .. } = position;
                let inlined = caller.map(|caller| (function.into(), caller));
                self.locations.push(Location { file: file as u32, line, column, inlined });
                LocationId(self.locations.len() as u32 - 1)
            }))
        };
        outermost_first.fold(None, intern).expect("there is a frame")
    }

    /// Returns the texts of the module's files.
    pub fn finish(self, module: &mut Module) -> BTreeMap<String, String> {
        let files = self.lines.files.iter().map(|it| (&it.path, it.text.as_ref()));
        let files = files.chain([(&self.name, Some(&self.text))]);
        module.files = files.clone().map(|it| it.0.clone()).collect();
        module.locations = self.locations;
        files.filter_map(|(name, text)| Some((name.clone(), text?.clone()))).collect()
    }
}
