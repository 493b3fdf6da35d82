//! Measures an image of which the caller has only the address.

use crate::FAT_MAGIC;
use wavescope_binary::{ELF_MAGIC, elf_length, field, starts_with};

/// The length of the image whose bytes `byte` gives by offset. Text ends before its NUL.
///
/// It reads nothing past the end of a sound image. The result for a damaged one is whatever its
/// header claims.
pub fn image_length(byte: impl Fn(usize) -> u8) -> usize {
    if starts_with(&byte, FAT_MAGIC) {
        field(&byte, 6, 2).saturating_add(field(&byte, 8, 8)) as usize
    } else if starts_with(&byte, ELF_MAGIC) {
        elf_length(&byte) as usize
    } else {
        (0..).take_while(|&at| byte(at) != 0).count()
    }
}
