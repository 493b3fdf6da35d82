//! The source line of each instruction, from DWARF or from BTF, and BTF's records made from DWARF.

mod dwarf;
mod records;
mod sources;

pub use records::{Annotated, annotate};
pub use sources::SourceFile;

use crate::{Address, Object};
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// Indexes [`LineTable::files`].
    pub file: usize,
    pub line: u32,
    /// Zero is unknown.
    pub column: u32,
    /// The call that this code was inlined for. It indexes [`LineTable::calls`].
    pub call: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct InlinedCall {
    pub function: String,
    /// Its own call comes earlier in the list.
    pub from: Position,
}

#[derive(Default)]
pub struct LineTable {
    pub files: Vec<SourceFile>,
    pub calls: Vec<InlinedCall>,
    /// Each holds up to the next, or to its function's end.
    rows: BTreeMap<Address, Position>,
}

impl LineTable {
    /// From DWARF, or failing that from BTF. It is empty if the object has neither. Sources that are
    /// not where the compiler saw them are looked for in `directories`.
    pub fn of(object: &Object, directories: &[PathBuf]) -> Result<LineTable> {
        let mut table = dwarf::read(object)?;
        if table.rows.is_empty() {
            table = LineTable::from_btf(object);
        }
        for file in &mut table.files {
            file.find(directories);
        }
        table.quote_btf(object);
        Ok(table)
    }

    fn from_btf(object: &Object) -> LineTable {
        let mut table = LineTable::default();
        let Some(btf) = &object.btf else { return table };
        for record in object.extension.lines.iter().filter(|it| it.line != 0) {
            let (file, line, column) =
                (table.file(btf.string(record.file)), record.line, record.column);
            table.rows.insert(record.address, Position { file, line, column, call: None });
        }
        table
    }

    /// Gives files that are missing the lines that BTF quotes, and blank ones between those.
    fn quote_btf(&mut self, object: &Object) {
        let Some(btf) = &object.btf else { return };
        for file in self.files.iter_mut().filter(|it| it.text.is_none()) {
            let own = object.extension.lines.iter().filter(|it| btf.string(it.file) == file.name);
            let quotes = own.map(|it| (it.line, btf.string(it.text)));
            file.text =
                sources::from_quotes(quotes.filter(|it| it.0 != 0 && !it.1.is_empty()).collect());
        }
    }

    fn file(&mut self, name: &str) -> usize {
        self.files.iter().position(|it| it.name == name).unwrap_or_else(|| {
            self.files.push(SourceFile::named(name));
            self.files.len() - 1
        })
    }

    /// One that has code, and whose text is unknown.
    pub fn missing_file(&self) -> Option<&str> {
        self.rows
            .values()
            .map(|it| &self.files[it.file])
            .find(|it| it.text.is_none())
            .map(|it| &*it.name)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn position(&self, object: &Object, address: Address) -> Option<Position> {
        let function = &object.functions[object.function_at(address)?].code;
        let before = self.rows.range(function.start..=address).next_back();
        before.or_else(|| self.rows.range(function.clone()).next()).map(|(_, &it)| it)
    }

    /// The instruction's position and those of its inlined callers, each with its function.
    pub fn frames<'a>(&'a self, object: &'a Object, address: Address) -> Vec<(&'a str, Position)> {
        let outermost = object.function_at(address).map_or("", |it| &object.functions[it].name);
        let first = self.position(object, address);
        let chain = std::iter::successors(first, |it| Some(self.calls[it.call?].from));
        chain.map(|it| (it.call.map_or(outermost, |call| &self.calls[call].function), it)).collect()
    }
}
