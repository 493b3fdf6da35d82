//! Our stand-in for the CUDA runtime API, written on the driver API as a program could write it.

#[macro_use]
mod alias;
mod arrays;
mod device;
pub mod driver_arrays;
mod graph;
pub mod launch;
mod memory;
mod observed;
pub mod properties;
pub mod registry;
mod textures;
mod transfer;

pub use arrays::array_memory;
pub use observed::{observe, observed_function};

use crate::abi::{Address, Handle, Res, entry::split_symbol, returned};

/// CUDA 13 gave some functions the meaning that their `_v2` had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuntimeVersion {
    Twelve,
    Thirteen,
}

const REVISED_IN_13: [(&str, &str); 12] = [
    ("cudaGraphAddNode", "cudaGraphAddNode_v2"),
    ("cudaMemcpyBatchAsync", "cudaMemcpyBatchAsync_v2"),
    ("cudaMemcpy3DBatchAsync", "cudaMemcpy3DBatchAsync_v2"),
    ("cudaMemAdvise", "cudaMemAdvise_v2"),
    ("cudaMemPrefetchAsync", "cudaMemPrefetchAsync_v2"),
    ("cudaGraphAddDependencies", "cudaGraphAddDependencies_v2"),
    ("cudaGraphRemoveDependencies", "cudaGraphRemoveDependencies_v2"),
    ("cudaGraphGetEdges", "cudaGraphGetEdges_v2"),
    ("cudaGraphNodeGetDependencies", "cudaGraphNodeGetDependencies_v2"),
    ("cudaGraphNodeGetDependentNodes", "cudaGraphNodeGetDependentNodes_v2"),
    ("cudaStreamGetCaptureInfo", "cudaStreamGetCaptureInfo_v3"),
    ("cudaStreamUpdateCaptureDependencies", "cudaStreamUpdateCaptureDependencies_v2"),
];

/// Our function for a symbol of the runtime.
pub fn runtime_entry(symbol: &str, version: RuntimeVersion) -> Option<Address> {
    let (symbol, per_thread) = split_symbol(symbol);
    entry(symbol, per_thread, version)
}

pub fn entry(symbol: &str, per_thread: bool, version: RuntimeVersion) -> Option<Address> {
    let revised =
        REVISED_IN_13.iter().find(|(old, _)| version == RuntimeVersion::Thirteen && *old == symbol);
    let symbol = revised.map_or(symbol, |(_, new)| new);
    let tables = [
        alias::entry,
        arrays::entry,
        device::entry,
        graph::entry,
        launch::entry,
        memory::entry,
        registry::entry,
        textures::entry,
        transfer::entry,
    ];
    let versioned = match version {
        RuntimeVersion::Twelve => {
            [device::versioned_entry::<12_080>, properties::entry_12, launch::launch_entry::<true>]
        }
        RuntimeVersion::Thirteen => {
            [device::versioned_entry::<13_000>, properties::entry_13, launch::launch_entry::<false>]
        }
    };
    tables.iter().chain(&versioned).find_map(|table| table(symbol, per_thread))
}

/// Makes the primary context current, unless the thread has a context.
pub fn ready() -> Res {
    if returned::<Handle>(|context| driver!(cuCtxGetCurrent(context)))
        .is_ok_and(|context| context != 0)
    {
        return Ok(());
    }
    device::choose_default()
}
