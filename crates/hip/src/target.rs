//! The processor that the device poses as.
//!
//! It is the user's choice, or else one that the program has code for. Once the program has seen
//! it, it stays.

use parking_lot::Mutex;
use std::sync::OnceLock;
use wavescope_amdgpu_isa::Target;
use wavescope_amdgpu_object::{Bundle, Entry};
use wavescope_cuda::abi::In;
use wavescope_cuda::guest::{Image, Profile};
use wavescope_runtime::process::reporter;

const SHARED_BYTES: u32 = 64 << 10;

static POSED: OnceLock<Target> = OnceLock::new();
/// The handle and the wrapper of each registered bundle. The executable's come after its libraries'.
static REGISTERED: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

pub fn registered(handle: u64, wrapper: u64) {
    REGISTERED.lock().push((handle, wrapper));
}

pub fn unregistered(handle: u64) {
    REGISTERED.lock().retain(|&(own, _)| own != handle);
}

pub fn chosen() -> Option<Target> {
    Target::from_name(reporter().config().hip_target.as_ref()?)
}

fn of_program() -> Option<Target> {
    REGISTERED.lock().iter().rev().find_map(|&(_, wrapper)| {
        let image = Image::at(In::at(wrapper)).ok()?;
        Some(Bundle::parse(&*image.parts[0]).ok()?.choose(None)?.0)
    })
}

fn pose(otherwise: Option<Target>) -> Target {
    *POSED.get_or_init(|| chosen().or_else(of_program).or(otherwise).unwrap_or(Target::Gfx942))
}

pub fn posed() -> Target {
    pose(None)
}

/// The code to run. A module that was built for another processor runs too, unless the user chose.
pub fn entry<'a>(bundle: &'a Bundle<'_>) -> Option<(Target, &'a Entry)> {
    let posed = pose(bundle.choose(None).map(|(target, _)| target));
    bundle.choose(Some(posed)).filter(|&(target, _)| target == posed || chosen().is_none())
}

/// As in `gcnArchName`.
pub fn full_name() -> String {
    let features = if posed().generation() == 9 { ":sramecc+:xnack-" } else { "" };
    format!("{}{features}", posed())
}

pub fn profile() -> Profile {
    let name = posed().name().trim_start_matches("gfx");
    Profile {
        // The last digit is the stepping.
        capability: name[..name.len() - 1].parse().unwrap_or(0),
        wave_lanes: if posed().generation() == 9 { 64 } else { 32 },
        max_group: [1024; 3],
        max_grid: [i32::MAX as u32; 3],
        multiprocessor_shared: SHARED_BYTES,
        reserved_shared: 0,
        default_group_shared: SHARED_BYTES,
        has_clusters: false,
    }
}
