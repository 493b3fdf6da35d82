//! The BPF Type Format: types and strings, kept as they are stored so that they can be written back.

mod extension;
mod matching;
mod relocate;
mod repair;

pub use extension::{Extension, LineRecord};
pub use relocate::Unresolved;

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use std::path::Path;

const MAGIC: [u8; 3] = [0x9f, 0xeb, 1];
const HEADER_BYTES: usize = 24;
/// The kernel's limits.
const LARGEST_STRINGS: usize = 1 << 24;
const DEEPEST_TYPE: usize = 32;
/// A kernel's own image may be given for its types.
const LARGEST_FILE: u64 = 2 << 30;

pub type TypeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Void,
    Int,
    Pointer,
    Array,
    Struct,
    Union,
    Enum,
    Forward,
    Typedef,
    Volatile,
    Const,
    Restrict,
    Function,
    Prototype,
    Variable,
    Section,
    Float,
    DeclarationTag,
    TypeTag,
    Enum64,
    LocationParameter,
    LocationPrototype,
    LocationSection,
    /// A newer kind, whose size the file's layout section gives.
    Unknown,
}

/// Each kind by its number, with the words that follow its header: once, and for each item.
const KINDS: [(Kind, usize, usize); 23] = [
    (Kind::Void, 0, 0),
    (Kind::Int, 1, 0),
    (Kind::Pointer, 0, 0),
    (Kind::Array, 3, 0),
    (Kind::Struct, 0, 3),
    (Kind::Union, 0, 3),
    (Kind::Enum, 0, 2),
    (Kind::Forward, 0, 0),
    (Kind::Typedef, 0, 0),
    (Kind::Volatile, 0, 0),
    (Kind::Const, 0, 0),
    (Kind::Restrict, 0, 0),
    (Kind::Function, 0, 0),
    (Kind::Prototype, 0, 2),
    (Kind::Variable, 1, 0),
    (Kind::Section, 0, 3),
    (Kind::Float, 0, 0),
    (Kind::DeclarationTag, 1, 0),
    (Kind::TypeTag, 0, 0),
    (Kind::Enum64, 0, 3),
    (Kind::LocationParameter, 1, 1),
    (Kind::LocationPrototype, 0, 1),
    (Kind::LocationSection, 0, 3),
];

/// Returns the entry of [`KINDS`] for the kind `number`, or else one made from the `layout` section.
fn find_kind(number: u32, layout: &[u8]) -> Option<(Kind, usize, usize)> {
    let from_layout = || {
        let [once, each, ..] = layout.as_chunks::<4>().0.get(number as usize)?.map(usize::from);
        (once % 4 == 0 && each % 4 == 0).then_some((Kind::Unknown, once / 4, each / 4))
    };
    KINDS.get(number as usize).copied().or_else(from_layout).filter(|_| number > 0)
}

#[derive(Clone, Debug)]
pub struct Type {
    pub name: u32,
    pub kind: Kind,
    /// As it is stored, which `kind` does not tell if it is [`Kind::Unknown`].
    kind_number: u32,
    flag: bool,
    /// How many items it has. For a function, its linkage.
    count: u32,
    /// Its size, or the type that it refers to.
    word: u32,
    rest: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub name: u32,
    pub ty: TypeId,
    pub bit_offset: u32,
    /// Zero unless it is a bit field.
    pub bits: u32,
}

/// Every reference to a type or a string is in range.
#[derive(Clone, Debug)]
pub struct Btf {
    header_bytes: usize,
    /// `void` comes first.
    types: Vec<Type>,
    /// The size of each kind. Older files have no such section.
    layout: Vec<u8>,
    strings: Vec<u8>,
    /// Filled when the first string is added.
    offsets: FxHashMap<Vec<u8>, u32>,
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The words of a header after its magic number, its size first, and all that follows it.
fn split_header(bytes: &[u8]) -> Result<(Vec<u32>, &[u8])> {
    ensure!(bytes.starts_with(&MAGIC), "it lacks the magic number of BTF, version 1");
    let size = bytes.get(4..8).map_or(0, |it| words(it)[0]) as usize;
    ensure!((HEADER_BYTES..=bytes.len()).contains(&size), "its header is cut short");
    Ok((words(&bytes[4..size]), &bytes[size..]))
}

fn part<'a>(body: &'a [u8], offset: u32, length: u32, what: &str) -> Result<&'a [u8]> {
    let part = body.get(offset as usize..offset as usize + length as usize);
    part.with_context(|| format!("its {what} run past its end"))
}

impl Type {
    fn new(kind: Kind, name: u32, word: u32) -> Type {
        Type { name, kind, kind_number: kind as u32, flag: false, count: 0, word, rest: Vec::new() }
    }

    fn is_alias(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Typedef | Volatile | Const | Restrict | TypeTag)
    }

    pub fn is_composite(&self) -> bool {
        matches!(self.kind, Kind::Struct | Kind::Union)
    }

    fn is_enum(&self) -> bool {
        matches!(self.kind, Kind::Enum | Kind::Enum64)
    }

    fn is_signed(&self) -> bool {
        self.kind == Kind::Int && self.rest[0] >> 24 & 1 == 1 || self.is_enum() && self.flag
    }

    /// What a pointer, an array, a variable or the like is of, or a function's result.
    pub fn inner(&self) -> Option<TypeId> {
        use Kind::*;
        match self.kind {
            Array => Some(self.rest[0]),
            Pointer | Function | Prototype | Variable | DeclarationTag => Some(self.word),
            _ => self.is_alias().then_some(self.word),
        }
    }

    /// Of an array.
    pub fn length(&self) -> Option<u32> {
        (self.kind == Kind::Array).then(|| self.rest[2])
    }

    fn items(&self) -> impl Iterator<Item = &[u32]> {
        let words = KINDS.get(self.kind as usize).map_or(0, |&(_, _, item_words)| item_words);
        self.rest.chunks_exact(words.max(1)).take(if words == 0 { 0 } else { usize::MAX })
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        self.items().filter(|_| self.is_composite()).map(|it| {
            let (bits, bit_offset) =
                if self.flag { (it[2] >> 24, it[2] & 0xff_ffff) } else { (0, it[2]) };
            Member { name: it[0], ty: it[1], bit_offset, bits }
        })
    }

    /// With their names.
    fn enumerators(&self) -> impl Iterator<Item = (u32, u64)> {
        self.items().filter(|_| self.is_enum()).map(|it| match *it {
            [name, low, high] => (name, u64::from(high) << 32 | u64::from(low)),
            _ => (it[0], it[1] as i32 as u64),
        })
    }

    fn parameters(&self) -> impl Iterator<Item = TypeId> {
        self.items().filter(|_| self.kind == Kind::Prototype).map(|it| it[1])
    }

    /// Of a section.
    pub fn variables(&self) -> impl Iterator<Item = TypeId> {
        self.items().filter(|_| self.kind == Kind::Section).map(|it| it[0])
    }
}

impl Default for Btf {
    fn default() -> Btf {
        let types = vec![Type::new(Kind::Void, 0, 0)];
        Btf {
            header_bytes: HEADER_BYTES,
            types,
            layout: Vec::new(),
            strings: vec![0],
            offsets: Default::default(),
        }
    }
}

impl Btf {
    /// From a raw file such as `/sys/kernel/btf/vmlinux`, or from any ELF file's section.
    pub fn read(path: &Path) -> Result<Btf> {
        use object::{Object, ObjectSection};
        let bytes = crate::read_file(path, LARGEST_FILE)?;
        let parse = || {
            let Ok(file) = object::File::parse(&*bytes) else { return Btf::parse(&bytes) };
            Btf::parse(file.section_by_name(".BTF").context("it has no .BTF section")?.data()?)
        };
        parse().map_err(|why| {
            let path = path.display();
            anyhow::anyhow!("cannot use {path}: {why}; give a file such as /sys/kernel/btf/vmlinux")
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Btf> {
        let (header, body) = split_header(bytes)?;
        let strings = part(body, header[3], header[4], "strings")?.to_vec();
        let is_terminated = strings.first() == Some(&0) && strings.last() == Some(&0);
        ensure!(is_terminated, "its strings do not start and end with a zero");
        let layout = match header[..] {
            [_, _, _, _, _, offset, length, ..] if length > 0 => {
                part(body, offset, length, "layouts")?.to_vec()
            }
            _ => Vec::new(),
        };
        let mut btf = Btf { header_bytes: header[0] as usize, layout, strings, ..Btf::default() };
        let words = words(part(body, header[1], header[2], "types")?);
        let mut left = &words[..];
        while !left.is_empty() {
            let cut_short = || format!("type {} is cut short", btf.types.len());
            let (&[name, info, word], after) = left.split_first_chunk().with_context(cut_short)?;
            let (number, count, flag) = (info >> 24 & 0x7f, info & 0xff_ffff, info >> 31 == 1);
            let Some((kind, once, each)) = find_kind(number, &btf.layout) else {
                bail!("type {} has the unknown kind {number}", btf.types.len())
            };
            let rest;
            (rest, left) =
                after.split_at_checked(once + each * count as usize).with_context(cut_short)?;
            btf.types.push(Type {
                name,
                kind,
                kind_number: number,
                flag,
                count,
                word,
                rest: rest.to_vec(),
            });
        }
        btf.types.iter().zip(0..).try_for_each(|(ty, id)| btf.check(id, ty))?;
        Ok(btf)
    }

    fn check(&self, id: TypeId, ty: &Type) -> Result<()> {
        let members = ty.members().map(|it| it.ty);
        let mut types =
            ty.inner().into_iter().chain(members).chain(ty.parameters()).chain(ty.variables());
        ensure!(types.all(|it| self.has(it)), "type {id} refers to one that does not exist");
        let has_named_items = ty.is_composite() || ty.is_enum() || ty.kind == Kind::Prototype;
        let items = ty.items().filter(|_| has_named_items).map(|item| item[0]);
        let mut names = items.chain([ty.name]);
        ensure!(names.all(|it| self.has_string(it)), "type {id} has a name outside the strings");
        Ok(())
    }

    fn has(&self, id: TypeId) -> bool {
        (id as usize) < self.types.len()
    }

    fn has_string(&self, offset: u32) -> bool {
        (offset as usize) < self.strings.len()
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        ensure!(
            self.strings.len() <= LARGEST_STRINGS,
            "its lines are over the kernel's limit of 16 MiB"
        );
        let types = self.types[1..].iter().flat_map(|it| {
            let info = u32::from(it.flag) << 31 | it.kind_number << 24 | it.count;
            [it.name, info, it.word].into_iter().chain(it.rest.iter().copied())
        });
        let types: Vec<u8> = types.flat_map(u32::to_le_bytes).collect();
        let strings_offset = types.len() + self.layout.len();
        let mut sizes = vec![self.header_bytes, 0, types.len(), strings_offset, self.strings.len()];
        if !self.layout.is_empty() {
            sizes.extend([types.len(), self.layout.len()]);
        }
        let mut bytes = [&MAGIC[..], &[0]].concat();
        bytes.extend(sizes.into_iter().flat_map(|it| (it as u32).to_le_bytes()));
        // The section's relocations count from its start.
        bytes.resize(self.header_bytes, 0);
        Ok([&bytes[..], &types, &self.layout, &self.strings].concat())
    }

    pub fn get(&self, id: TypeId) -> &Type {
        &self.types[id as usize]
    }

    pub fn all(&self) -> impl Iterator<Item = (TypeId, &Type)> {
        (0..).zip(&self.types)
    }

    /// Empty if it is no UTF-8.
    pub fn string(&self, offset: u32) -> &str {
        let bytes = self.strings[offset as usize..].split(|&it| it == 0).next();
        str::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }

    pub fn name(&self, id: TypeId) -> &str {
        self.string(self.get(id).name)
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<TypeId> {
        self.all().find(|(_, it)| it.kind == kind && self.string(it.name) == name).map(|it| it.0)
    }

    /// The name of what a function's first parameter points to.
    pub fn first_pointee(&self, function: &str) -> Option<&str> {
        let prototype = self.get(self.get(self.find(Kind::Function, function)?).inner()?);
        Some(self.string(self.plain(self.plain(prototype.parameters().next()?).inner()?).name))
    }

    /// The type behind qualifiers and other names. One that has no end is `void`.
    pub fn plain(&self, id: TypeId) -> &Type {
        let chain = std::iter::successors(Some(self.get(id)), |it| Some(self.get(it.inner()?)));
        chain.take(DEEPEST_TYPE).find(|it| !it.is_alias()).unwrap_or(self.get(0))
    }

    pub fn size(&self, mut id: TypeId) -> Option<u32> {
        let mut count = 1u32;
        for _ in 0..DEEPEST_TYPE {
            let ty = self.plain(id);
            match ty.kind {
                Kind::Array | Kind::Variable => {
                    (id, count) = (ty.inner()?, count.checked_mul(ty.length().unwrap_or(1))?)
                }
                Kind::Pointer => return count.checked_mul(8),
                Kind::Void | Kind::Forward | Kind::Function | Kind::Prototype => break,
                Kind::LocationPrototype | Kind::LocationSection | Kind::Unknown => break,
                _ => return count.checked_mul(ty.word),
            }
        }
        None
    }

    /// The offset of a string, which is added if it is new. It ends at its first zero.
    pub(crate) fn intern(&mut self, text: &str) -> u32 {
        if self.offsets.is_empty() {
            let mut offset = 0;
            for string in self.strings.split_inclusive(|&it| it == 0) {
                self.offsets.entry(string.to_vec()).or_insert(offset);
                offset += string.len() as u32;
            }
        }
        let bytes = text.bytes().take_while(|&it| it != 0).chain([0]).collect();
        *self.offsets.entry(bytes).or_insert_with_key(|bytes| {
            self.strings.extend(bytes);
            (self.strings.len() - bytes.len()) as u32
        })
    }

    fn add(&mut self, ty: Type) -> TypeId {
        self.types.push(ty);
        self.types.len() as TypeId - 1
    }

    /// The function's record. One that has none is declared as `static int name()`.
    pub(crate) fn function(&mut self, symbol: &str) -> TypeId {
        const EXTERNAL: u32 = 2;
        const SIGNED_32: u32 = 1 << 24 | 32;
        // The kernel wants an identifier, and GCC's clones have names such as `parse.isra.0`.
        let mut name = symbol.replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "_");
        if !name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') {
            name.insert(0, '_');
        }
        let is_defined = |&id: &TypeId| self.get(id).count != EXTERNAL;
        if let Some(known) = self.find(Kind::Function, &name).filter(is_defined) {
            return known;
        }
        let (int, name) = (self.intern("int"), self.intern(&name));
        let int = self.add(Type { rest: vec![SIGNED_32], ..Type::new(Kind::Int, int, 4) });
        let prototype = self.add(Type::new(Kind::Prototype, 0, int));
        self.add(Type::new(Kind::Function, name, prototype))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file with a type of `kind`, which has `item_count` items and `rest`, and then an `int`.
    fn encode_file(kind: u32, item_count: u32, rest: &[u32], layout: &[u8]) -> Vec<u8> {
        let types = [&[0, kind << 24 | item_count, 0], rest, &[1, 1 << 24, 4, 32]].concat();
        let (types_size, layout_size) = (4 * types.len() as u32, layout.len() as u32);
        let layout_offset = if layout.is_empty() { 0 } else { types_size };
        let header =
            [0x1_eb9f, 32, 0, types_size, types_size + layout_size, 5, layout_offset, layout_size];
        let words = header.iter().chain(&types).flat_map(|word| word.to_le_bytes());
        words.chain(layout.iter().chain(b"\0int\0").copied()).collect()
    }

    #[test]
    fn reads_and_writes_location_kinds_and_kinds_of_the_layout_section() {
        let layout = [&[0; 4 * 23][..], &[4, 8, 0, 0]].concat();
        for file in [
            encode_file(20, 2, &[8, 99, 99], &[]),
            encode_file(21, 2, &[0, 0], &[]),
            encode_file(22, 1, &[0, 0, 99], &[]),
            encode_file(23, 2, &[99; 5], &layout),
        ] {
            let btf = Btf::parse(&file).unwrap();
            assert_eq!((btf.find(Kind::Int, "int"), btf.to_bytes().unwrap()), (Some(2), file));
        }
        let error = Btf::parse(&encode_file(24, 0, &[], &layout)).unwrap_err();
        assert_eq!(error.to_string(), "type 1 has the unknown kind 24");
    }
}
