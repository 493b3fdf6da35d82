//! Launches, and queries about kernels.

use super::registry::kernel;
use crate::abi::numbers::function::SHARED_MEMORY_MODE;
use crate::abi::{Address, Dim3, Error, Handle, In, Out, Plain, Res, returned};
use crate::requests::{Attribute, LaunchConfig};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use wavescope_findings::{Cause, Quantity};

/// `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Config {
    grid: Dim3,
    group: Dim3,
    dynamic_shared: u64,
    stream: Handle,
    attributes: In<Attribute>,
    attribute_count: u32,
}

/// The fields of `cudaFuncAttributes`. Before CUDA 13.5, the last ones may be reserved words.
#[repr(C)]
struct FunctionAttributes {
    /// Shared, constant and local bytes.
    sizes: [u64; 3],
    rest: [u32; 15],
}

thread_local! {
    /// What stands between `<<<` and `>>>`. A launch's arguments may launch too, hence a stack.
    static PENDING: ManuallyDrop<RefCell<Vec<Config>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Config {
    fn for_driver(self) -> LaunchConfig {
        let Config { grid, group, stream, attributes, attribute_count, .. } = self;
        let dynamic_shared = self.dynamic_shared.try_into().unwrap_or(u32::MAX);
        LaunchConfig { grid, group, dynamic_shared, stream, attributes, attribute_count }
    }

    fn new(grid: Dim3, group: Dim3, dynamic_shared: u64, stream: Handle) -> Config {
        Config { grid, group, dynamic_shared, stream, attributes: In::at(0), attribute_count: 0 }
    }
}

pub fn push(grid: Dim3, group: Dim3, dynamic_shared: u64, stream: Handle) -> Plain<u32> {
    PENDING.with(|pending| {
        pending.borrow_mut().push(Config::new(grid, group, dynamic_shared, stream))
    });
    Plain(0)
}

pub fn pop(
    grid: Out<Dim3>,
    group: Out<Dim3>,
    dynamic_shared: Out<u64>,
    stream: Out<Handle>,
) -> Res {
    let config =
        PENDING.with(|pending| pending.borrow_mut().pop()).ok_or(Error::MISSING_CONFIGURATION)?;
    grid.set(config.grid).and(group.set(config.group))?;
    dynamic_shared.set(config.dynamic_shared).and(stream.set(config.stream))
}

/// CUDA 12 has an error of its own for a launch of the wrong shape.
fn launch_as<const OLD: bool>(config: Config, function: u64, arguments: u64) -> Res {
    let config = config.for_driver();
    driver!(cuLaunchKernelEx(&config, kernel(function)?, arguments, 0)).map_err(|error| match error
        .cause()
    {
        Some(Cause::OverLimit {
            quantity: Quantity::DynamicShared | Quantity::ResidentGroups,
            ..
        }) => error,
        Some(Cause::OverLimit { .. } | Cause::EmptyLaunch) if OLD => Error::INVALID_CONFIGURATION,
        _ => error,
    })
}

fn launch<const OLD: bool>(
    function: u64,
    grid: Dim3,
    group: Dim3,
    arguments: u64,
    shared: u64,
    stream: Handle,
) -> Res {
    launch_as::<OLD>(Config::new(grid, group, shared, stream), function, arguments)
}

fn launch_cooperative<const OLD: bool>(
    function: u64,
    grid: Dim3,
    group: Dim3,
    arguments: u64,
    shared: u64,
    stream: Handle,
) -> Res {
    let attribute = Attribute::cooperative();
    let attributes = In::at(&raw const attribute as u64);
    let config =
        Config { attributes, attribute_count: 1, ..Config::new(grid, group, shared, stream) };
    launch_as::<OLD>(config, function, arguments)
}

fn attributes(out: Out<FunctionAttributes>, function: u64) -> Res {
    let kernel = kernel(function)?;
    let mut all = [0; 18];
    for (which, value) in all.iter_mut().enumerate() {
        *value = returned(|value| driver!(cuFuncGetAttribute(value, which, kernel)))?;
    }
    // The driver numbers them in the structure's order, except for attributes 0, 14 and 15.
    all[..4].rotate_left(1);
    all.swap(14, 15);
    let [shared, constant, local, rest @ ..] = all;
    out.set(FunctionAttributes { sizes: [shared, constant, local].map(u64::from), rest })
}

fn set_attribute(function: u64, attribute: u32, value: i32) -> Res {
    /// `cudaFuncAttributeSharedMemoryMode`, the first that the driver numbers differently.
    const RUNTIME_SHARED_MEMORY_MODE: u32 = 16;
    let attribute = match attribute {
        RUNTIME_SHARED_MEMORY_MODE => SHARED_MEMORY_MODE,
        ..RUNTIME_SHARED_MEMORY_MODE => attribute,
        _ => attribute.saturating_add(SHARED_MEMORY_MODE - RUNTIME_SHARED_MEMORY_MODE),
    };
    driver!(cuFuncSetAttribute(kernel(function)?, attribute, value))
}

pub fn launch_entry<const OLD: bool>(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaLaunchKernel | __cudaLaunchKernel => launch::<OLD>,
        cudaLaunchCooperativeKernel => launch_cooperative::<OLD>,
        cudaLaunchKernelExC => |config: In<Config>, function, arguments| launch_as::<OLD>(config.get()?, function, arguments),
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        __cudaPushCallConfiguration => push,
        __cudaPopCallConfiguration => pop,
        cudaFuncGetAttributes => attributes,
        cudaFuncSetAttribute | cudaKernelSetAttributeForDevice => set_attribute,
        cudaFuncSetCacheConfig | cudaFuncSetSharedMemConfig => |function, choice: u32| {
            driver!(cuFuncSetCacheConfig(kernel(function)?, choice))
        },
        cudaFuncGetName => |name: u64, function| driver!(cuFuncGetName(name, kernel(function)?)),
        cudaFuncGetParamCount => |function, count: u64| driver!(cuFuncGetParamCount(kernel(function)?, count)),
        cudaFuncGetParamInfo => |function, index: u64, offset: u64, size: u64| {
            driver!(cuFuncGetParamInfo(kernel(function)?, index, offset, size))
        },
        cudaOccupancyMaxActiveBlocksPerMultiprocessor | cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags => {
            |groups: u64, function, lanes: i32, shared: u64| {
                driver!(cuOccupancyMaxActiveBlocksPerMultiprocessor(groups, kernel(function)?, lanes, shared))
            }
        },
        cudaOccupancyMaxPotentialClusterSize => |size: u64, function, config: In<Config>| {
            driver!(cuOccupancyMaxPotentialClusterSize(size, kernel(function)?, &config.get()?.for_driver()))
        },
        cudaOccupancyMaxActiveClusters => |count: u64, function, config: In<Config>| {
            driver!(cuOccupancyMaxActiveClusters(count, kernel(function)?, &config.get()?.for_driver()))
        },
        cudaOccupancyAvailableDynamicSMemPerBlock => |bytes: u64, function, groups: i32, lanes: i32| {
            driver!(cuOccupancyAvailableDynamicSMemPerBlock(bytes, kernel(function)?, groups, lanes))
        },
    }
}
