//! `CUsharedMemoryMode`, which overrides a kernel's limit on dynamic shared memory.

use crate::abi::{Error, Res};

/// The shared memory that a block can have on every NVIDIA GPU, in bytes.
const PORTABLE_BYTES: u32 = 48 << 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SharedMemoryMode {
    /// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES` is the limit.
    #[default]
    Default,
    RequirePortable,
    AllowNonPortable,
    AllowOversized,
    PreferOversized,
}

impl SharedMemoryMode {
    pub fn decode(value: u32) -> Res<SharedMemoryMode> {
        use SharedMemoryMode::*;
        let modes = [Default, RequirePortable, AllowNonPortable, AllowOversized, PreferOversized];
        modes.get(value as usize).copied().ok_or(Error::INVALID_VALUE)
    }

    /// Returns the limit on dynamic shared memory for a kernel with `static_bytes` of its own, on a
    /// device whose opt-in limit is `device_bytes`. None if the mode does not override the limit.
    pub fn get_dynamic_limit(self, static_bytes: u32, device_bytes: u32) -> Option<u32> {
        match self {
            SharedMemoryMode::Default => None,
            SharedMemoryMode::RequirePortable => Some(PORTABLE_BYTES.saturating_sub(static_bytes)),
            _ => Some(device_bytes.saturating_sub(static_bytes)),
        }
    }
}
