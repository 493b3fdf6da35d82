//! `cudaDeviceProp`, which differs between the runtime's versions.

use super::ready;
use crate::abi::{Address, Out, Res, returned};
use Field::{Int, Old, Size, Zeros};

/// A field of `cudaDeviceProp`, by the `CUdevice_attribute` that it holds.
pub enum Field {
    Int(u32),
    Size(u32),
    /// An `int` that CUDA 13 dropped.
    Old(u32),
    /// So many `int`s, that are reserved, or limits of what the device lacks.
    Zeros(usize),
}

const NAME_BYTES: usize = 256;
const UUID_BYTES: usize = 16;
/// Where `totalGlobalMem` is.
const MEMORY_OFFSET: usize = 288;

#[rustfmt::skip]
const FIELDS: &[Field] = &[
    Size(8), Int(12), Int(10), Size(11), Int(1), Int(2), Int(3), Int(4), Int(5), Int(6), Int(7),
    Old(13), Size(9), Int(75), Int(76), Size(14), Size(51), Old(15), Int(16), Old(17), Int(18),
    Int(19), Old(20), Int(21), Int(77), Old(69), Int(22), Int(23), Int(73), Int(74), Int(70),
    Int(71), Int(72), Int(45), Int(46), Int(24), Int(25), Int(26), Int(47), Int(48), Int(49), Int(52),
    Int(42), Int(43), Int(27), Int(28), Int(29), Zeros(2), Int(55), Int(56), Int(57), Int(58), Int(59),
    Int(60), Int(61), Int(62), Int(63), Int(64), Int(65), Zeros(3),
    Size(30), Int(31), Int(32), Int(33), Int(34),
    Int(50), Int(35), Int(40), Int(41), Old(36), Int(37), Int(38), Int(108), Int(39), Int(78),
    Int(79), Int(80), Size(81), Int(82), Int(83), Int(84), Int(85), Int(86), Old(87), Int(88),
    Int(89), Int(90), Int(91), Int(95), Old(96), Size(97), Int(100), Int(101), Int(106), Int(109),
    Size(111), Int(99), Int(112), Int(113), Int(114), Int(115), Int(116), Int(117), Int(118),
    Int(119), Int(121), Int(125), Int(120), Int(129), Int(130), Int(131), Int(133), Int(134),
    Int(139), Int(140), Int(143), Zeros(56),
];

fn properties<const OLD: bool>(out: Out<u8>, device: i32) -> Res {
    ready()?;
    let mut bytes = vec![0; MEMORY_OFFSET];
    driver!(cuDeviceGetName(bytes.as_mut_ptr() as u64, NAME_BYTES, device))?;
    let uuid: [u8; UUID_BYTES] = returned(|uuid| driver!(cuDeviceGetUuid_v2(uuid, device)))?;
    bytes[NAME_BYTES..][..UUID_BYTES].copy_from_slice(&uuid);
    bytes.extend(
        returned::<u64>(|total| driver!(cuDeviceTotalMem_v2(total, device)))?.to_le_bytes(),
    );
    let is_there = |field: &&Field| OLD || !matches!(field, Old(_));
    append(&mut bytes, FIELDS.iter().filter(is_there), device)?;
    out.set_all(bytes)
}

/// Lays out more fields of a device's properties.
pub fn append<'a>(
    bytes: &mut Vec<u8>,
    fields: impl IntoIterator<Item = &'a Field>,
    device: i32,
) -> Res {
    let attribute =
        |which: u32| returned::<u32>(|value| driver!(cuDeviceGetAttribute(value, which, device)));
    for field in fields {
        match *field {
            Int(which) | Old(which) => bytes.extend(attribute(which)?.to_le_bytes()),
            Size(which) => {
                bytes.resize(bytes.len().next_multiple_of(8), 0);
                bytes.extend(u64::from(attribute(which)?).to_le_bytes());
            }
            Zeros(count) => bytes.resize(bytes.len() + 4 * count, 0),
        }
    }
    Ok(())
}

pub fn entry_12(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaGetDeviceProperties_v2 => properties::<true>,
    }
}

pub fn entry_13(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaGetDeviceProperties => properties::<false>,
    }
}
