//! Where a call to `__assert_fail` has the text of its condition.
//!
//! It is the first argument, unless all of a module's calls agree on it. The compiler then moves it
//! into the function, as it does with the file and the function's name.

use crate::Lifter;
use crate::places::{self, VECTORS};
use crate::routine::{Item, Routine};
use wavescope_amdgpu_isa::Operand;

const SOURCE_ENDINGS: [&str; 10] =
    [".hip", ".cu", ".cuh", ".cpp", ".cc", ".cxx", ".h", ".hh", ".hpp", ".inl"];

#[derive(Clone, Copy)]
pub enum Condition {
    Argument,
    At(u64),
    Unknown,
}

fn is_condition(lifter: &Lifter<'_>, address: u64) -> bool {
    let literals = lifter.object.data.iter().filter(|it| it.name.starts_with(".str"));
    let literal = literals
        .filter(|it| it.address == address)
        .find_map(|it| lifter.object.bytes_at(address, it.size.checked_sub(1)?));
    literal.is_some_and(|text| !SOURCE_ENDINGS.iter().any(|it| text.ends_with(it.as_bytes())))
}

pub fn condition(lifter: &Lifter<'_>, function: u64) -> Condition {
    let routine = Routine::new(lifter, function);
    if let Some(&address) = routine.relative.values().find(|&&it| is_condition(lifter, it)) {
        return Condition::At(address);
    }
    // A pointer's second half, so that a line number in `v0` does not count.
    let names =
        |all: &[Operand]| all.iter().any(|it| places::of(it.value).contains(&(VECTORS + 1)));
    let first = routine.items.iter().filter_map(Item::code).find(|it| names(&it.operands));
    if first.is_some_and(|it| names(it.sources())) {
        Condition::Argument
    } else {
        Condition::Unknown
    }
}
