//! Puts source lines back into the copy of PTX in a cubin, which has lost its `.loc` directives.
//!
//! One line table maps machine code to lines of the PTX, and another maps it to the source. Both
//! have a sequence for each function, in the same order. An extended opcode of NVIDIA's links each
//! row of an inlined function to the row of its call.

use gimli::{AttributeValue, DebugLine, DebugLineOffset, LineInstruction, LineRow, LittleEndian};
use std::collections::BTreeMap;
use std::fmt::Write;

/// Its operands are the call's row in the sequence, counted from one, and the offset of the
/// inlined function's name in `.debug_str`. Row zero ends the inlined code.
const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
/// Bounds the text that one row can expand to.
const MAX_INLINE_DEPTH: usize = 64;

#[derive(Clone, Copy)]
struct InlinedCall {
    row_index: usize,
    name_offset: u64,
}

struct Row {
    address: u64,
    file: u64,
    line: u64,
    call: Option<InlinedCall>,
}

#[derive(Default)]
struct Table {
    sequences: Vec<Vec<Row>>,
    /// The directory and name of each file. They are numbered from one.
    files: Vec<[String; 2]>,
}

fn parse_table(section: &[u8]) -> gimli::Result<Table> {
    use gimli::Reader;
    let mut program =
        DebugLine::new(section, LittleEndian).program(DebugLineOffset(0), 8, None, None)?;
    let decode_string = |value| match value {
        Some(AttributeValue::<gimli::EndianSlice<'_, LittleEndian>>::String(text)) => {
            text.to_string_lossy().into_owned()
        }
        _ => String::new(),
    };
    let header = program.header().clone();
    let files = header
        .file_names()
        .iter()
        .map(|file| [file.directory(&header), Some(file.path_name())].map(decode_string));
    let mut table = Table { files: files.collect(), sequences: Vec::new() };
    let (mut instructions, mut state) = (header.instructions(), LineRow::new(&header));
    let (mut sequence, mut call) = (Vec::new(), None);
    while let Some(instruction) = instructions.next_instruction(&header)? {
        if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
            let (row_number, name_offset) = (operands.read_uleb128()?, operands.read_uleb128()?);
            let row_index = (row_number as usize).checked_sub(1);
            call = row_index
                .filter(|&row_index| row_index < sequence.len())
                .map(|row_index| InlinedCall { row_index, name_offset });
        } else if state.execute(instruction, &mut program)? {
            if state.end_sequence() {
                table.sequences.push(std::mem::take(&mut sequence));
                call = None;
            } else {
                let (address, file) = (state.address(), state.file_index());
                sequence.push(Row { address, file, line: state.line().map_or(0, u64::from), call });
            }
            state.reset(&header);
        }
    }
    Ok(table)
}

/// Returns the `.loc` directives for the row at `row_index` of `sequence`, outermost call first.
fn format_locations(sequence: &[Row], row_index: usize) -> String {
    let rows = std::iter::successors(Some(&sequence[row_index]), |row| {
        Some(&sequence[row.call?.row_index])
    });
    let rows: Vec<_> = rows.take(MAX_INLINE_DEPTH).collect();
    let format_location = |row: &&Row| {
        let inlining = row.call.map(|InlinedCall { row_index, name_offset }| {
            let Row { file, line, .. } = sequence[row_index];
            format!(", function_name .debug_str+{name_offset}, inlined_at {file} {line} 0")
        });
        format!(".loc {} {} 0{} ", row.file, row.line, inlining.unwrap_or_default())
    };
    rows.iter().rev().map(format_location).collect()
}

/// Returns `ptx` with `.loc` and `.file` directives, and with `function_names` as its `.debug_str`.
/// Every line keeps its number. None if the tables `to_ptx` and `to_source` do not correspond.
pub fn restore(
    ptx: &str,
    to_ptx: &[u8],
    to_source: &[u8],
    function_names: &[u8],
) -> Option<String> {
    let (to_ptx, to_source) = (parse_table(to_ptx).ok()?, parse_table(to_source).ok()?);
    if to_ptx.sequences.len() != to_source.sequences.len() {
        return None;
    }
    let mut source_rows = BTreeMap::new();
    for (code, sequence) in to_ptx.sequences.iter().zip(&to_source.sequences) {
        for row in code {
            let end = sequence.partition_point(|source| source.address <= row.address);
            if let Some(row_index) = end.checked_sub(1) {
                source_rows.entry(row.line).or_insert((sequence, row_index));
            }
        }
    }
    let mut text = String::with_capacity(2 * ptx.len());
    let (mut depth, mut between_statements) = (0, true);
    for (line, number) in ptx.lines().zip(1..) {
        if let Some(&(sequence, row_index)) =
            source_rows.get(&number).filter(|_| depth > 0 && between_statements)
        {
            text += &format_locations(sequence, row_index);
        }
        writeln!(text, "{line}").ok()?;
        let code = line.split("//").next().unwrap_or(line).trim_end();
        depth += code.matches('{').count() as isize - code.matches('}').count() as isize;
        if !code.is_empty() {
            between_statements =
                code.ends_with([';', ':']) || matches!(code.trim_start(), "{" | "}");
        }
    }
    for (parts, number) in to_source.files.iter().zip(1..) {
        let [directory, name] = parts
            .each_ref()
            .map(|part| part.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\012"));
        writeln!(text, ".file {number} \"{directory}\" \"{name}\"").ok()?;
    }
    if !function_names.is_empty() {
        let bytes: Vec<_> = function_names.iter().map(u8::to_string).collect();
        writeln!(text, ".section .debug_str {{ .b8 {} }}", bytes.join(",")).ok()?;
    }
    Some(text)
}
