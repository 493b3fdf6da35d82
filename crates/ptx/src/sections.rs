//! The bytes of a `.section`, which PTX spells out as data directives.

use crate::Result;
use crate::scanner::Scanner;
use rustc_hash::FxHashMap;
use std::ffi::CStr;

/// Longer strings are ignored, since every location of an inlined function holds a copy.
pub const MAX_STRING_BYTES: usize = 1 << 16;

/// What a reference to a function's stack frame assembles to, plus the frame's number. A label
/// in code gives its [`CodeLabels`] entry, and all other symbols are zero.
pub const FRAME_ADDRESSES: u64 = 1 << 62;
pub const FRAME_PREFIX: &str = "__local_depot";

/// Each label's function in the high half, and its instruction in the low one.
pub type CodeLabels<'a> = FxHashMap<&'a str, u64>;

/// Gives a symbol's value.
pub type Resolve<'a> = &'a dyn Fn(&str) -> Option<u64>;

/// The value of a frame or of a label in code.
pub fn frame_or_label(code: &CodeLabels<'_>, symbol: &str) -> Option<u64> {
    match symbol.strip_prefix(FRAME_PREFIX) {
        Some(number) => Some(FRAME_ADDRESSES + u64::from(number.parse::<u32>().ok()?)),
        None => code.get(symbol).copied(),
    }
}

#[derive(Default)]
pub struct Section<'a> {
    pub bytes: Vec<u8>,
    labels: FxHashMap<&'a str, usize>,
}

impl<'a> Section<'a> {
    /// A section may be written in several pieces.
    pub fn assemble(pieces: &[&'a str], resolve: Resolve<'_>) -> Result<Self> {
        let mut section = Section::default();
        pieces.iter().try_for_each(|piece| section.append(Scanner::new(piece, 0), resolve))?;
        Ok(section)
    }

    fn append(&mut self, mut scanner: Scanner<'a>, resolve: Resolve<'_>) -> Result<()> {
        while !scanner.is_at_end() {
            let width = match scanner.directive() {
                Some("b8") => 1,
                Some("b16") => 2,
                Some("b32") => 4,
                Some("b64") => 8,
                _ => {
                    self.labels.insert(scanner.name()?, self.bytes.len());
                    scanner.expect(b':')?;
                    continue;
                }
            };
            loop {
                self.bytes.extend(&datum(&mut scanner, resolve).to_le_bytes()[..width]);
                if !scanner.eat(b',') {
                    break;
                }
            }
        }
        Ok(())
    }

    pub fn string_at(&self, label: &str, offset: i64) -> Option<&str> {
        let start = if label == ".debug_str" { 0 } else { *self.labels.get(label)? };
        let rest = self.bytes.get(start.checked_add_signed(offset as isize)?..)?;
        CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_STRING_BYTES)]).ok()?.to_str().ok()
    }
}

/// A sum of numbers and symbols.
fn datum(scanner: &mut Scanner<'_>, resolve: Resolve<'_>) -> u64 {
    let mut sum = 0u64;
    loop {
        let negative = scanner.eat(b'-');
        let word = scanner.word();
        let number = word.strip_prefix("0x").map_or(word.parse(), |it| u64::from_str_radix(it, 16));
        let value = number.ok().or_else(|| resolve(word)).unwrap_or(0);
        sum = if negative { sum.wrapping_sub(value) } else { sum.wrapping_add(value) };
        if !scanner.eat(b'+') && scanner.peek() != b'-' {
            return sum;
        }
    }
}
