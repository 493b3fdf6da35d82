//! Functions that take the same arguments as one of the driver's, and only need a context first.

use crate::abi::{Address, Forward, Res};

#[allow(clippy::too_many_arguments)]
pub fn pass(
    forward: Forward,
    _: u64,
    _: u64,
    _: u64,
    _: u64,
    _: u64,
    _: u64,
    _: u64,
    _: u64,
    _: u64,
) -> Res {
    super::ready()?;
    forward.call()
}

macro_rules! aliases {
    ($symbol:expr, $per_thread:expr; $($($name:ident)|+ => $target:ident,)*) => {
        match $symbol {
            $($(stringify!($name) => table_line!(
                Wrapper,
                stringify!($name),
                $crate::checked::entry,
                stringify!($target),
                $crate::cudart::alias::pass,
                $per_thread
            ),)+)*
            _ => None,
        }
    };
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    aliases! { symbol, per_thread;
        cudaDeviceSynchronize | cudaThreadSynchronize => cuCtxSynchronize,
        cudaDeviceGetAttribute => cuDeviceGetAttribute,
        cudaDeviceGetLimit | cudaThreadGetLimit => cuCtxGetLimit,
        cudaDeviceSetLimit | cudaThreadSetLimit => cuCtxSetLimit,
        cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig => cuCtxGetCacheConfig,
        cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig => cuCtxSetCacheConfig,
        cudaDeviceGetSharedMemConfig => cuCtxGetSharedMemConfig,
        cudaDeviceSetSharedMemConfig => cuCtxSetSharedMemConfig,
        cudaDeviceGetStreamPriorityRange => cuCtxGetStreamPriorityRange,
        cudaDeviceGetPCIBusId => cuDeviceGetPCIBusId,
        cudaDeviceGetByPCIBusId => cuDeviceGetByPCIBusId,
        cudaDeviceCanAccessPeer => cuDeviceCanAccessPeer,
        cudaDeviceGetP2PAttribute => cuDeviceGetP2PAttribute,
        cudaCtxResetPersistingL2Cache => cuCtxResetPersistingL2Cache,
        cudaDriverGetVersion => cuDriverGetVersion,
        cudaGetDevice => cuCtxGetDevice,
        cudaGetDeviceCount => cuDeviceGetCount,
        cudaGetDeviceFlags => cuCtxGetFlags,
        cudaProfilerStart => cuProfilerStart,
        cudaProfilerStop => cuProfilerStop,
        cudaLogsRegisterCallback => cuLogsRegisterCallback,
        cudaLogsUnregisterCallback => cuLogsUnregisterCallback,
        cudaLogsCurrent => cuLogsCurrent,
        cudaLogsDumpToFile => cuLogsDumpToFile,
        cudaLogsDumpToMemory => cuLogsDumpToMemory,
        cudaDeviceRegisterAsyncNotification => cuDeviceRegisterAsyncNotification,
        cudaDeviceUnregisterAsyncNotification => cuDeviceUnregisterAsyncNotification,
        cudaDeviceFlushGPUDirectRDMAWrites => cuFlushGPUDirectRDMAWrites,
        cudaDeviceGetNvSciSyncAttributes => cuDeviceGetNvSciSyncAttributes,
        cudaDeviceGetDevResource => cuDeviceGetDevResource,
        cudaStreamGetDevResource => cuStreamGetDevResource,

        cudaStreamCreateWithFlags => cuStreamCreate,
        cudaStreamCreateWithPriority => cuStreamCreateWithPriority,
        cudaStreamDestroy => cuStreamDestroy_v2,
        cudaStreamSynchronize => cuStreamSynchronize,
        cudaStreamQuery => cuStreamQuery,
        cudaStreamWaitEvent => cuStreamWaitEvent,
        cudaStreamGetFlags => cuStreamGetFlags,
        cudaStreamGetPriority => cuStreamGetPriority,
        cudaStreamGetId => cuStreamGetId,
        cudaStreamGetDevice => cuStreamGetDevice,
        cudaStreamGetAttribute => cuStreamGetAttribute,
        cudaStreamSetAttribute => cuStreamSetAttribute,
        cudaStreamCopyAttributes => cuStreamCopyAttributes,
        cudaStreamAttachMemAsync => cuStreamAttachMemAsync,
        cudaStreamAddCallback => cuStreamAddCallback,
        cudaLaunchHostFunc => cuLaunchHostFunc,
        cudaEventCreateWithFlags => cuEventCreate,
        cudaEventDestroy => cuEventDestroy_v2,
        cudaEventRecord => cuEventRecord,
        cudaEventRecordWithFlags => cuEventRecordWithFlags,
        cudaEventSynchronize => cuEventSynchronize,
        cudaEventQuery => cuEventQuery,
        cudaEventElapsedTime | cudaEventElapsedTime_v2 => cuEventElapsedTime_v2,

        cudaMallocHost => cuMemAllocHost_v2,
        cudaHostAlloc => cuMemHostAlloc,
        cudaFree => cuMemFree_v2,
        cudaFreeHost => cuMemFreeHost,
        cudaHostRegister => cuMemHostRegister_v2,
        cudaHostUnregister => cuMemHostUnregister,
        cudaHostGetDevicePointer => cuMemHostGetDevicePointer_v2,
        cudaHostGetFlags => cuMemHostGetFlags,
        cudaMemcpyBatchAsync => cuMemcpyBatchAsync,
        cudaMemcpyBatchAsync_v2 => cuMemcpyBatchAsync_v2,
        cudaMemGetInfo => cuMemGetInfo_v2,
        cudaMemAdvise => cuMemAdvise,
        cudaMemAdvise_v2 => cuMemAdvise_v2,
        cudaMemPrefetchAsync => cuMemPrefetchAsync,
        cudaMemPrefetchAsync_v2 => cuMemPrefetchAsync_v2,
        cudaMallocAsync => cuMemAllocAsync,
        cudaMallocFromPoolAsync => cuMemAllocFromPoolAsync,
        cudaFreeAsync => cuMemFreeAsync,
        cudaMemPoolCreate => cuMemPoolCreate,
        cudaMemPoolDestroy => cuMemPoolDestroy,
        cudaMemPoolGetAttribute => cuMemPoolGetAttribute,
        cudaMemPoolSetAttribute => cuMemPoolSetAttribute,
        cudaMemPoolGetAccess => cuMemPoolGetAccess,
        cudaMemPoolSetAccess => cuMemPoolSetAccess,
        cudaMemPoolTrimTo => cuMemPoolTrimTo,
        cudaMemPoolExportToShareableHandle => cuMemPoolExportToShareableHandle,
        cudaMemPoolImportFromShareableHandle => cuMemPoolImportFromShareableHandle,
        cudaMemPoolExportPointer => cuMemPoolExportPointer,
        cudaMemPoolImportPointer => cuMemPoolImportPointer,
        cudaMemGetDefaultMemPool => cuMemGetDefaultMemPool,
        cudaMemGetMemPool => cuMemGetMemPool,
        cudaMemSetMemPool => cuMemSetMemPool,
        cudaIpcGetMemHandle => cuIpcGetMemHandle,
        cudaIpcCloseMemHandle => cuIpcCloseMemHandle,
        cudaIpcGetEventHandle => cuIpcGetEventHandle,
        cudaDeviceGetDefaultMemPool => cuDeviceGetDefaultMemPool,
        cudaDeviceGetMemPool => cuDeviceGetMemPool,
        cudaDeviceSetMemPool => cuDeviceSetMemPool,

        cudaLibraryLoadData => cuLibraryLoadData,
        cudaLibraryLoadFromFile => cuLibraryLoadFromFile,
        cudaLibraryUnload => cuLibraryUnload,
        cudaLibraryGetKernel => cuLibraryGetKernel,
        cudaLibraryGetKernelCount => cuLibraryGetKernelCount,
        cudaLibraryEnumerateKernels => cuLibraryEnumerateKernels,
        cudaLibraryGetGlobal => cuLibraryGetGlobal,
        cudaLibraryGetManaged => cuLibraryGetManaged,
    }
}
