//! What the software device says of itself: an sm_90 GPU with few multiprocessors, so that grids
//! which are sized to fill it stay small.

use crate::requests::{MAX_GRID, MAX_GROUP, MAX_GROUP_LANES};

pub const NAME: &str = "wavescope software GPU";
pub const CAPABILITY: u32 = 90;
pub const DRIVER_VERSION: i32 = 13_000;
pub const MULTIPROCESSORS: u32 = 8;
pub const MULTIPROCESSOR_LANES: u32 = 2048;
pub const MULTIPROCESSOR_GROUPS: u32 = 32;
pub const PITCH_ALIGNMENT: u32 = 512;

/// What differs between the GPUs that it can pose as.
#[derive(Clone, Copy)]
pub struct Profile {
    pub capability: u32,
    pub wave_lanes: u32,
    pub max_group: [u32; 3],
    pub max_grid: [u32; 3],
    pub multiprocessor_shared: u32,
    /// Taken from each group's shared memory by the system.
    pub reserved_shared: u32,
    /// A kernel has to ask for more.
    pub default_group_shared: u32,
    pub has_clusters: bool,
}

const NVIDIA: Profile = Profile {
    capability: CAPABILITY,
    wave_lanes: 32,
    max_group: MAX_GROUP,
    max_grid: MAX_GRID,
    multiprocessor_shared: 228 << 10,
    reserved_shared: 1 << 10,
    default_group_shared: 48 << 10,
    has_clusters: true,
};

pub fn profile() -> Profile {
    crate::guest::active().map_or(NVIDIA, |guest| guest.profile())
}

impl Profile {
    pub fn max_group_shared(&self) -> u32 {
        self.multiprocessor_shared - self.reserved_shared
    }
}

/// The value of a `CUdevice_attribute`. Features that are not listed are absent.
pub fn attribute(which: u32) -> Option<u32> {
    let profile = profile();
    Some(match which {
        1 => MAX_GROUP_LANES,
        2..=4 => profile.max_group[which as usize - 2],
        5..=7 => profile.max_grid[which as usize - 5],
        8 => profile.default_group_shared,
        9 => 64 << 10, // constant memory
        10 => profile.wave_lanes,
        11 => i32::MAX as u32, // pitch
        12 | 82 => 64 << 10,   // registers
        13 | 36 => 1_000_000,  // clocks, in kHz
        14 | 30 => PITCH_ALIGNMENT,
        16 | 157 => MULTIPROCESSORS,
        37 => 256,     // bits of the memory bus
        38 => 4 << 20, // L2 cache
        39 => MULTIPROCESSOR_LANES,
        40 => 2,  // copy engines
        51 => 32, // texture pitch alignment
        // Textures and surfaces: lengths in one or two dimensions, in three, of layers, and layers.
        21..=23 | 52 | 53 | 55..=57 | 70 | 71 => 32 << 10,
        24..=26 | 47..=49 | 58..=60 => 16 << 10,
        27 | 28 | 42 | 61 | 63 | 64 => 32 << 10,
        29 | 43 | 54 | 62 | 65 => 2 << 10,
        69 => 1 << 28, // texels of linear memory
        72 => 1 << 20, // bytes in a row of a pitched texture
        75 => profile.capability / 10,
        76 => profile.capability % 10,
        81 => profile.multiprocessor_shared,
        87 => 2, // single- to double-precision speed
        97 => profile.max_group_shared(),
        106 => MULTIPROCESSOR_GROUPS,
        111 => profile.reserved_shared,
        149 => 1,              // locality domains
        131 | 134 => u32::MAX, // no NUMA node
        // Overlapping copies, mapped memory, concurrent kernels, unified addresses, priorities, caches.
        15 | 19 | 31 | 41 | 78..=80 => 1,
        // Managed memory, shared while kernels run; preemption; registered memory at its own address.
        83 | 89..=91 | 99 => 1,
        // The PCI bus, cooperative launches, pools, one synchronisation domain.
        33 | 95 | 115 | 126 => 1,
        // Virtual memory, shared by descriptor and nominally compressible; stream operations; shared events.
        92..=94 | 102 | 103 | 107 | 119 | 122 | 123 | 125 => 1,
        108 | 109 => 1 << 20, // L2 cache that hints can set aside, and their largest window
        120 | 127 => profile.has_clusters.into(), // clusters, and tensor maps
        ..=161 if which > 0 => 0,
        _ => return None,
    })
}
