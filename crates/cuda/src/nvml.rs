//! Our stand-in for NVML on the software GPU: the calls with which frameworks find a device.
//!
//! The others monitor or configure hardware, and return `NVML_ERROR_NOT_SUPPORTED`, as NVML does
//! for a device that lacks the feature. None initialises CUDA, so a process may still fork.

use crate::abi::{Address, Error, Handle, Out, Plain, Res, Text};
use crate::software::{self, DRIVER_VERSION, NAME, bus, device_count, profile, uuid};
use wavescope_runtime::software::device;

// `nvmlReturn_t`.
const INVALID_ARGUMENT: Error = Error(2);
const NOT_SUPPORTED: Error = Error(3);
const NOT_FOUND: Error = Error(6);
const INSUFFICIENT_SIZE: Error = Error(7);
/// The first release of NVIDIA's driver for CUDA 13.0.
const DRIVER_RELEASE: &str = "580.65.06";

/// Converts a result to `nvmlReturn_t`. It is no CUDA error, and so never a finding.
fn to_status(result: Res) -> Plain<i32> {
    Plain(match result {
        Ok(()) => 0,
        Err(Error::INVALID_VALUE) => INVALID_ARGUMENT.0,
        Err(error) => error.0,
    })
}

/// A device's handle is its index plus one.
fn get_index(handle: Handle) -> Res<i32> {
    (1..=device_count() as Handle)
        .contains(&handle)
        .then(|| handle as i32 - 1)
        .ok_or(INVALID_ARGUMENT)
}

fn find_device(handle: Out<Handle>, is_match: impl Fn(i32) -> bool) -> Res {
    handle.set((0..device_count()).find(|&index| is_match(index)).ok_or(NOT_FOUND)? as Handle + 1)
}

fn format_uuid(index: i32) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(uuid(index)));
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]);
    format!("GPU-{}", groups.join("-"))
}

/// Parses `domain:bus:device.function`, whose hexadecimal fields may have any width.
fn parse_bus_id(text: &str) -> Option<Vec<u32>> {
    text.split([':', '.']).map(|field| u32::from_str_radix(field, 16).ok()).collect()
}

fn write_text(buffer: Out<u8>, capacity: u32, text: &str) -> Res {
    let length = text.len() as i32 + 1;
    if capacity < length as u32 { Err(INSUFFICIENT_SIZE) } else { buffer.set_text(text, length) }
}

/// Returns the total, free and used bytes.
fn get_memory_info(handle: Handle) -> Res<[u64; 3]> {
    get_index(handle)?;
    let (total, free) = (device().memory.capacity(), software::free_bytes());
    Ok([total, free, total - free])
}

/// Writes `nvmlMemory_v2_t`, which has a version, and the reserved bytes after the total.
fn write_memory_info_v2(handle: Handle, info: Out<u64>) -> Res {
    let [total, free, used] = get_memory_info(handle)?;
    info.nth(1).set_all([total, 0, free, used])
}

/// Writes `nvmlPciInfo_t`: a bus ID of 16 bytes, five numbers, and a bus ID of 32 bytes.
fn write_pci_info(handle: Handle, info: Out<u8>) -> Res {
    let index = get_index(handle)?;
    info.set_text(&bus(index), 16)?;
    info.nth(16).cast().set([0, index + 1, 0, 0, 0])?;
    info.nth(36).set_text(&format!("0000{}", bus(index)), 32)
}

/// Zeros mean `NVML_GPU_FABRIC_STATE_NOT_SUPPORTED`. The structure starts with a version, whose low
/// 24 bits are its size.
fn write_fabric_info(handle: Handle, info: Out<u32>) -> Res {
    get_index(handle)?;
    let word_count = (info.get()? & 0xff_ffff) / 4;
    info.nth(1).set_all((1..word_count).map(|_| 0))
}

fn write_capability(handle: Handle, major: Out<u32>, minor: Out<u32>) -> Res {
    get_index(handle)?;
    major.set(profile().capability / 10).and(minor.set(profile().capability % 10))
}

fn describe_status(status: i32) -> Plain<u64> {
    let text = match Error(status) {
        Error(0) => c"Success",
        INVALID_ARGUMENT => c"Invalid Argument",
        NOT_SUPPORTED => c"Not Supported",
        NOT_FOUND => c"Not Found",
        INSUFFICIENT_SIZE => c"Insufficient Size",
        _ => c"Unknown Error",
    };
    Plain(text.as_ptr() as u64)
}

extern "C" fn refuse_call() -> i32 {
    NOT_SUPPORTED.0
}

/// Returns our function for a symbol of NVML.
pub fn nvml_entry(symbol: &str) -> Address {
    let entry = entries! { symbol, false;
        nvmlInit | nvmlInit_v2 | nvmlInitWithFlags | nvmlShutdown => || to_status(Ok(())),
        nvmlErrorString => describe_status,
        nvmlSystemGetDriverVersion => |buffer, capacity| to_status(write_text(buffer, capacity, DRIVER_RELEASE)),
        nvmlSystemGetCudaDriverVersion | nvmlSystemGetCudaDriverVersion_v2 => |version: Out<i32>| to_status(version.set(DRIVER_VERSION)),
        nvmlDeviceGetCount | nvmlDeviceGetCount_v2 => |count: Out<i32>| to_status(count.set(device_count())),
        nvmlDeviceGetHandleByIndex | nvmlDeviceGetHandleByIndex_v2 => |requested: i32, handle| {
            to_status(find_device(handle, |index| index == requested).or(Err(INVALID_ARGUMENT)))
        },
        nvmlDeviceGetHandleByUUID => |text: Text, handle| {
            to_status(text.string().and_then(|text| find_device(handle, |index| format_uuid(index) == text)))
        },
        nvmlDeviceGetHandleByPciBusId | nvmlDeviceGetHandleByPciBusId_v2 => |text: Text, handle| {
            to_status(text.string().and_then(|text| find_device(handle, |index| parse_bus_id(&bus(index)) == parse_bus_id(&text))))
        },
        nvmlDeviceGetIndex => |handle, out: Out<i32>| to_status(get_index(handle).and_then(|index| out.set(index))),
        nvmlDeviceGetName => |handle, buffer, capacity| {
            to_status(get_index(handle).and_then(|_| write_text(buffer, capacity, NAME)))
        },
        nvmlDeviceGetUUID => |handle, buffer, capacity| {
            to_status(get_index(handle).and_then(|index| write_text(buffer, capacity, &format_uuid(index))))
        },
        nvmlDeviceGetPciInfo_v3 => |handle, info| to_status(write_pci_info(handle, info)),
        nvmlDeviceGetCudaComputeCapability => |handle, major, minor| to_status(write_capability(handle, major, minor)),
        nvmlDeviceGetMemoryInfo => |handle, info: Out<[u64; 3]>| to_status(get_memory_info(handle).and_then(|bytes| info.set(bytes))),
        nvmlDeviceGetMemoryInfo_v2 => |handle, info| to_status(write_memory_info_v2(handle, info)),
        nvmlDeviceGetGpuFabricInfoV => |handle, info| to_status(write_fabric_info(handle, info)),
    };
    entry.unwrap_or(refuse_call as *const () as Address)
}
