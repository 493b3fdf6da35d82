//! The line table: a copy of the compiler's, or one made from the module, since PTX has only directives.

use crate::ENCODING;
use crate::addresses::CodeMap;
use crate::places::Bytes;
use anyhow::Result;
use gimli::write::{Address, AttributeValue, FileId, LineProgram, LineString, Unit};
use rustc_hash::FxHashMap;
use wavescope_ir::{FunctionId, Module};

/// A unit that is named `name` and has a line table, and each of the files in that table.
pub fn new_unit(files: &[String], name: &str) -> (Unit, Vec<FileId>) {
    let text = |text: &str| {
        let text = text.replace('\0', "");
        LineString::String(if text.is_empty() { "?".into() } else { text.into() })
    };
    let mut program =
        LineProgram::new(ENCODING, Default::default(), text("."), None, text(name), None);
    let directory = program.default_directory();
    let files = files.iter().map(|it| program.add_file(text(it), directory, None)).collect();
    let mut unit = Unit::new(ENCODING, program);
    let root = unit.get_mut(unit.root());
    root.set(gimli::DW_AT_name, AttributeValue::String(name.replace('\0', "").into()));
    // For any other producer, GDB looks for x86 code that sets up a frame.
    root.set(gimli::DW_AT_producer, AttributeValue::String("clang or nvcc, by wavescope".into()));
    // GDB cannot compile conditions in OpenCL C for the target.
    root.set(gimli::DW_AT_language, AttributeValue::Language(gimli::DW_LANG_C_plus_plus));
    (unit, files)
}

/// A row for each change of line, and one for the end of the prologue.
pub fn add_function(
    program: &mut LineProgram,
    files: &[FileId],
    (module, code): (&Module, &CodeMap),
    function: FunctionId,
) {
    let (range, body) = (code.function(function), &module.function(function).body);
    let places = body.iter().zip(0..).filter_map(|(it, index)| Some((it.location?, index)));
    let mut places = places.map(|(id, index)| (&module.locations[id.index()], index)).peekable();
    let Some(&(first, _)) = places.peek() else { return };
    // Only a build for debugging gives a function's header code of its own, at no column.
    let body_start = places.clone().find(|(it, _)| *it != first).filter(|_| first.column == 0);
    let body_start = body_start.map_or(0, |(_, index)| index);
    program.begin_sequence(Some(Address::Constant(range.start)));
    let (mut last, mut reached) = (None, 0);
    for (location, index) in places {
        // Machine code's parts may be out of order.
        if code.address(function, index) < reached {
            continue;
        }
        reached = code.address(function, index);
        let caller = location.inlined.as_ref().map(|(_, caller)| *caller);
        let line = Some((location.file, location.line, caller));
        if std::mem::replace(&mut last, line) != line || index == body_start {
            let row = program.row();
            row.address_offset = code.address(function, index) - range.start;
            (row.file, row.line) = (files[location.file as usize], location.line.into());
            row.prologue_end = index == body_start;
            program.generate_row();
            // Two rows at the first address say that there is no prologue.
            if body_start == 0 && index == 0 {
                program.generate_row();
            }
        }
    }
    program.end_sequence(range.end - range.start);
}

/// Code that has no line continues the one before.
pub fn copy(
    program: &mut LineProgram,
    files: &FxHashMap<u64, FileId>,
    code: &CodeMap,
    source: gimli::IncompleteLineProgram<Bytes<'_>>,
) -> Result<()> {
    let (source, sequences) = source.sequences()?;
    // A linker leaves the rows of what it has dropped at zero.
    for sequence in
        sequences.iter().filter(|it| it.start > 0 || code.instruction(code.all().start).is_some())
    {
        let Some(start) = code.translate(sequence.start) else { continue };
        let length = sequence.end.saturating_sub(sequence.start).min(code.bodies().end - start);
        let (mut rows, mut reached) = (source.resume_from(sequence), 0);
        program.begin_sequence(Some(Address::Constant(start)));
        while let Some((_, row)) = rows.next_row()? {
            let offset = row.address().wrapping_sub(sequence.start);
            if let (Some(line), Some(&file)) = (row.line(), files.get(&row.file_index()))
                && (reached..length).contains(&offset)
            {
                let own = program.row();
                (own.address_offset, own.file, own.line) = (offset, file, line.get() as u32 as u64);
                (own.is_statement, own.prologue_end) = (row.is_stmt(), row.prologue_end());
                program.generate_row();
                reached = offset;
            }
        }
        program.end_sequence(length);
    }
    Ok(())
}
