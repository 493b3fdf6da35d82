//! Reads DWARF's line tables, and its entries for inlined calls.

use super::{InlinedCall, LineTable, Position};
use crate::{Address, Bytes, Object};
use anyhow::{Result, anyhow};
use gimli::{AttributeValue as Value, ColumnType, DebugLineOffset, Section};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::PathBuf;

type Unit<'a> = gimli::UnitRef<'a, Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;
type Header<'a> = gimli::LineProgramHeader<Bytes<'a>>;

/// How often an entry may defer to another for its name or line.
const LONGEST_CHAIN: usize = 8;

struct Reader<'a> {
    dwarf: &'a gimli::Dwarf<Bytes<'a>>,
    object: &'a Object,
    table: LineTable,
    /// The current line program's files, by their numbers.
    files: FxHashMap<u64, usize>,
    /// Rows that stand for a function's opening, and for no statement.
    openings: FxHashSet<Address>,
}

pub(super) fn read(object: &Object) -> Result<LineTable> {
    let sections = object.debug_sections(&|it| it.0)?;
    let (dwarf, (table, files, openings)) = (&sections.dwarf(), Default::default());
    let read = || {
        let headers = dwarf.units().map(|header| dwarf.unit(header?));
        let units: Vec<_> = headers.collect::<gimli::Result<_>>()?;
        let mut reader = Reader { dwarf, object, table, files, openings };
        reader.read_all(&units).map(|()| reader.table)
    };
    read().map_err(|why| anyhow!("its DWARF is damaged ({why}); build it again"))
}

/// The attribute of an entry, or of the declaration that it stands for.
fn inherited<'a>(unit: Unit<'a>, entry: &Entry<'a>, name: gimli::DwAt) -> Option<Value<Bytes<'a>>> {
    let origin = |entry: &Entry<'a>| {
        let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
        let Value::UnitRef(offset) = links.into_iter().find_map(|it| entry.attr_value(it))? else {
            return None;
        };
        unit.entry(offset).ok()
    };
    let chain = std::iter::successors(Some(entry.clone()), origin);
    chain.take(LONGEST_CHAIN).find_map(|it| it.attr_value(name))
}

fn number(value: Option<Value<Bytes<'_>>>) -> u32 {
    let number = match value {
        Some(Value::FileIndex(number)) => Some(number),
        other => other.and_then(|it| it.udata_value()),
    };
    number.map_or(0, |it| it.try_into().unwrap_or(u32::MAX))
}

/// Before version 15, GCC gives each row the column of the one before.
fn has_lagging_columns(unit: Unit<'_>) -> Option<bool> {
    let root = unit.entry(unit.header.root_offset()).ok()?;
    let producer =
        unit.attr_string(root.attr_value(gimli::DW_AT_producer)?).ok()?.to_string_lossy();
    let version = producer.strip_prefix("GNU C")?.split(' ').nth(1)?;
    Some(version.split('.').next()?.parse::<u32>().ok()? < 15)
}

impl<'a> Reader<'a> {
    /// Assemblers write line programs that no unit refers to.
    fn read_all(&mut self, units: &'a [gimli::Unit<Bytes<'a>>]) -> gimli::Result<()> {
        let programs =
            units.iter().filter_map(|it| Some((it.line_program.as_ref()?.header().offset(), it)));
        let by_offset: FxHashMap<_, _> = programs.map(|(offset, unit)| (offset.0, unit)).collect();
        let mut offset = 0;
        while offset < self.dwarf.debug_line.reader().len() {
            let unit = by_offset.get(&offset).map(|it| it.unit_ref(self.dwarf));
            let (directory, name) = unit.map_or((None, None), |it| (it.comp_dir, it.name));
            let program =
                self.dwarf.debug_line.program(DebugLineOffset(offset), 8, directory, name)?;
            let header = program.header().clone();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            self.files.clear();
            self.read_rows(program, unit.and_then(has_lagging_columns) == Some(true))?;
            unit.map_or(Ok(()), |unit| self.read_entries(unit, &header))?;
        }
        Ok(())
    }

    fn file(&mut self, header: &Header<'a>, number: u64) -> gimli::Result<Option<usize>> {
        let (None, Some(entry)) = (self.files.get(&number), header.file(number)) else {
            return Ok(self.files.get(&number).copied());
        };
        let text =
            |value| self.dwarf.attr_line_string(value).map(|it| it.to_string_lossy().into_owned());
        let base = header.directory(0).filter(|_| entry.directory_index() != 0);
        let parts = [base, entry.directory(header), Some(entry.path_name())].into_iter().flatten();
        let path: PathBuf = parts.map(text).collect::<gimli::Result<_>>()?;
        let index = self.table.file(&path.to_string_lossy());
        let embedded = entry.source().map(text).transpose()?.filter(|it| !it.is_empty());
        self.table.files[index].text = embedded.or(self.table.files[index].text.take());
        self.files.insert(number, index);
        Ok(Some(index))
    }

    fn read_rows(
        &mut self,
        program: gimli::IncompleteLineProgram<Bytes<'a>>,
        has_lagging_columns: bool,
    ) -> gimli::Result<()> {
        let mut rows = program.rows();
        while let Some((header, row)) = rows.next_row()? {
            let address = Address(row.address());
            // Line zero marks code that the compiler merged, which continues the line before.
            if let Some(line) = row.line().filter(|_| !row.end_sequence())
                && self.object.function_at(address).is_some()
                && let Some(file) = self.file(header, row.file_index())?
            {
                let column = match row.column() {
                    ColumnType::Column(column) if !has_lagging_columns => column.get(),
                    _ => 0,
                };
                let [line, column] =
                    [line.get(), column].map(|it| it.try_into().unwrap_or(u32::MAX));
                // Of several rows at one address, the last is the instruction's own.
                let earlier =
                    self.table.rows.insert(address, Position { file, line, column, call: None });
                match earlier.is_none()
                    && column == 0
                    && !row.prologue_end()
                    && !has_lagging_columns
                {
                    true => self.openings.insert(address),
                    false => self.openings.remove(&address),
                };
            }
        }
        Ok(())
    }

    fn read_entries(&mut self, unit: Unit<'a>, header: &Header<'a>) -> gimli::Result<()> {
        let (mut entries, mut open_calls) = (unit.entries(), Vec::<(isize, usize)>::new());
        while let Some(entry) = entries.next_dfs()? {
            while open_calls.pop_if(|(depth, _)| *depth >= entry.depth()).is_some() {}
            if entry.tag() == gimli::DW_TAG_subprogram {
                self.open_at_name(unit, entry, header)?;
            }
            let attribute = |name| number(entry.attr_value(name));
            if entry.tag() != gimli::DW_TAG_inlined_subroutine {
                continue;
            }
            let Some(file) = self.file(header, attribute(gimli::DW_AT_call_file).into())? else {
                continue;
            };
            let (line, column) =
                (attribute(gimli::DW_AT_call_line), attribute(gimli::DW_AT_call_column));
            let from = Position { file, line, column, call: open_calls.last().map(|it| it.1) };
            let name =
                inherited(unit, entry, gimli::DW_AT_name).and_then(|it| unit.attr_string(it).ok());
            let function = name.map_or("?".into(), |it| it.to_string_lossy().into_owned());
            let call = self.table.calls.len();
            self.table.calls.push(InlinedCall { function, from });
            open_calls.push((entry.depth(), call));
            let mut ranges = unit.die_ranges(entry)?;
            while let Some(range) = ranges.next()? {
                let range = Address(range.begin)..Address(range.end.max(range.begin));
                self.table.rows.range_mut(range).for_each(|(_, it)| it.call = Some(call));
            }
        }
        Ok(())
    }

    /// Code before a function's first statement has the line of its brace in DWARF, and that of
    /// its name in clang's BTF.
    fn open_at_name(
        &mut self,
        unit: Unit<'a>,
        function: &Entry<'a>,
        header: &Header<'a>,
    ) -> gimli::Result<()> {
        let Some(start) = unit.die_ranges(function)?.next()?.map(|it| Address(it.begin)) else {
            return Ok(());
        };
        let [file, line] = [gimli::DW_AT_decl_file, gimli::DW_AT_decl_line]
            .map(|it| number(inherited(unit, function, it)));
        let file = self.file(header, file.into())?;
        if let Some(row) = self.table.rows.get_mut(&start)
            && self.openings.contains(&start)
            && Some(row.file) == file
            && line != 0
        {
            row.line = line;
        }
        Ok(())
    }
}
