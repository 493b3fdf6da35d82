//! The `printf` of `-mprintf-kind=buffered`, which appends records to a buffer that is read afterwards.

use crate::messages::Words;
use wavescope_engine::{Buffer, PrintArguments, format_text};

/// As on a GPU, what does not fit is dropped.
pub const PRINT_BUFFER_BYTES: u64 = 16 << 20;

const HEADER_BYTES: u64 = 8;
/// The record has the hash of its format, and not the format itself.
const IS_HASHED: u32 = 2;

/// How many bytes are used, and how many there are.
pub fn print_buffer_header() -> [u8; 8] {
    ((PRINT_BUFFER_BYTES - HEADER_BYTES) << 32).to_le_bytes()
}

/// The code object lists each format as `0:0:HASH,FORMAT`.
fn format_with(hash: u64, formats: &[String]) -> Option<Vec<u8>> {
    let mut all = formats.iter().filter_map(|it| it.strip_prefix("0:0:")?.split_once(','));
    all.find(|(own, _)| u64::from_str_radix(own, 16) == Ok(hash)).map(|(_, format)| format.into())
}

pub fn printed(buffer: &Buffer, formats: &[String]) -> Vec<u8> {
    let mut used = [0; 4];
    buffer.read(0, &mut used);
    let mut records =
        vec![0; u64::from(u32::from_le_bytes(used)).min(buffer.size() - HEADER_BYTES) as usize];
    buffer.read(HEADER_BYTES, &mut records);
    let (mut rest, mut text) = (&records[..], Vec::new());
    while let Some(control) = rest.first_chunk().map(|&word| u32::from_le_bytes(word))
        && let Some(body) = rest.get(4..control as usize >> 2)
    {
        let mut words = Words(body);
        let format = if control & IS_HASHED == 0 {
            words.text(None)
        } else {
            format_with(words.number(8), formats)
        };
        text.extend(format_text(&format.unwrap_or_default(), &mut words).0);
        rest = &rest[4 + body.len()..];
    }
    text
}
