//! Functions that take the same arguments as one of CUDA's.

use wavescope_cuda::abi::{Address, Forward, Res};
use wavescope_cuda::guest::{cuda_entry, ready};
use wavescope_cuda::table_line;

/// Structures that are passed by value take up to seven of the words on the stack.
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
fn pass(
    forward: Forward,
    _: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64,
    _: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64,
) -> Res {
    ready()?;
    forward.call()
}

/// The first two lists have the names that follow `hip`, and also `cuda` or else `cu`.
macro_rules! twins {
    ($symbol:expr, $per_thread:expr; runtime: $($runtime:ident)*; driver: $($driver:ident)*; $($($name:ident)|+ => $target:ident,)*) => {
        match $symbol {
            $(concat!("hip", stringify!($runtime)) => {
                twins!(@ concat!("hip", stringify!($runtime)), concat!("cuda", stringify!($runtime)), $per_thread)
            })*
            $(concat!("hip", stringify!($driver)) => {
                twins!(@ concat!("hip", stringify!($driver)), concat!("cu", stringify!($driver)), $per_thread)
            })*
            $($(stringify!($name) => twins!(@ stringify!($name), stringify!($target), $per_thread),)+)*
            _ => None,
        }
    };
    (@ $name:expr, $target:expr, $per_thread:expr) => {
        table_line!(Wrapper, $name, cuda_entry, $target, pass, $per_thread)
    };
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    twins! { symbol, per_thread;
        runtime:
            GetDevice GetDeviceCount GetDeviceFlags SetDevice SetDeviceFlags ChooseDevice DeviceReset DeviceSynchronize
            DeviceCanAccessPeer DeviceEnablePeerAccess DeviceDisablePeerAccess DeviceGetPCIBusId DeviceGetByPCIBusId
            DeviceGetLimit DeviceSetLimit DeviceGetCacheConfig DeviceSetCacheConfig DeviceGetSharedMemConfig
            DeviceSetSharedMemConfig DeviceGetStreamPriorityRange ProfilerStart ProfilerStop

            StreamCreate StreamCreateWithFlags StreamCreateWithPriority StreamDestroy StreamSynchronize StreamQuery
            StreamWaitEvent StreamGetFlags StreamGetPriority StreamGetDevice StreamGetId StreamAddCallback
            StreamAttachMemAsync LaunchHostFunc
            EventCreate EventDestroy EventRecord EventRecordWithFlags EventSynchronize EventQuery EventElapsedTime

            Malloc MallocManaged MallocHost MallocPitch Malloc3D MallocAsync MallocFromPoolAsync FreeAsync
            HostRegister HostUnregister HostGetDevicePointer HostGetFlags MemGetInfo MemAdvise MemAdvise_v2
            MemPrefetchAsync MemPrefetchAsync_v2 GetSymbolAddress GetSymbolSize
            DeviceGetDefaultMemPool DeviceGetMemPool DeviceSetMemPool MemPoolCreate MemPoolDestroy MemPoolTrimTo
            MemPoolGetAttribute MemPoolSetAttribute MemPoolGetAccess MemPoolSetAccess
            IpcGetMemHandle IpcOpenMemHandle IpcCloseMemHandle IpcGetEventHandle IpcOpenEventHandle

            Memcpy2D Memcpy2DAsync Memcpy3D Memcpy3DAsync Memcpy3DPeer Memcpy3DPeerAsync MemcpyPeer MemcpyPeerAsync
            MemcpyToSymbol MemcpyToSymbolAsync MemcpyFromSymbol MemcpyFromSymbolAsync MemcpyBatchAsync
            Memset MemsetAsync Memset2D Memset2DAsync Memset3D Memset3DAsync

            LaunchKernel LaunchKernelExC GetFuncBySymbol FuncSetAttribute FuncSetCacheConfig
            FuncSetSharedMemConfig OccupancyMaxActiveBlocksPerMultiprocessor
            OccupancyMaxActiveBlocksPerMultiprocessorWithFlags OccupancyAvailableDynamicSMemPerBlock

            StreamBeginCapture StreamBeginCaptureToGraph StreamEndCapture StreamIsCapturing StreamGetCaptureInfo
            StreamGetCaptureInfo_v2 StreamUpdateCaptureDependencies ThreadExchangeStreamCaptureMode
            GraphCreate GraphDestroy GraphClone GraphNodeFindInClone GraphDestroyNode GraphNodeGetType GraphGetNodes
            GraphGetRootNodes GraphGetEdges GraphNodeGetDependencies GraphNodeGetDependentNodes GraphAddDependencies
            GraphRemoveDependencies GraphAddEmptyNode GraphAddChildGraphNode
            GraphAddHostNode GraphHostNodeGetParams GraphHostNodeSetParams GraphExecHostNodeSetParams
            GraphAddEventRecordNode GraphEventRecordNodeGetEvent GraphEventRecordNodeSetEvent GraphExecEventRecordNodeSetEvent
            GraphAddEventWaitNode GraphEventWaitNodeGetEvent GraphEventWaitNodeSetEvent GraphExecEventWaitNodeSetEvent
            GraphAddMemAllocNode GraphMemAllocNodeGetParams GraphAddMemFreeNode GraphMemFreeNodeGetParams
            GraphAddMemcpyNode GraphAddMemcpyNode1D GraphAddMemcpyNodeToSymbol GraphAddMemcpyNodeFromSymbol
            GraphMemcpyNodeSetParams GraphMemcpyNodeSetParams1D GraphMemcpyNodeSetParamsToSymbol
            GraphMemcpyNodeSetParamsFromSymbol GraphExecMemcpyNodeSetParams GraphExecMemcpyNodeSetParams1D
            GraphExecMemcpyNodeSetParamsToSymbol GraphExecMemcpyNodeSetParamsFromSymbol
            GraphKernelNodeGetAttribute GraphKernelNodeSetAttribute GraphNodeGetEnabled GraphNodeSetEnabled
            GraphInstantiateWithFlags GraphLaunch GraphUpload GraphExecDestroy GraphExecGetFlags
            DeviceGetGraphMemAttribute DeviceSetGraphMemAttribute DeviceGraphMemTrim
            UserObjectCreate UserObjectRetain UserObjectRelease GraphRetainUserObject GraphReleaseUserObject;
        driver:
            Init DeviceGet DeviceGetName DeviceGetUuid DeviceComputeCapability DevicePrimaryCtxRetain
            DevicePrimaryCtxGetState DevicePrimaryCtxSetFlags CtxGetCurrent CtxSetCurrent CtxPushCurrent CtxPopCurrent
            CtxGetDevice CtxGetFlags CtxSynchronize
            ModuleLoad ModuleLoadData ModuleLoadDataEx ModuleLoadFatBinary ModuleUnload ModuleGetFunction
            ModuleGetFunctionCount FuncGetAttribute
            LibraryLoadData LibraryLoadFromFile LibraryUnload LibraryGetKernel LibraryGetKernelCount LibraryGetModule
            LibraryEnumerateKernels LibraryGetGlobal KernelGetName KernelGetLibrary KernelGetFunction KernelGetParamInfo
            MemsetD8Async MemsetD16Async MemsetD32Async MemsetD2D8Async MemsetD2D16Async MemsetD2D32Async
            StreamWriteValue32 StreamWriteValue64 PointerSetAttribute
            MemAddressReserve MemAddressFree MemCreate MemRelease MemMap MemUnmap MemSetAccess MemGetAccess
            MemGetAllocationGranularity MemGetAllocationPropertiesFromHandle MemRetainAllocationHandle
            MemExportToShareableHandle MemImportFromShareableHandle
            GraphInstantiate GraphExecUpdate;

        hipChooseDeviceR0000 | hipChooseDeviceR0600 => cudaChooseDevice,
        hipDeviceTotalMem => cuDeviceTotalMem_v2,
        hipMemAllocHost => cudaMallocHost,
        hipMemAllocPitch => cudaMallocPitch,
        hipMemGetAddressRange => cuMemGetAddressRange_v2,
        hipMemcpyHtoD => cuMemcpyHtoD_v2,
        hipMemcpyDtoH => cuMemcpyDtoH_v2,
        hipMemcpyDtoD => cuMemcpyDtoD_v2,
        hipMemcpyHtoDAsync => cuMemcpyHtoDAsync_v2,
        hipMemcpyDtoHAsync => cuMemcpyDtoHAsync_v2,
        hipMemcpyDtoDAsync => cuMemcpyDtoDAsync_v2,
        hipMemsetD8 => cuMemsetD8_v2,
        hipMemsetD16 => cuMemsetD16_v2,
        hipMemsetD32 => cuMemsetD32_v2,
        hipMemsetD2D8 => cuMemsetD2D8_v2,
        hipMemsetD2D16 => cuMemsetD2D16_v2,
        hipMemsetD2D32 => cuMemsetD2D32_v2,
        hipModuleGetGlobal => cuModuleGetGlobal_v2,
        hipModuleLaunchKernel => cuLaunchKernel,
        hipModuleLaunchCooperativeKernel => cuLaunchCooperativeKernel,
        hipDrvLaunchKernelEx => cuLaunchKernelEx,
        hipModuleOccupancyMaxActiveBlocksPerMultiprocessor | hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
            => cuOccupancyMaxActiveBlocksPerMultiprocessor,
        hipDrvGraphAddMemFreeNode => cuGraphAddMemFreeNode,
    }
}
