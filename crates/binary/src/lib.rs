//! What the readers of device binaries share: headers, and limits on what a file may unfold to.
//!
//! Headers are read a byte at a time, since some callers have only an image's address.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};
use std::io::Read;

pub const ELF_MAGIC: &[u8] = b"\x7fELF";

const MOST_OVERLAP: usize = 16;
const LARGEST_UNPACKED: usize = 2 << 30;
/// The most that zstd's levels choose when they are not told the size.
const USUAL_WINDOW: usize = 128 << 20;

/// Reads zeros past the end.
pub fn bytes_of(slice: &[u8]) -> impl Fn(usize) -> u8 {
    |index| slice.get(index).copied().unwrap_or(0)
}

/// A little-endian number.
pub fn field(byte: &impl Fn(usize) -> u8, offset: usize, bytes: usize) -> u64 {
    (0..bytes).rev().fold(0, |value, index| value << 8 | u64::from(byte(offset + index)))
}

/// It reads nothing past the first mismatch.
pub fn starts_with(byte: &impl Fn(usize) -> u8, magic: &[u8]) -> bool {
    magic.iter().enumerate().all(|(index, &wanted)| byte(index) == wanted)
}

/// A 64-bit ELF file ends with its tables of sections and segments, in either order.
pub fn elf_length(byte: &impl Fn(usize) -> u8) -> u64 {
    let end = |start, sizes| {
        field(byte, start, 8).saturating_add(field(byte, sizes, 2) * field(byte, sizes + 2, 2))
    };
    end(0x20, 0x36).max(end(0x28, 0x3a)).max(64)
}

/// Sections may overlap, and symbols may share one long name, so copies of all the parts of a small
/// file could fill memory.
pub fn check_overlap(file: &ElfFile64<'_, LittleEndian>) -> Result<(), String> {
    let symbols = file.symbols().chain(file.dynamic_symbols()).map(|it| it.name_bytes());
    let sections = file.sections().flat_map(|it| [it.name_bytes(), it.data()]);
    let room = MOST_OVERLAP * file.data().len();
    let left =
        sections.chain(symbols).flatten().try_fold(room, |room, it| room.checked_sub(it.len()));
    left.map(drop).ok_or_else(|| {
        format!("its sections and names are over the limit of {MOST_OVERLAP} times its size")
    })
}

/// Unpacks with `method`, which must stop soon after the size that a header has stated.
pub fn unpack(
    size: usize,
    method: impl FnOnce() -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    if size > LARGEST_UNPACKED {
        return Err(format!("{size} bytes is over the limit of {} GiB", LARGEST_UNPACKED >> 30));
    }
    Some(method()?).filter(|it| it.len() == size).ok_or_else(|| "its stated size is wrong".into())
}

/// A method for [`unpack`].
pub fn zstd(packed: &[u8], size: usize) -> Result<Vec<u8>, String> {
    // The decoder fills its window before it gives a byte, so only a large size gets a large one.
    let (mut decoder, mut bytes) = (FrameDecoder::new(), Vec::new());
    decoder.set_max_window_size(size.next_power_of_two().max(USUAL_WINDOW) as u64);
    let stream =
        StreamingDecoder::new_with_decoder(packed, decoder).map_err(|it| it.to_string())?;
    stream.take(size as u64 + 1).read_to_end(&mut bytes).map_err(|it| it.to_string())?;
    Ok(bytes)
}
