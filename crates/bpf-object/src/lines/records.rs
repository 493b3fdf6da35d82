//! Gives an object the function and line records that the kernel's verifier quotes.

use super::{LineTable, Position, dwarf};
use crate::btf::{Btf, Extension, LineRecord};
use crate::{Address, Object};
use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use std::path::PathBuf;

/// `R_BPF_64_NODYLD32`
const OFFSET_RELOCATION: u32 = 4;

pub struct Annotated {
    pub object: Object,
    /// How many of its types the kernel would have refused.
    pub repairs: usize,
}

/// Sources that are not where the compiler saw them are looked for in `directories`.
pub fn annotate(object: &Object, directories: &[PathBuf]) -> Result<Annotated> {
    let mut table = dwarf::read(object)?;
    ensure!(
        !table.is_empty(),
        "it has no DWARF line table{}; compile with `-g` (clang) or `-gbtf -gdwarf` (GCC), and do not strip it",
        if object.extension.lines.is_empty() { "" } else { " to renew its line info from" }
    );
    table.files.iter_mut().for_each(|file| file.find(directories));

    let mut btf = object.btf.clone().unwrap_or_default();
    let repairs = btf.repair(object);
    let known: FxHashMap<_, _> = object.extension.functions.iter().copied().collect();
    let functions = object.functions.iter().map(|function| {
        let own = known.get(&function.code.start).filter(|&&it| btf.name(it) == function.name);
        (function.code.start, own.copied().unwrap_or_else(|| btf.function(&function.name)))
    });
    let functions = functions.collect();
    let lines = line_records(object, &table, &mut btf)?;
    let extension = Extension { functions, lines, ..object.extension.clone() };

    let (bytes, offsets) = extension.to_bytes(&mut btf, &object.sections);
    let mut sections = vec![(".BTF", btf.to_bytes()?), (".BTF.ext", bytes)];
    if object.section_named(".rel.BTF.ext").is_some() {
        sections.push((".rel.BTF.ext", relocations(object, &offsets)));
    }
    Ok(Annotated { object: Object::parse(object.with_sections(sections)?)?, repairs })
}

/// The kernel wants a record at each function's start, and none inside an instruction.
fn line_records(object: &Object, table: &LineTable, btf: &mut Btf) -> Result<Vec<LineRecord>> {
    let (mut records, mut texts) = (Vec::new(), FxHashMap::default());
    for function in &object.functions {
        let mut last = None;
        for address in object.instructions(&function.code).map(|it| it.address) {
            let position = table.position(object, address).map(|it| Position { call: None, ..it });
            if last.replace(position) == Some(position) {
                continue;
            }
            let Some(Position { file, line, column, .. }) = position else {
                records.push(LineRecord { address, file: 0, text: 0, line: 0, column: 0 });
                continue;
            };
            let name = &table.files[file].name;
            let lines = texts.entry(file).or_insert_with(|| table.files[file].lines());
            let lines = lines.as_ref().with_context(|| {
                format!("its source file {name:?} is missing; name the directory that holds it with --source-dir")
            })?;
            let text = lines.get(line as usize - 1).with_context(|| {
                format!(
                    "its source file {name:?} has no line {line}; compile again if that has changed"
                )
            })?;
            ensure!(
                line <= LineRecord::LAST_LINE,
                "line {line} is past the last that BTF can name"
            );
            let column = if column <= LineRecord::LAST_COLUMN { column } else { 0 };
            let (file, text) = (btf.intern(name), btf.intern(text));
            records.push(LineRecord { address, file, text, line, column });
        }
    }
    Ok(records)
}

/// For linkers that do not know BTF, each offset is relative to its section's symbol.
fn relocations(object: &Object, offsets: &[(u64, usize)]) -> Vec<u8> {
    let old = object
        .section_named(".BTF.ext")
        .and_then(|it| object.sections[it].relocations.values().next());
    let kind = old.map_or(OFFSET_RELOCATION, |it| it.kind);
    let symbols = object.symbols.iter().zip(0u64..).filter(|it| it.0.is_section);
    let symbols: FxHashMap<_, _> =
        symbols.filter_map(|(it, index)| Some((it.address?, index))).collect();
    let entries = offsets.iter().filter_map(|&(offset, section)| {
        Some([offset, symbols.get(&Address::new(section, 0))? << 32 | u64::from(kind)])
    });
    entries.flatten().flat_map(u64::to_le_bytes).collect()
}
