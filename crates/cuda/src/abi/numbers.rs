//! The values of CUDA's enumerations and flags that more than one layer needs.

/// Of `CUevent_flags`.
pub const EVENT_WITHOUT_TIME: u32 = 2;
/// Of `cuMemHostAlloc`'s flags.
pub const DEVICE_MAPPED: u32 = 2;
/// Of `CUdriverProcAddress_flags`.
pub const PER_THREAD_LOOKUP: u64 = 2;
/// Of `CUstreamCaptureMode`.
pub const RELAXED_CAPTURE: u32 = 2;
/// Of `cudaMemcpyKind`.
pub const DEVICE_TO_DEVICE: u32 = 3;

/// `CUfunction_attribute`.
pub mod function {
    pub const MAX_LANES: u32 = 0;
    pub const STATIC_SHARED: u32 = 1;
    pub const CONSTANT_BYTES: u32 = 2;
    pub const LOCAL_BYTES: u32 = 3;
    pub const USED_REGISTERS: u32 = 4;
    pub const PTX_VERSION: u32 = 5;
    pub const BINARY_VERSION: u32 = 6;
    pub const CACHE_MODE: u32 = 7;
    pub const MAX_DYNAMIC_SHARED: u32 = 8;
    pub const CARVEOUT: u32 = 9;
    pub const DEVICE_NODE_UPDATE: u32 = 16;
    pub const SHARED_MEMORY_MODE: u32 = 17;
}
