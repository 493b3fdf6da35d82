//! What the device says of itself, from the attributes of the driver below.

use crate::{device, target};
use wavescope_cuda::abi::{Address, Error, Out, Res, returned};
use wavescope_cuda::entries;
use wavescope_cuda::guest::properties::Field::{self, Int, Size, Zeros};
use wavescope_cuda::guest::properties::append;

const NAME_BYTES: usize = 256;
/// HIP 6's structure starts as CUDA 12's.
const CUDA_BYTES: usize = 1032;
/// `hipDeviceArch_t`: atomics of every kind, doubles, votes, shuffles, system fences and 3D grids.
const FEATURES: u32 = 0b1011_0111_1111_1111;
const FIRST_AMD_ATTRIBUTE: u32 = 10_000;

/// The `CUdevice_attribute` behind each `hipDeviceAttribute_t`. Zero is none.
#[rustfmt::skip]
const COMMON_ATTRIBUTES: &[u32] = &[
    32, 109, 40, 19, 91, 13, 20, 90, 31, 89, 95, 96, 15, 101, 79, 86, 18, 84, 17, 38, 80, 0, 0,
    75, 83, 106, 2, 3, 4, 5, 6, 7, 55, 61, 56, 63, 58, 66, 67, 21, 42, 69, 77, 22, 23, 45,
    27, 70, 73, 24, 25, 26, 47, 52, 53, 2, 1, 39, 11, 37, 36, 76, 85, 16, 0, 88, 100, 33, 34,
    50, 108, 12, 82, 111, 8, 97, 81, 87, 78, 30, 35, 14, 51, 9, 0, 41, 0, 10, 115, 102, 99, 119,
];

/// The fields of HIP 5's `hipDeviceProp_t`, between those that CUDA does not have.
#[rustfmt::skip]
const OLD_FIELDS: [&[Field]; 3] = [
    &[
        Size(8), Int(12), Int(10), Int(1), Int(2), Int(3), Int(4), Int(5), Int(6), Int(7), Int(13), Int(36), Int(37),
        Size(9), Int(75), Int(76), Int(16), Int(38), Int(39), Int(20), Int(13),
    ],
    &[Int(31), Int(50), Int(33), Int(34), Size(81), Int(84), Int(19)],
    &[
        Int(18), Int(95), Int(96), Int(69), Int(21), Int(22), Int(23), Int(24), Int(25), Int(26), Zeros(5),
        Size(11), Size(14), Size(51), Int(17), Int(32), Int(35), Zeros(6), Int(83), Int(101), Int(89), Int(88), Int(100),
    ],
];

fn attribute(value: Out<u32>, which: u32, device: i32) -> Res {
    const TOTAL_MEMORY: u32 = 84;
    device::check(device)?;
    let common = match which.checked_sub(FIRST_AMD_ATTRIBUTE) {
        None if which == TOTAL_MEMORY => {
            return value.set(total_memory(device)?.min(i32::MAX as u64) as u32);
        }
        None => COMMON_ATTRIBUTES.get(which as usize).copied().ok_or(Error::INVALID_VALUE)?,
        Some(0 | 17) => 13, // the clocks of `clock` and `wall_clock64`
        Some(2) => 81,      // shared memory of a multiprocessor
        Some(15) => 16,     // physical multiprocessors
        // No launches on several devices, large BAR, revision or images.
        Some(7..=12 | 14) => return value.set(0),
        // Waits for values, fine-grained memory, and one die.
        Some(13 | 16 | 18) => return value.set(1),
        Some(19) => return value.set(256), // vector registers of a thread
        Some(_) => return Err(Error::INVALID_VALUE),
    };
    cuda!(cuDeviceGetAttribute(value, common, device))
}

fn total_memory(device: i32) -> Res<u64> {
    returned(|total| cuda!(cuDeviceTotalMem_v2(total, device)))
}

fn target_name() -> Vec<u8> {
    let mut name = target::full_name().into_bytes();
    name.resize(NAME_BYTES, 0);
    name
}

fn properties(out: Out<u8>, device: i32) -> Res {
    let mut bytes = vec![0; CUDA_BYTES];
    cuda!(cudaGetDeviceProperties_v2(bytes.as_mut_ptr() as u64, device))?;
    append(&mut bytes, &[Zeros(32)], device)?;
    bytes.extend(target_name());
    append(&mut bytes, &[Size(81), Int(13)], device)?;
    bytes.extend(FEATURES.to_le_bytes());
    append(&mut bytes, &[Zeros(10)], device)?;
    out.set_all(bytes)
}

fn old_properties(out: Out<u8>, device: i32) -> Res {
    device::check(device)?;
    let mut bytes = vec![0; NAME_BYTES];
    cuda!(cuDeviceGetName(bytes.as_mut_ptr() as u64, NAME_BYTES, device))?;
    bytes.extend(total_memory(device)?.to_le_bytes());
    append(&mut bytes, OLD_FIELDS[0], device)?;
    bytes.extend(FEATURES.to_le_bytes());
    append(&mut bytes, OLD_FIELDS[1], device)?;
    let stepping = target::posed().name().chars().last().and_then(|digit| digit.to_digit(16));
    bytes.extend((10 * target::profile().capability + stepping.unwrap_or(0)).to_le_bytes());
    bytes.extend(target_name());
    append(&mut bytes, OLD_FIELDS[2], device)?;
    out.set_all(bytes)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        hipDeviceGetAttribute => attribute,
        hipGetDevicePropertiesR0600 => properties,
        hipGetDeviceProperties | hipGetDevicePropertiesR0000 => old_properties,
    }
}
