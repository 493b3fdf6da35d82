//! A `printf` is a message that arrives seven words at a time.
//!
//! Its words are the stream, the format, and then the arguments. A string is sent itself, padded to
//! whole words.

use std::collections::HashMap;
use wavescope_engine::{PrintArguments, format_text};

const BEGINS: u64 = 1;
const ENDS: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

/// Those that are not complete yet.
#[derive(Default)]
pub struct Messages {
    begun: u64,
    open: HashMap<u64, Vec<u8>>,
}

pub struct Words<'a>(pub &'a [u8]);

impl Words<'_> {
    fn skip(&mut self, bytes: usize) {
        self.0 = self.0.get(bytes.next_multiple_of(8)..).unwrap_or_default();
    }
}

impl PrintArguments for Words<'_> {
    fn number(&mut self, bytes: u32) -> u64 {
        let word = self.0.first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
        self.skip(8);
        word & u64::MAX >> (64 - 8 * bytes)
    }

    fn text(&mut self, _most: Option<usize>) -> Option<Vec<u8>> {
        let text = self.0.split(|&byte| byte == 0).next()?.to_vec();
        self.skip(text.len() + 1);
        Some(text)
    }
}

impl Messages {
    /// Answers one lane's slot: with the descriptor to go on with, or with the length of the text.
    pub fn take(
        &mut self,
        [mut descriptor, words @ ..]: [u64; 8],
        print: &mut dyn FnMut(&[u8]),
    ) -> Option<u64> {
        if descriptor & BEGINS != 0 {
            self.begun += 1;
            self.open.insert(self.begun, Vec::new());
            descriptor = self.begun << ID_SHIFT | descriptor & !BEGINS & ((1 << ID_SHIFT) - 1);
        }
        let (id, length) = (descriptor >> ID_SHIFT, descriptor as usize >> LENGTH_SHIFT & 7);
        self.open.get_mut(&id)?.extend(words[..length].iter().flat_map(|word| word.to_le_bytes()));
        if descriptor & ENDS == 0 {
            return Some(descriptor);
        }
        let message = self.open.remove(&id)?;
        let mut words = Words(&message);
        words.skip(8);
        let (text, _) = format_text(&words.text(None)?, &mut words);
        print(&text);
        Some(text.len() as u64)
    }
}
