//! The one device, and its limits.

use crate::abi::{DEVICE, Handle, In, Info, Out, PLATFORM, Res};
use crate::platform::{self, version, versioned};
use opencl_sys::*;
use wavescope_findings::DeviceLimits;
use wavescope_opencl_c::{EXTENSIONS, FEATURES};
use wavescope_runtime::{process, software};

pub const SUB_GROUP_SIZE: usize = 32;
/// Of buffers and sub-buffers, in bytes: that of a `long16`.
pub const ALIGNMENT: u64 = 128;
pub const MAX_IMAGE_SIDE: usize = 16384;
pub const MAX_IMAGE_3D_SIDE: usize = 2048;
pub const MAX_IMAGE_LAYERS: usize = 2048;
pub const MAX_IMAGE_BUFFER: usize = 1 << 27;
pub const QUEUE_PROPERTIES: u64 =
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE;

const ATOMICS: u64 = CL_DEVICE_ATOMIC_ORDER_RELAXED
    | CL_DEVICE_ATOMIC_ORDER_ACQ_REL
    | CL_DEVICE_ATOMIC_ORDER_SEQ_CST
    | CL_DEVICE_ATOMIC_SCOPE_WORK_GROUP
    | CL_DEVICE_ATOMIC_SCOPE_DEVICE
    | CL_DEVICE_ATOMIC_SCOPE_ALL_DEVICES;
const ARITHMETIC: u64 = CL_FP_DENORM
    | CL_FP_INF_NAN
    | CL_FP_ROUND_TO_NEAREST
    | CL_FP_ROUND_TO_ZERO
    | CL_FP_ROUND_TO_INF
    | CL_FP_FMA;

fn limits() -> &'static DeviceLimits {
    &process::reporter().config().opencl.limits
}

pub fn max_group_size() -> usize {
    limits().group_size.unwrap_or(1024) as usize
}

pub fn local_memory() -> u64 {
    limits().local_memory.unwrap_or(64 << 10)
}

pub fn global_memory() -> u64 {
    limits().global_memory.unwrap_or_else(|| software::device().memory.capacity())
}

pub fn check(device: Handle) -> Res {
    require!(device == *DEVICE, CL_INVALID_DEVICE, "the device is not this driver's");
    Ok(())
}

/// A list of devices that may be left out.
pub fn check_list(count: u32, devices: In<Handle>) -> Res {
    require!(
        (count == 0) == devices.is_null(),
        CL_INVALID_VALUE,
        "`num_devices` is {count}, which does not fit the list of devices"
    );
    devices.list(count as usize).into_iter().try_for_each(check)
}

/// The device stands in for whichever kind the program wants, so that every program runs.
pub fn check_type(wanted: cl_device_type) -> Res {
    let ours = CL_DEVICE_TYPE_DEFAULT
        | CL_DEVICE_TYPE_CPU
        | CL_DEVICE_TYPE_GPU
        | CL_DEVICE_TYPE_ACCELERATOR;
    let is_known = wanted != 0 && wanted & !(ours | CL_DEVICE_TYPE_CUSTOM) == 0;
    require!(
        is_known || wanted == CL_DEVICE_TYPE_ALL,
        CL_INVALID_DEVICE_TYPE,
        "{wanted:#x} is no device type"
    );
    require!(wanted & ours != 0, CL_DEVICE_NOT_FOUND);
    Ok(())
}

pub fn ids(platform: Handle, wanted: u64, room: u32, devices: Out<Handle>, count: Out<u32>) -> Res {
    if platform != Handle::NULL {
        platform::check(platform)?;
    }
    check_type(wanted).inspect_err(|_| count.set(0))?;
    platform::list_one(*DEVICE, room, devices, count)
}

pub fn info(device: Handle, query: u32) -> Res<Info> {
    check(device)?;
    let numbers = || {
        (small_number(query).map(Info::of))
            .or_else(|| size(query).map(Info::of))
            .or_else(|| large_number(query).map(Info::of))
            .or_else(|| flag(query).map(Info::flag))
    };
    Ok(match query {
        CL_DEVICE_NAME => Info::text("wavescope software GPU"),
        CL_DEVICE_VENDOR => Info::text(platform::NAME),
        CL_DRIVER_VERSION => Info::text(env!("CARGO_PKG_VERSION")),
        CL_DEVICE_PROFILE => Info::text(platform::PROFILE),
        CL_DEVICE_VERSION => Info::text(platform::VERSION),
        CL_DEVICE_OPENCL_C_VERSION => Info::text("OpenCL C 1.2 "),
        CL_DEVICE_LATEST_CONFORMANCE_VERSION_PASSED => Info::text("v0000-01-01-00"),
        CL_DEVICE_BUILT_IN_KERNELS | CL_DEVICE_IL_VERSION => Info::text(""),
        CL_DEVICE_BUILT_IN_KERNELS_WITH_VERSION | CL_DEVICE_ILS_WITH_VERSION => versioned([]),
        CL_DEVICE_EXTENSIONS => Info::text(EXTENSIONS.join(" ")),
        CL_DEVICE_EXTENSIONS_WITH_VERSION => versioned(EXTENSIONS.map(|it| (it, version(1, 0)))),
        CL_DEVICE_OPENCL_C_FEATURES => versioned(FEATURES.map(|it| (it, version(3, 0)))),
        CL_DEVICE_OPENCL_C_ALL_VERSIONS => versioned(
            [(1, 0), (1, 1), (1, 2), (3, 0)]
                .map(|(major, minor)| ("OpenCL C", version(major, minor))),
        ),
        CL_DEVICE_PLATFORM => Info::of(*PLATFORM),
        CL_DEVICE_PARENT_DEVICE => Info::of(Handle::NULL),
        CL_DEVICE_PARTITION_PROPERTIES | CL_DEVICE_PARTITION_TYPE => Info::of(0isize),
        CL_DEVICE_MAX_WORK_ITEM_SIZES => Info::of([max_group_size(); 3]),
        _ => numbers().ok_or(error!(CL_INVALID_VALUE))?,
    })
}

fn small_number(query: u32) -> Option<u32> {
    Some(match query {
        CL_DEVICE_NUMERIC_VERSION => version(3, 0),
        CL_DEVICE_MAX_COMPUTE_UNITS => limits().compute_units.unwrap_or(4),
        CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS => 3,
        CL_DEVICE_MAX_CLOCK_FREQUENCY => 1000,
        CL_DEVICE_ADDRESS_BITS => 64,
        CL_DEVICE_MAX_READ_IMAGE_ARGS => 128,
        CL_DEVICE_MAX_WRITE_IMAGE_ARGS
        | CL_DEVICE_MAX_READ_WRITE_IMAGE_ARGS
        | CL_DEVICE_MAX_SAMPLERS
        | CL_DEVICE_MAX_CONSTANT_ARGS => 64,
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => 8 * ALIGNMENT as u32,
        CL_DEVICE_MIN_DATA_TYPE_ALIGN_SIZE | CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE => {
            ALIGNMENT as u32
        }
        CL_DEVICE_GLOBAL_MEM_CACHE_TYPE => CL_READ_WRITE_CACHE,
        CL_DEVICE_LOCAL_MEM_TYPE => CL_LOCAL,
        CL_DEVICE_MAX_NUM_SUB_GROUPS => max_group_size().div_ceil(SUB_GROUP_SIZE) as u32,
        CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR..=CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE
        | CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF
        | CL_DEVICE_NATIVE_VECTOR_WIDTH_CHAR..=CL_DEVICE_NATIVE_VECTOR_WIDTH_HALF
        | CL_DEVICE_REFERENCE_COUNT => 1,
        CL_DEVICE_VENDOR_ID
        | CL_DEVICE_PARTITION_MAX_SUB_DEVICES
        | CL_DEVICE_IMAGE_PITCH_ALIGNMENT
        | CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT
        | CL_DEVICE_QUEUE_ON_DEVICE_PREFERRED_SIZE..=CL_DEVICE_MAX_ON_DEVICE_EVENTS
        | CL_DEVICE_MAX_PIPE_ARGS..=CL_DEVICE_PREFERRED_LOCAL_ATOMIC_ALIGNMENT => 0,
        _ => return None,
    })
}

fn size(query: u32) -> Option<usize> {
    Some(match query {
        CL_DEVICE_MAX_WORK_GROUP_SIZE => max_group_size(),
        CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => SUB_GROUP_SIZE,
        CL_DEVICE_IMAGE2D_MAX_WIDTH | CL_DEVICE_IMAGE2D_MAX_HEIGHT => MAX_IMAGE_SIDE,
        CL_DEVICE_IMAGE3D_MAX_WIDTH..=CL_DEVICE_IMAGE3D_MAX_DEPTH => MAX_IMAGE_3D_SIDE,
        CL_DEVICE_IMAGE_MAX_ARRAY_SIZE => MAX_IMAGE_LAYERS,
        CL_DEVICE_IMAGE_MAX_BUFFER_SIZE => MAX_IMAGE_BUFFER,
        CL_DEVICE_MAX_PARAMETER_SIZE => 4096,
        CL_DEVICE_PROFILING_TIMER_RESOLUTION => 1,
        CL_DEVICE_PRINTF_BUFFER_SIZE => 8 << 20,
        CL_DEVICE_MAX_GLOBAL_VARIABLE_SIZE | CL_DEVICE_GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE => {
            64 << 20
        }
        _ => return None,
    })
}

fn large_number(query: u32) -> Option<u64> {
    Some(match query {
        CL_DEVICE_TYPE => CL_DEVICE_TYPE_GPU,
        CL_DEVICE_GLOBAL_MEM_SIZE | CL_DEVICE_MAX_MEM_ALLOC_SIZE => global_memory(),
        CL_DEVICE_GLOBAL_MEM_CACHE_SIZE => 1 << 20,
        CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE => limits().constant_memory.unwrap_or(64 << 10),
        CL_DEVICE_LOCAL_MEM_SIZE => local_memory(),
        // Some of libclc's functions flush the subnormals of `float`.
        CL_DEVICE_SINGLE_FP_CONFIG => {
            ARITHMETIC & !CL_FP_DENORM | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
        }
        CL_DEVICE_DOUBLE_FP_CONFIG | CL_DEVICE_HALF_FP_CONFIG => ARITHMETIC,
        CL_DEVICE_EXECUTION_CAPABILITIES => CL_EXEC_KERNEL,
        CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => QUEUE_PROPERTIES,
        CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES => ATOMICS,
        CL_DEVICE_ATOMIC_FENCE_CAPABILITIES => ATOMICS | CL_DEVICE_ATOMIC_SCOPE_WORK_ITEM,
        CL_DEVICE_PARTITION_AFFINITY_DOMAIN
        | CL_DEVICE_QUEUE_ON_DEVICE_PROPERTIES
        | CL_DEVICE_SVM_CAPABILITIES
        | CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES => 0,
        _ => return None,
    })
}

fn flag(query: u32) -> Option<bool> {
    match query {
        CL_DEVICE_IMAGE_SUPPORT
        | CL_DEVICE_ENDIAN_LITTLE
        | CL_DEVICE_AVAILABLE
        | CL_DEVICE_COMPILER_AVAILABLE
        | CL_DEVICE_LINKER_AVAILABLE
        | CL_DEVICE_PREFERRED_INTEROP_USER_SYNC
        | CL_DEVICE_SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
        | CL_DEVICE_WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT
        | CL_DEVICE_GENERIC_ADDRESS_SPACE_SUPPORT => Some(true),
        CL_DEVICE_ERROR_CORRECTION_SUPPORT
        | CL_DEVICE_HOST_UNIFIED_MEMORY
        | CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT
        | CL_DEVICE_PIPE_SUPPORT => Some(false),
        _ => None,
    }
}
