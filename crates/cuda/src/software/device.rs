//! Queries about the devices, which are all alike, and about the driver.

use super::attributes::{self, DRIVER_VERSION, NAME};
use super::context;
use crate::abi::{Address, Error, Out, Res, Text, error_text};
use crate::image;
use std::ffi::CStr;
use wavescope_findings::{Cause, Failure};
use wavescope_runtime::call::Site;
use wavescope_runtime::process::reporter;
use wavescope_runtime::software::device;

const LINEAR_TEXELS_ATTRIBUTE: u32 = 69;
const PCI_BUS_ATTRIBUTE: u32 = 33;

pub fn count() -> i32 {
    reporter().config().devices.unwrap_or(1) as i32
}

pub fn uuid(index: i32) -> [u8; 16] {
    let mut bytes = *b"wavescope-gpu-00";
    bytes[15] = bytes[15].wrapping_add(index as u8);
    bytes
}

pub fn bus(index: i32) -> String {
    format!("0000:{:02X}:00.0", index + 1)
}

pub fn check(index: i32) -> Res {
    context::check_initialized()?;
    let missing = || Error::INVALID_DEVICE.because(Cause::NoSuchDevice { index, count: count() });
    (0..count()).contains(&index).then_some(()).ok_or_else(missing)
}

fn answer<T>(out: Out<T>, index: i32, value: T) -> Res {
    check(index)?;
    out.set(value)
}

fn describe_error(error: i32, text: Out<u64>, table: fn(i32) -> Option<&'static CStr>) -> Res {
    let found = table(error);
    text.set(found.map_or(0, |text| text.as_ptr() as u64))?;
    found.map(drop).ok_or(Error::INVALID_VALUE)
}

pub fn needs_gpu(what: &str) -> Failure {
    let help = Some("run with `--device gpu` on a machine that has one".into());
    Failure::Other { detail: format!("{what} runs only on a real GPU"), help }
}

/// Only NVIDIA's own runtime asks for these, so it is one that we could not redirect.
fn private_table(_table: u64, _id: u64) -> Res {
    let site = Site::current();
    // NVRTC, nvJitLink and NVML go on without them.
    let caller = image::file_name(image::caller(site));
    if crate::is_compiler(caller) || caller.starts_with("libnvidia-") {
        return Err(Error::NOT_SUPPORTED);
    }
    reporter().failure(match image::calling_library(site) {
        Some(library) => needs_gpu(library),
        None => Failure::StrippedRuntime { module: image::caller(site).into() },
    });
    Err(Error::NOT_SUPPORTED)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuDriverGetVersion => |version: Out<i32>| version.set(DRIVER_VERSION),
        cuGetErrorName => |error, text| describe_error(error, text, error_text::driver_name),
        cuGetErrorString => |error, text| describe_error(error, text, error_text::driver_description),
        cuGetExportTable => private_table,
        cuDeviceGetCount => |out: Out<i32>| answer(out, 0, count()),
        cuDeviceGet => |handle: Out<i32>, index| answer(handle, index, index),
        cuDeviceGetName => |name: Out<u8>, room, index| check(index).and_then(|()| name.set_text(NAME, room)),
        cuDeviceGetUuid | cuDeviceGetUuid_v2 => |out, index| answer(out, index, uuid(index)),
        cuDeviceTotalMem_v2 => |bytes, index| answer(bytes, index, device().memory.capacity()),
        cuDeviceGetAttribute => |value, which, index: i32| {
            let own = (which == PCI_BUS_ATTRIBUTE).then_some((index as u32).wrapping_add(1));
            answer(value, index, own.or(attributes::attribute(which)).ok_or(Error::INVALID_VALUE)?)
        },
        cuDeviceComputeCapability => |major, minor, index| {
            let capability = attributes::profile().capability;
            answer(major, index, capability / 10).and(answer(minor, index, capability % 10))
        },
        cuDeviceGetPCIBusId => |out: Out<u8>, room, index| check(index).and_then(|()| out.set_text(&bus(index), room)),
        cuDeviceGetByPCIBusId => |handle: Out<i32>, name: Text| {
            let name = name.string()?.to_uppercase();
            handle.set((0..count()).find(|&index| bus(index).contains(&name)).ok_or(Error::INVALID_DEVICE)?)
        },
        cuDeviceGetTexture1DLinearMaxWidth => |width, _: u32, _: u32, index| {
            answer(width, index, attributes::attribute(LINEAR_TEXELS_ATTRIBUTE).map_or(0, u64::from))
        },
        cuProfilerStart | cuProfilerStop => || context::current().map(drop),
    }
}
