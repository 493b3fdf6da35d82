//! The PTX front end: turns PTX text into the IR in one pass.
//!
//! Each distinct mnemonic is decoded once ([`decode`]), and each instruction is then checked and
//! expanded ([`lower`]). Valid code that the IR cannot express still loads, as
//! [`Op::Unsupported`](wavescope_ir::Op::Unsupported).

mod body;
mod constant;
mod debug_unit;
mod decode;
mod dwarf;
mod effects;
mod frames;
mod function;
mod labels;
mod locations;
mod lower;
mod module;
mod names;
mod operand;
mod scanner;
mod sections;
mod special;
mod texture;
mod variable;

pub use debug_unit::{DebugSymbol, DebugUnit};
pub use texture::{Edge, Texture};

use std::fmt;
use wavescope_ir::Module;

/// Why the text is not PTX.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Counted from one.
    pub line: u32,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "PTX line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}

type Result<T, E = Error> = std::result::Result<T, E>;

pub fn parse(text: &str) -> Result<Module> {
    link(&[text])
}

/// Makes one module of separately compiled texts, whose external symbols may refer to each other.
///
/// A span's offsets count through the texts as if they were joined; its line is that of its own text.
pub fn link(texts: &[&str]) -> Result<Module> {
    Ok(read(texts, false, None)?.finish())
}

/// Like [`link`], for a device with no texture units, whose work becomes plain accesses.
/// Its texture and surface handles point to a [`Texture`].
pub fn link_emulating(texts: &[&str]) -> Result<Module> {
    Ok(read(texts, true, None)?.finish())
}

/// Like [`link_emulating`] or [`link`], with the debug information of each text that has some.
pub fn link_for_debugging(texts: &[&str], emulates: bool) -> Result<(Module, Vec<DebugUnit>)> {
    let mut parser = read(texts, emulates, Some(Vec::new()))?;
    let units = parser.debug_units.take().unwrap_or_default();
    Ok((parser.finish(), units))
}

fn read<'a>(
    texts: &[&'a str],
    emulates: bool,
    debug_units: Option<Vec<DebugUnit>>,
) -> Result<module::Parser<'a>> {
    let length: usize = texts.iter().map(|text| text.len()).sum();
    if u32::try_from(length).is_err() {
        return Err(Error { line: 1, message: "the text is over the limit of 4 GiB".into() });
    }
    let mut parser = module::Parser::new(length);
    (parser.emulates, parser.debug_units) = (emulates, debug_units);
    parser.allocates = emulates && texts.iter().any(|text| text.contains("alloca."));
    let mut base = 0;
    for text in texts {
        parser.unit(scanner::Scanner::new(text, base))?;
        base += text.len() as u32;
    }
    Ok(parser)
}
