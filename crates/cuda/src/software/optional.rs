//! Optional features that the software GPU lacks. The calls with which a program detects or
//! enables one return `NOT_SUPPORTED`, as on a GPU without it. The calls that use one fail the run.

use super::device;
use crate::abi::probe::refuse_probe;
use crate::abi::{Address, Error, Out, Res};

fn refuse_feature() -> Res {
    Err(refuse_probe(Error::NOT_SUPPORTED))
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuDeviceGetExecAffinitySupport => |is_supported: Out<i32>, _: u32, index| {
            device::check(index).and_then(|()| is_supported.set(0))
        },
        // Partitions of a device.
        cuCtxGetExecAffinity | cuDeviceGetDevResource | cuCtxGetDevResource | cuStreamGetDevResource => refuse_feature,
        // Multicast and fabrics.
        cuMulticastGetGranularity | cuMulticastCreate | cuDeviceGetFabricClusterUuid | cuDeviceGetCliqueCount
            | cuDeviceGetCliqueInfo | cuLogicalEndpointGetLimits | cuLogicalEndpointIdReserve => refuse_feature,
        // Native atomics over a link to the host or to a peer.
        cuDeviceGetHostAtomicCapabilities | cuDeviceGetP2PAtomicCapabilities => refuse_feature,
        // Sharing with other drivers.
        cuDeviceGetLuid | cuDeviceGetNvSciSyncAttributes | cuMemGetHandleForAddressRange
            | cuFlushGPUDirectRDMAWrites => refuse_feature,
        // Notifications, core dumps, checkpoints and the profiler's configuration.
        cuDeviceRegisterAsyncNotification | cuDeviceUnregisterAsyncNotification | cuCoredumpGetAttribute
            | cuCoredumpGetAttributeGlobal | cuCoredumpSetAttribute | cuCoredumpSetAttributeGlobal
            | cuCoredumpRegisterStartCallback | cuCoredumpRegisterCompleteCallback
            | cuCoredumpDeregisterStartCallback | cuCoredumpDeregisterCompleteCallback
            | cuCheckpointProcessGetState | cuProfilerInitialize => refuse_feature,
    }
}
