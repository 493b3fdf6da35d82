//! The one platform.

use crate::abi::{Handle, Info, Out, PLATFORM, Res};
use opencl_sys::*;

pub const NAME: &str = "wavescope";
pub const PROFILE: &str = "FULL_PROFILE";
pub const VERSION: &str = concat!("OpenCL 3.0 wavescope ", env!("CARGO_PKG_VERSION"));
const EXTENSION: &str = "cl_khr_icd";

pub const fn version(major: u32, minor: u32) -> cl_version {
    major << 22 | minor << 12
}

pub fn versioned<'a>(names: impl IntoIterator<Item = (&'a str, cl_version)>) -> Info {
    let entry = |(text, version): (&str, _)| {
        let mut name = [0; CL_NAME_VERSION_MAX_NAME_SIZE];
        name[..text.len()].copy_from_slice(text.as_bytes());
        cl_name_version { version, name }
    };
    Info::list(&names.into_iter().map(entry).collect::<Vec<_>>())
}

pub fn check(platform: Handle) -> Res {
    require!(platform == *PLATFORM, CL_INVALID_PLATFORM, "the platform is not this driver's");
    Ok(())
}

/// Answers a request for all platforms or all devices.
pub fn list_one(only: Handle, room: u32, list: Out<Handle>, count: Out<u32>) -> Res {
    require!(room > 0 || list.is_null(), CL_INVALID_VALUE, "`num_entries` is zero");
    require!(!(list.is_null() && count.is_null()), CL_INVALID_VALUE, "both results are null");
    list.set(only);
    count.set(1);
    Ok(())
}

pub fn ids(room: u32, platforms: Out<Handle>, count: Out<u32>) -> Res {
    list_one(*PLATFORM, room, platforms, count)
}

pub fn info(platform: Handle, query: u32) -> Res<Info> {
    if platform != Handle::NULL {
        check(platform)?;
    }
    Ok(match query {
        CL_PLATFORM_PROFILE => Info::text(PROFILE),
        CL_PLATFORM_VERSION => Info::text(VERSION),
        CL_PLATFORM_NUMERIC_VERSION => Info::of(version(3, 0)),
        CL_PLATFORM_NAME | CL_PLATFORM_VENDOR | CL_PLATFORM_ICD_SUFFIX_KHR => Info::text(NAME),
        CL_PLATFORM_EXTENSIONS => Info::text(EXTENSION),
        CL_PLATFORM_EXTENSIONS_WITH_VERSION => versioned([(EXTENSION, version(1, 0))]),
        CL_PLATFORM_HOST_TIMER_RESOLUTION => Info::of(0u64),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}
