//! The `.BTF.ext` section: what BTF says about single instructions.

use super::{Btf, MAGIC, TypeId, part, split_header, words};
use crate::{Address, Section};
use anyhow::{Context, Result, ensure};

const HEADER_BYTES: u32 = 32;
const COLUMN_BITS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineRecord {
    pub address: Address,
    /// Both are offsets of strings.
    pub file: u32,
    pub text: u32,
    pub line: u32,
    pub column: u32,
}

/// An instruction that depends on the layout of one of the kernel's types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CoreRecord {
    pub address: Address,
    pub ty: TypeId,
    /// The offset of a string of indices, such as `0:2:1`.
    pub access: u32,
    pub kind: u32,
}

/// Each list has a section's records together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extension {
    pub functions: Vec<(Address, TypeId)>,
    pub lines: Vec<LineRecord>,
    pub relocations: Vec<CoreRecord>,
}

/// Each record's instruction, and the `N` words that follow that.
fn read_table<const N: usize>(
    table: &[u8],
    btf: &Btf,
    sections: &[Section],
) -> Result<Vec<(Address, [u32; N])>> {
    let (words, mut records) = (words(table), Vec::new());
    let Some((&bytes, mut left)) = words.split_first() else { return Ok(records) };
    let size = bytes as usize / 4;
    while let Some((&[name, count], after)) = left.split_first_chunk() {
        ensure!(size > N && bytes.is_multiple_of(4), "its records have {bytes} bytes");
        let own;
        (own, left) =
            after.split_at_checked(size * count as usize).context("a table is cut short")?;
        ensure!(btf.has_string(name), "a section's name is outside the strings");
        // Stripping a section leaves its records behind, and loaders pass over them.
        let Some(section) = sections.iter().position(|it| it.name == btf.string(name)) else {
            continue;
        };
        records.extend(own.chunks(size).map(|it| {
            (Address::new(section, it[0].into()), std::array::from_fn(|index| it[1 + index]))
        }));
    }
    Ok(records)
}

/// Words of the section, and which of them are offsets in which section of code.
#[derive(Default)]
struct Writer {
    words: Vec<u32>,
    offsets: Vec<(u64, usize)>,
}

impl Writer {
    /// Returns the table's offset and length.
    fn table<const N: usize>(
        &mut self,
        records: Vec<(Address, [u32; N])>,
        (btf, sections): (&mut Btf, &[Section]),
    ) -> [u32; 2] {
        let start = self.words.len();
        self.words.extend((!records.is_empty()).then_some(4 * (N as u32 + 1)));
        for group in records.chunk_by(|a, b| a.0.section() == b.0.section()) {
            let section = group[0].0.section();
            self.words.extend([btf.intern(&sections[section].name), group.len() as u32]);
            for &(address, rest) in group {
                self.offsets.push((u64::from(HEADER_BYTES) + 4 * self.words.len() as u64, section));
                self.words.push(address.offset() as u32);
                self.words.extend(rest);
            }
        }
        [start, self.words.len() - start].map(|it| 4 * it as u32)
    }
}

impl LineRecord {
    pub(crate) const LAST_LINE: u32 = u32::MAX >> COLUMN_BITS;
    pub(crate) const LAST_COLUMN: u32 = (1 << COLUMN_BITS) - 1;
}

impl Extension {
    pub(crate) fn parse(bytes: &[u8], btf: &Btf, sections: &[Section]) -> Result<Extension> {
        let (header, body) = split_header(bytes)?;
        let table = |index: usize| match header.get(1 + 2 * index..3 + 2 * index) {
            Some(&[offset, length]) if length > 0 => part(body, offset, length, "tables"),
            _ => Ok(&[][..]),
        };
        let mut extension = Extension::default();
        for (address, [ty]) in read_table(table(0)?, btf, sections)? {
            ensure!(btf.has(ty), "a function has no type");
            extension.functions.push((address, ty));
        }
        for (address, [file, text, place]) in read_table(table(1)?, btf, sections)? {
            ensure!(btf.has_string(file.max(text)), "a line is outside the strings");
            let (line, column) = (place >> COLUMN_BITS, place & LineRecord::LAST_COLUMN);
            extension.lines.push(LineRecord { address, file, text, line, column });
        }
        for (address, [ty, access, kind]) in read_table(table(2)?, btf, sections)? {
            ensure!(btf.has(ty) && btf.has_string(access), "a CO-RE record has no type or field");
            extension.relocations.push(CoreRecord { address, ty, access, kind });
        }
        Ok(extension)
    }

    /// The section, and each place in it that holds an offset in a section of code.
    pub(crate) fn to_bytes(
        &self,
        btf: &mut Btf,
        sections: &[Section],
    ) -> (Vec<u8>, Vec<(u64, usize)>) {
        let functions = self.functions.iter().map(|&(address, ty)| (address, [ty]));
        let lines = self.lines.iter();
        let lines =
            lines.map(|it| (it.address, [it.file, it.text, it.line << COLUMN_BITS | it.column]));
        let relocations =
            self.relocations.iter().map(|it| (it.address, [it.ty, it.access, it.kind]));
        let mut out = Writer::default();
        let tables = [
            out.table(functions.collect(), (btf, sections)),
            out.table(lines.collect(), (btf, sections)),
            out.table(relocations.collect(), (btf, sections)),
        ];
        let words = [&[HEADER_BYTES], tables.as_flattened(), &out.words].concat();
        let bytes =
            MAGIC.into_iter().chain([0]).chain(words.into_iter().flat_map(u32::to_le_bytes));
        (bytes.collect(), out.offsets)
    }
}
