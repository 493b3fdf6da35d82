//! The fat binary format: a 16-byte header, then entries that each have a header and a payload.
//!
//! `nvcc --concat` compresses several payloads as one. The header of that entry is followed by a
//! count, a size and the members' headers, each of which has the offset of its payload.

use crate::{Error, damaged};
use std::borrow::Cow;
use std::ops::Range;
use wavescope_binary::{bytes_of, unpack, zstd};

const ENTRY_HEADER_BYTES: usize = 64;
const CONCATENATED_KIND: u64 = 0x100;
/// The offset of the first member's header in the header of a concatenated entry.
const FIRST_MEMBER_OFFSET: usize = ENTRY_HEADER_BYTES + 8;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
/// No LZ4 block grows by more than this factor.
const LZ4_MAX_RATIO: usize = 255;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    Cubin,
    LinkTime,
    Other,
}

/// The suffix of a target's name, from the most specific to the most portable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum FeatureSet {
    /// As in `sm_90a`, for one compute capability.
    Architecture,
    /// As in `sm_100f`, for one major version.
    Family,
    Baseline,
}

#[derive(Clone)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub architecture: u32,
    pub feature_set: FeatureSet,
    compression: u64,
    packed_size: usize,
    unpacked_size: usize,
    payload: &'a [u8],
    /// For a member of a concatenated entry, its bytes in the unpacked payload.
    member_range: Option<Range<usize>>,
}

/// A little-endian field of a header whose length was checked.
fn field(header: &[u8], offset: usize, bytes: usize) -> u64 {
    wavescope_binary::field(&bytes_of(header), offset, bytes)
}

/// Splits the first record off `bytes`: its payload, and what follows it.
fn split(bytes: &[u8], header_size: u64, payload_size: u64) -> Option<(&[u8], &[u8])> {
    bytes.get(header_size as usize..)?.split_at_checked(payload_size as usize)
}

/// Returns the members of `outer`, whose whole header is `header`. None if a header is truncated.
fn parse_members<'a>(outer: &Entry<'a>, header: &[u8]) -> Option<Vec<Entry<'a>>> {
    let mut rest = header.get(FIRST_MEMBER_OFFSET..)?;
    let mut members = Vec::new();
    for _ in 0..field(header, ENTRY_HEADER_BYTES, 4) {
        let member_header = rest.get(..ENTRY_HEADER_BYTES)?;
        let Entry { kind, architecture, feature_set, .. } = Entry::new(member_header, &[]);
        let start = field(member_header, 4, 4) as usize;
        let member_range = Some(start..start.checked_add(field(member_header, 8, 8) as usize)?);
        members.push(Entry { kind, architecture, feature_set, member_range, ..outer.clone() });
        rest = rest.get(get_member_header_size(rest)..)?;
    }
    Some(members)
}

/// A member's header does not store its size. It ends with its name, or with the options that a
/// descriptor after the fixed part points to. Both have a terminator that their size omits.
fn get_member_header_size(header: &[u8]) -> usize {
    let get_end = |offset| field(header, offset, 4) + field(header, offset + 4, 4) + 1;
    let options_end = match field(header, 20, 4) {
        0 => 0,
        descriptor => get_end(descriptor as usize),
    };
    let name_end = if field(header, 36, 4) == 0 { 0 } else { get_end(32) };
    (options_end.max(name_end) as usize).next_multiple_of(8).max(ENTRY_HEADER_BYTES)
}

pub fn entries(image: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    let cut_short = || damaged("the fat binary is shorter than its header says");
    let header = image.get(..16).ok_or_else(cut_short)?;
    let version = field(header, 4, 2);
    if version != 1 {
        return Err(damaged(format_args!("the fat binary has the unknown version {version}")));
    }
    let (mut rest, _) =
        split(image, field(header, 6, 2), field(header, 8, 8)).ok_or_else(cut_short)?;
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let number = entries.len() + 1;
        let broken =
            || damaged(format_args!("entry {number} of the fat binary has impossible sizes"));
        let header = rest.get(..ENTRY_HEADER_BYTES).ok_or_else(broken)?;
        let header_size = field(header, 4, 4);
        if header_size < ENTRY_HEADER_BYTES as u64 {
            return Err(broken());
        }
        let (payload, next) = split(rest, header_size, field(header, 8, 8)).ok_or_else(broken)?;
        let entry = Entry::new(header, payload);
        if field(header, 0, 2) == CONCATENATED_KIND {
            let members = parse_members(&entry, &rest[..header_size as usize]);
            entries.extend(members.ok_or_else(broken)?);
        } else {
            entries.push(entry);
        }
        rest = next;
    }
    Ok(entries)
}

impl<'a> Entry<'a> {
    fn new(header: &[u8], payload: &'a [u8]) -> Entry<'a> {
        let flags = field(header, 40, 8);
        Entry {
            kind: match field(header, 0, 2) {
                1 => Kind::Ptx,
                2 => Kind::Cubin,
                8 => Kind::LinkTime,
                _ => Kind::Other,
            },
            architecture: field(header, 28, 4) as u32,
            feature_set: match flags {
                _ if flags & ARCHITECTURE_SPECIFIC != 0 => FeatureSet::Architecture,
                _ if flags & FAMILY_SPECIFIC != 0 => FeatureSet::Family,
                _ => FeatureSet::Baseline,
            },
            compression: flags & (LZ4 | ZSTD),
            packed_size: field(header, 16, 4) as usize,
            unpacked_size: field(header, 56, 8) as usize,
            payload,
            member_range: None,
        }
    }

    /// Whether the driver can load the entry on a device of this compute `capability`.
    pub fn is_compatible(&self, capability: u32) -> bool {
        let is_same_major = self.architecture / 10 == capability / 10;
        self.architecture <= capability
            && match (self.feature_set, self.kind) {
                (FeatureSet::Architecture, _) => self.architecture == capability,
                (FeatureSet::Family, _) | (_, Kind::Cubin) => is_same_major,
                (FeatureSet::Baseline, _) => true,
            }
    }

    /// Orders entries by how well they suit a device, best first.
    pub fn distance(&self, capability: u32) -> impl Ord + use<> {
        (!self.is_compatible(capability), self.architecture.abs_diff(capability), self.feature_set)
    }

    pub fn unpack(&self) -> Result<Cow<'a, [u8]>, Error> {
        let corrupt = |why: String| {
            damaged(format_args!("its code for sm_{} does not unpack: {why}", self.architecture))
        };
        let size = self.unpacked_size;
        let decompress = || {
            let packed = self.payload.get(..self.packed_size).ok_or("it is cut short")?;
            if self.compression & ZSTD != 0 { zstd(packed, size) } else { lz4(packed, size) }
        };
        let bytes = match self.compression {
            0 => Cow::Borrowed(self.payload),
            _ => Cow::Owned(unpack(size, decompress).map_err(corrupt)?),
        };
        let Some(range) = self.member_range.clone() else { return Ok(bytes) };
        let member = bytes.get(range).map(|member| Cow::Owned(member.to_vec()));
        member.ok_or_else(|| corrupt("it lies outside its concatenated entry".into()))
    }
}

fn lz4(packed: &[u8], size: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; size.min(packed.len() * LZ4_MAX_RATIO)];
    let length =
        lz4_flex::block::decompress_into(packed, &mut bytes).map_err(|it| it.to_string())?;
    bytes.truncate(length);
    Ok(bytes)
}
