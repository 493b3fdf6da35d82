//! One numbering for all that a lane's state is made of.

use crate::graph::Place;
use std::ops::Range;
use wavescope_amdgpu_isa::{Value, scalar};

pub const VCC: Place = scalar::VCC_LO as Place;
pub const M0: Place = scalar::M0 as Place;
pub const EXEC_LO: Place = scalar::EXEC_LO as Place;
pub const EXEC_HI: Place = scalar::EXEC_HI as Place;
pub const RETURN_ADDRESS: Place = 30;
pub const STACK_POINTER: Place = 32;
pub const SCC: Place = 160;
/// The lane's own bit of `exec`.
pub const ACTIVE: Place = 161;
pub const VECTORS: Place = 162;
/// With room for a tuple that starts at the last register.
const BANK: usize = 256 + 32;
const ACCUMULATORS: Place = VECTORS + BANK;
/// Those from here on are no registers, and mean what a function's facts say.
pub const EXTRAS: Place = ACCUMULATORS + BANK;

pub fn is_truth(place: Place) -> bool {
    matches!(place, SCC | ACTIVE)
}

pub fn is_vector(place: Place) -> bool {
    (VECTORS..EXTRAS).contains(&place)
}

/// The registers that an operand names.
pub fn of(operand: Value) -> Range<Place> {
    let (bank, first, count) = match operand {
        Value::Scalar { first, count } => (0, first, count),
        Value::Vector { first, count } => (VECTORS, first, count),
        Value::Accumulator { first, count } => (ACCUMULATORS, first, count),
        _ => return 0..0,
    };
    bank + Place::from(first)..bank + Place::from(first) + Place::from(count)
}

pub fn name(place: Place) -> Option<String> {
    Some(match place {
        0..VCC => format!("s{place}"),
        VCC => "vcc_lo".into(),
        _ if place == VCC + 1 => "vcc_hi".into(),
        M0 => "m0".into(),
        EXEC_LO => "exec_lo".into(),
        EXEC_HI => "exec_hi".into(),
        SCC => "scc".into(),
        ACTIVE => "exec".into(),
        VECTORS..ACCUMULATORS => format!("v{}", place - VECTORS),
        ACCUMULATORS..EXTRAS => format!("a{}", place - ACCUMULATORS),
        _ => return None,
    })
}
