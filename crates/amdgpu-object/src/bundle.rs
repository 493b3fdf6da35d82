//! Offload bundles, which hold a code object for each target, and may be compressed as a whole.

use crate::code_object::target_of;
use crate::{Error, error, range};
use std::borrow::Cow;
use std::ops::Range;
use wavescope_amdgpu_isa::Target;
use wavescope_binary::{ELF_MAGIC, bytes_of, elf_length, field, starts_with, unpack, zstd};

/// Starts an entry of `.hipFatBinSegment`. A version follows, then the address of a bundle.
pub const WRAPPER_MAGIC: u32 = 0x4849_5046;

const PREFERRED: [Target; 4] = [Target::Gfx942, Target::Gfx90a, Target::Gfx1100, Target::Gfx1030];

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const AMDGPU_MACHINE: u64 = 224;
const MAX_ENTRIES: u64 = 1024;
const MAX_ID_BYTES: u64 = 1024;

/// A bundle, or a lone code object.
pub struct Bundle<'a> {
    bytes: Cow<'a, [u8]>,
    /// The host's entry is left out.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The processor and the features that it needs, as in `gfx90a:xnack-`.
    pub target_id: String,
    place: Range<usize>,
}

impl Entry {
    pub fn target(&self) -> &str {
        self.target_id.split(':').next().unwrap_or_default()
    }
}

/// Whether these are the bytes of a bundle or a code object. It reads none past the first mismatch.
pub fn is_image(byte: impl Fn(usize) -> u8) -> bool {
    starts_with(&byte, PLAIN)
        || starts_with(&byte, COMPRESSED)
        || starts_with(&byte, ELF_MAGIC) && field(&byte, 18, 2) == AMDGPU_MACHINE
}

/// An entry as the header lists it.
struct Listed {
    offset: u64,
    size: u64,
    id: Range<usize>,
}

fn listed(byte: &impl Fn(usize) -> u8) -> Option<Vec<Listed>> {
    let count = Some(field(byte, PLAIN.len(), 8)).filter(|&count| count <= MAX_ENTRIES)?;
    let mut at = PLAIN.len() + 8;
    let entry = |_| {
        let [offset, size, length] = [0, 8, 16].map(|offset| field(byte, at + offset, 8));
        let id = at + 24..at + 24 + (length <= MAX_ID_BYTES).then_some(length as usize)?;
        at = id.end;
        Some(Listed { offset, size, id })
    };
    (0..count).map(entry).collect()
}

struct Compressed {
    method: u64,
    /// The first version does not say.
    total: Option<u64>,
    unpacked: u64,
    header_bytes: usize,
}

impl Compressed {
    fn read(byte: &impl Fn(usize) -> u8) -> Result<Compressed, Error> {
        let (total, unpacked, header_bytes) = match field(byte, 4, 2) {
            1 => (None, field(byte, 8, 4), 20),
            2 => (Some(field(byte, 8, 4)), field(byte, 12, 4), 24),
            3 => (Some(field(byte, 8, 8)), field(byte, 16, 8), 32),
            other => {
                return Err(error(format_args!("its compression has the unknown version {other}")));
            }
        };
        Ok(Compressed { method: field(byte, 6, 2), total, unpacked, header_bytes })
    }

    fn unpack(&self, bytes: &[u8]) -> Result<Vec<u8>, Error> {
        let (end, size) =
            (self.total.map_or(bytes.len(), |it| it as usize), self.unpacked as usize);
        let unpacked = unpack(size, || {
            let packed = bytes.get(self.header_bytes..end).ok_or("it is cut short")?;
            match self.method {
                0 => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, size)
                    .map_err(|why| why.to_string()),
                1 => zstd(packed, size),
                other => Err(format!("the method {other} is unknown")),
            }
        });
        unpacked.map_err(|why| error(format_args!("it does not unpack: {why}")))
    }
}

/// How long an image says that it is, for calls that are given only its start. None for the first
/// version of compressed bundles, which does not say.
pub fn image_length(byte: impl Fn(usize) -> u8) -> Option<usize> {
    let length = if starts_with(&byte, COMPRESSED) {
        Compressed::read(&byte).map_or(Some(8), |header| header.total)?
    } else if starts_with(&byte, PLAIN) {
        let end = |it: &Listed| it.offset.saturating_add(it.size).max(it.id.end as u64);
        listed(&byte).iter().flatten().map(end).fold(PLAIN.len() as u64 + 8, u64::max)
    } else {
        elf_length(&byte)
    };
    Some(length as usize)
}

impl<'a> Bundle<'a> {
    pub fn parse(image: impl Into<Cow<'a, [u8]>>) -> Result<Bundle<'a>, Error> {
        let mut bytes = image.into();
        if bytes.starts_with(COMPRESSED) {
            let header = Compressed::read(&bytes_of(&bytes))?;
            bytes = header.unpack(&bytes)?.into();
        }
        if bytes.starts_with(ELF_MAGIC) {
            let entries = vec![Entry { target_id: target_of(&bytes)?, place: 0..bytes.len() }];
            return Ok(Bundle { bytes, entries });
        }
        if !bytes.starts_with(PLAIN) {
            return Err(error("it is neither an offload bundle nor a code object"));
        }
        let broken = || error("the bundle is shorter than its header says");
        let too_many = || {
            error(format_args!("its entries or their names are over the limit of {MAX_ENTRIES}"))
        };
        let mut entries = Vec::new();
        for Listed { offset, size, id } in listed(&bytes_of(&bytes)).ok_or_else(too_many)? {
            let id = String::from_utf8_lossy(bytes.get(id).ok_or_else(broken)?);
            range(&bytes, offset, size).ok_or_else(broken)?;
            if let Some((_, target)) = id.split_once("-amd-amdhsa-") {
                let target_id = target.trim_start_matches('-').to_owned();
                entries.push(Entry { target_id, place: offset as usize..(offset + size) as usize });
            }
        }
        Ok(Bundle { bytes, entries })
    }

    /// The entry for `wanted` if there is one, or else the best of those that can run.
    pub fn choose(&self, wanted: Option<Target>) -> Option<(Target, &Entry)> {
        wanted.into_iter().chain(PREFERRED).find_map(|target| {
            let is_it = |entry: &&Entry| Target::from_name(entry.target()) == Some(target);
            Some((target, self.entries.iter().find(is_it)?))
        })
    }

    /// The code object of one of its own entries.
    pub fn code_object(&self, entry: &Entry) -> &[u8] {
        &self.bytes[entry.place.clone()]
    }
}
