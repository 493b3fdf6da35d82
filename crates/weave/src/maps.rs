//! The table in which woven code finds what tensor maps describe, by a hash of their opaque bytes.
//!
//! A slot has a key and, 16 bytes on, a [`TensorMap`]. The first slot is empty, and describes a map
//! of zeros. The host fills the first half of the rest, and kernels that edit maps fill the second.

use std::mem::offset_of;
use wavescope_ir::TensorMap;

/// The module's variable that the host sets to the table's address.
pub const TABLE: &std::ffi::CStr = c"ws_maps";
pub const SLOT_BYTES: u64 = 16 + TensorMap::BYTES as u64;
pub const TABLE_BYTES: u64 = (1 + 2 * (SLOTS + PROBES)) * SLOT_BYTES;

const SLOTS: u64 = 1 << 14;
const PROBES: u64 = 16;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

pub type Opaque = [u64; TensorMap::BYTES as usize / 8];

pub fn key(map: &Opaque) -> u64 {
    map.iter().fold(0, |key, word| {
        let product = (key ^ word).wrapping_mul(MIXER);
        product ^ product >> 32
    })
}

/// The slots that a key can have. It takes the first that is free, or else the last.
pub fn slots(key: u64) -> std::ops::RangeInclusive<u64> {
    key % SLOTS + 1..=key % SLOTS + PROBES
}

pub(crate) fn constants() -> [(&'static str, u64); 13] {
    let sizes = TensorMap::ELEMENTS.iter().rfold(0, |all, ty| all << 4 | u64::from(ty.bytes()));
    [
        ("MAP_BYTES", TensorMap::BYTES.into()),
        ("MAP_SLOT_BYTES", SLOT_BYTES),
        ("MAP_SLOTS", SLOTS),
        ("MAP_PROBES", PROBES),
        ("MAP_MIXER", MIXER),
        ("MAP_SIZES", offset_of!(TensorMap, sizes) as u64),
        ("MAP_SPANS", offset_of!(TensorMap, spans) as u64),
        ("MAP_STEPS", offset_of!(TensorMap, steps) as u64),
        ("MAP_LAST_AXIS", offset_of!(TensorMap, last_axis) as u64),
        ("MAP_ELEMENT", offset_of!(TensorMap, element) as u64),
        ("MAP_GATHERS", offset_of!(TensorMap, gathers) as u64),
        ("ELEMENT_SIZES", sizes),
        ("OFFSET_MASK", wavescope_ir::SHARED_OFFSET_MASK.into()),
    ]
}
