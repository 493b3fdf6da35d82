//! What the numbers in a compiler's DWARF stand for, which each kind of code decides for itself.

use wavescope_ir::{FunctionId, VariableId};
use wavescope_ptx::DebugSymbol;

/// A variable of the module, and an offset in it.
pub type Place = (VariableId, u64);

pub trait Meanings {
    /// The name that the module gives the register of this number.
    fn register(&self, number: u128) -> Option<Vec<u8>>;

    fn variable(&self, address: u64) -> Option<Place>;

    /// Where the function's frame base points.
    fn frame(&self, _function: FunctionId) -> Option<Place> {
        None
    }

    /// The place of the variable at this offset in `.debug_info`, if its own location does not tell.
    fn known_place(&self, _entry: usize) -> Option<Place> {
        None
    }
}

pub(crate) struct Ptx;

impl Meanings for Ptx {
    fn register(&self, number: u128) -> Option<Vec<u8>> {
        Some(number.to_be_bytes()[number.leading_zeros() as usize / 8..].into())
    }

    fn variable(&self, address: u64) -> Option<Place> {
        match DebugSymbol::at(address)? {
            DebugSymbol::Variable(id, offset) => Some((id, offset)),
            DebugSymbol::Code(..) => None,
        }
    }
}
