//! Finds the PTX in a CUDA module image: a fat binary, a cubin or PTX text.

mod container;
mod cubin;
mod length;
mod lines;
mod machine;
mod objects;
mod selection;

pub use length::image_length;
pub use machine::{cubin, instructions_by_line};
pub use objects::{has_link_time_code, linked_ptx};

use selection::select_ptx;
use std::borrow::Cow;
use std::fmt;
use wavescope_binary::ELF_MAGIC;

const FAT_MAGIC: &[u8] = &[0x50, 0xed, 0x55, 0xba];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The image is sound, but holds only machine code or link-time IR.
    NoPtx {
        /// The compute capabilities of its machine code, ascending.
        architectures: Vec<u32>,
    },
    Damaged(String),
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NoPtx { architectures } if architectures.is_empty() => {
                write!(out, "the module has no PTX")
            }
            Error::NoPtx { architectures } => {
                let names: Vec<_> = architectures.iter().map(|sm| format!("sm_{sm}")).collect();
                write!(out, "the module has no PTX, only machine code for {}", names.join(", "))
            }
            Error::Damaged(why) => write!(out, "the module is damaged: {why}"),
        }
    }
}

impl std::error::Error for Error {}

fn damaged(why: impl fmt::Display) -> Error {
    Error::Damaged(why.to_string())
}

/// Whether it is a fat binary or a cubin.
pub fn is_binary(image: &[u8]) -> bool {
    image.starts_with(FAT_MAGIC) || image.starts_with(ELF_MAGIC)
}

/// Returns the PTX of `image` for a device of this compute `capability` (90 for `sm_90`).
///
/// That is the source of the cubin that the device would load: an entry for its virtual
/// architecture, or the copy that `-lineinfo` and `-G` leave in it. Failing that, it is the newest
/// PTX that the device accepts, and then the nearest of the rest.
pub fn ptx(image: &[u8], capability: u32) -> Result<Cow<'_, str>, Error> {
    if image.starts_with(FAT_MAGIC) {
        return Ok(select_ptx(image, capability)?.text);
    }
    if image.starts_with(ELF_MAGIC) {
        let architectures = vec![cubin::architecture(image)?];
        let text = cubin::ptx(&cubin::parse(image)?)?;
        return text.map(Cow::Owned).ok_or(Error::NoPtx { architectures });
    }
    match decode_text(Cow::Borrowed(image)) {
        text if text.contains(".version") => Ok(text),
        _ => Err(damaged("it is not a fat binary, a cubin or PTX")),
    }
}

/// Whether a device of this compute `capability` would load a cubin from `image` that was compiled
/// from other PTX than [`ptx`] returns.
pub fn ptx_differs_from_cubin(image: &[u8], capability: u32) -> bool {
    image.starts_with(FAT_MAGIC)
        && select_ptx(image, capability).is_ok_and(|selected| selected.differs_from_cubin)
}

/// Returns the text up to the first NUL.
fn decode_text(bytes: Cow<'_, [u8]>) -> Cow<'_, str> {
    let length =
        std::ffi::CStr::from_bytes_until_nul(&bytes).map_or(bytes.len(), |text| text.count_bytes());
    match bytes {
        Cow::Borrowed(bytes) => String::from_utf8_lossy(&bytes[..length]),
        Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes[..length]).into_owned()),
    }
}
