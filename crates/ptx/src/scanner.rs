//! A cursor over PTX text that reads words and punctuation, and counts lines.

use crate::{Error, Result};
use std::fmt::Display;
use wavescope_ir::Span;

/// What [`Scanner::peek`] gives at the end of the text.
pub const END: u8 = 0;

const WORD_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.');
        byte += 1;
    }
    table
};

pub fn starts_name(byte: u8) -> bool {
    WORD_BYTES[usize::from(byte)] && !byte.is_ascii_digit() && byte != b'.'
}

/// It only ever stops next to an ASCII character, so slicing the text there cannot fail.
#[derive(Clone, Default)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    line: u32,
    /// Added to the offsets in spans.
    base: u32,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, base: u32) -> Self {
        let at = text.len() - text.trim_start_matches('\u{feff}').len();
        Scanner { text, at, line: 1, base }
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(END)
    }

    /// Skips blanks and comments, and gives the next byte without taking it.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte(self.at) {
                b' ' | b'\t' | b'\r' | b'\x0b' | b'\x0c' => {}
                b'\n' => self.line += 1,
                b'/' | b'#' if self.skip_comment() => continue,
                byte => return byte,
            }
            self.at += 1;
        }
    }

    /// The byte after the one that [`Scanner::peek`] gave.
    pub fn peek_second(&self) -> u8 {
        self.byte(self.at + 1)
    }

    /// Lines that a preprocessor left count as comments.
    fn skip_comment(&mut self) -> bool {
        let rest = &self.text.as_bytes()[self.at..];
        match rest {
            [b'#', ..] | [b'/', b'/', ..] => {
                self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            }
            [b'/', b'*', inside @ ..] => {
                self.advance(memchr::memmem::find(inside, b"*/").map_or(rest.len(), |end| end + 4));
            }
            _ => return false,
        }
        true
    }

    fn advance(&mut self, bytes: usize) {
        let skipped = &self.text.as_bytes()[self.at..self.at + bytes];
        self.line += memchr::memchr_iter(b'\n', skipped).count() as u32;
        self.at += bytes;
    }

    #[inline]
    pub fn eat(&mut self, wanted: u8) -> bool {
        // Rust 1.95 miscompiles a comparison that is both used as a number and branched on.
        if self.peek() != wanted {
            return false;
        }
        self.at += 1;
        true
    }

    pub fn eat_text(&mut self, wanted: &str) -> bool {
        self.peek();
        let found = self.text[self.at..].starts_with(wanted);
        self.at += if found { wanted.len() } else { 0 };
        found
    }

    #[inline]
    pub fn expect(&mut self, wanted: u8) -> Result<()> {
        if self.eat(wanted) {
            Ok(())
        } else {
            self.expected(format_args!("`{}`", char::from(wanted)))
        }
    }

    /// A name, mnemonic or number, with any dots and `::` in it. Empty if there is none.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.peek();
        let start = self.at;
        let mut end = start;
        loop {
            while WORD_BYTES[usize::from(self.byte(end))] {
                end += 1;
            }
            if self.byte(end) != b':' || self.byte(end + 1) != b':' {
                self.at = end;
                return &self.text[start..end];
            }
            end += 2;
        }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if starts_name(self.peek()) { Ok(self.word()) } else { self.expected("a name") }
    }

    /// The name of a directive, without its dot. `.reg.b32` is two directives.
    pub fn directive(&mut self) -> Option<&'a str> {
        if !self.eat(b'.') {
            return None;
        }
        let start = self.at;
        while WORD_BYTES[usize::from(self.byte(self.at))] && self.byte(self.at) != b'.' {
            self.at += 1;
        }
        Some(&self.text[start..self.at])
    }

    /// The text between the quotes, with escapes resolved.
    pub fn string(&mut self) -> Result<String> {
        self.expect(b'"')?;
        let mut bytes = Vec::new();
        loop {
            let byte = self.byte(self.at);
            self.at += 1;
            bytes.push(match byte {
                b'"' => return Ok(String::from_utf8_lossy(&bytes).into_owned()),
                END | b'\n' => return self.fail("a string is not closed"),
                b'\\' => self.escape(),
                _ => byte,
            });
        }
    }

    fn escape(&mut self) -> u8 {
        let octal = self
            .text
            .get(self.at..self.at + 3)
            .and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let (byte, length) = match (octal, self.byte(self.at)) {
            (Some(byte), _) => (byte, 3),
            (None, byte @ (b'"' | b'\\')) => (byte, 1),
            _ => (b'\\', 0),
        };
        self.at += length;
        byte
    }

    /// Skips to just after the next `end` that is in no comment, and gives the text before it.
    pub fn skip_past(&mut self, end: u8) -> Result<&'a str> {
        let start = self.at;
        loop {
            let Some(distance) = memchr::memchr2(end, b'/', &self.text.as_bytes()[self.at..])
            else {
                return self
                    .fail(format_args!("the text ends before the next `{}`", char::from(end)));
            };
            self.advance(distance);
            if !self.skip_comment() {
                self.at += 1;
                if self.byte(self.at - 1) == end {
                    return Ok(&self.text[start..self.at - 1]);
                }
            }
        }
    }

    /// An empty span at the next token.
    #[inline]
    pub fn here(&mut self) -> Span {
        self.peek();
        let start = self.base + self.at as u32;
        Span { start, end: start, line: self.line }
    }

    /// The span from `start` to the last token taken.
    #[inline]
    pub fn since(&self, start: Span) -> Span {
        Span { end: self.base + self.at as u32, ..start }
    }

    pub fn text_since(&self, start: Span) -> &'a str {
        &self.text[(start.start - self.base) as usize..self.at]
    }

    pub fn is_at_end(&mut self) -> bool {
        self.peek();
        self.text[self.at..].bytes().all(|byte| byte == END)
    }

    #[cold]
    pub fn fail<T>(&self, message: impl Display) -> Result<T> {
        Err(Error { line: self.line, message: message.to_string() })
    }

    #[cold]
    pub fn expected<T>(&mut self, wanted: impl Display) -> Result<T> {
        if self.is_at_end() {
            return self.fail(format_args!("expected {wanted}, but the text ends"));
        }
        let length = self.clone().word().len().clamp(1, 40);
        let found: String = self.text[self.at..].chars().take(length).collect();
        self.fail(format_args!("expected {wanted}, found `{}`", found.escape_debug()))
    }
}
