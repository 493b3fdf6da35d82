//! Graphs and stream capture. Only kernel and copy nodes differ from the driver's.

use super::transfer::{Parameters3D, from_symbol, linear, to_symbol};
use super::{ready, registry};
use crate::abi::{Address, Handle, In, Out, Res, entry::fail_call, returned};
use crate::checked::{KernelParameters, KernelParameters2};
use crate::requests::Copy3D;

fn for_driver(parameters: In<KernelParameters>) -> Res<KernelParameters> {
    let parameters = parameters.get()?;
    Ok(KernelParameters { function: registry::kernel(parameters.function)?, ..parameters })
}

fn kernel_parameters(node: Handle, out: Out<KernelParameters>) -> Res {
    driver!(cuGraphKernelNodeGetParams(node, out))?;
    let parameters = out.get()?;
    out.set(KernelParameters {
        function: registry::host_function(parameters.function),
        ..parameters
    })
}

/// `place` is where the handle goes, the graph, and the dependencies with their count.
fn add_copy([added, graph, after, count]: [u64; 4], copy: Copy3D) -> Res {
    ready().and_then(|()| driver!(cuGraphAddMemcpyNode(added, graph, after, count, &copy, 0)))
}

fn set_copy(node: Handle, copy: Copy3D) -> Res {
    driver!(cuGraphMemcpyNodeSetParams(node, &copy))
}

fn update_copy(executable: Handle, node: Handle, copy: Copy3D) -> Res {
    driver!(cuGraphExecMemcpyNodeSetParams(executable, node, &copy, 0))
}

/// Calls the driver with a `cudaGraphNodeParams`, which differs from its own for kernels and copies.
fn with_node(parameters: In<[u64; 2]>, call: impl FnOnce(u64) -> Res) -> Res {
    #[repr(C)]
    struct Translated<T>([u64; 2], T);
    ready()?;
    let (header, body) = (parameters.get()?, parameters.nth(1));
    match header[0] as u32 {
        0 => call(std::ptr::from_ref(&Translated(
            header,
            KernelParameters2 { first: for_driver(body.cast())?, kernel: 0, context: 0 },
        )) as u64),
        1 => {
            let copy = body.nth(1).cast::<Parameters3D>().get()?.for_driver()?;
            call(std::ptr::from_ref(&Translated(header, Translated([0; 2], copy))) as u64)
        }
        _ => call(parameters.address()),
    }
}

fn add_node([added, graph, after, count]: [u64; 4], parameters: In<[u64; 2]>) -> Res {
    with_node(parameters, |it| driver!(cuGraphAddNode(added, graph, after, count, it)))
}

/// Edges with data, which let a kernel start early, are not supported.
fn add_node_with_edges(
    added: u64,
    graph: u64,
    after: u64,
    edges: In<u64>,
    count: u64,
    parameters: In<[u64; 2]>,
) -> Res {
    if !edges.is_null() && edges.slice(count as usize)?.iter().any(|&data| data != 0) {
        return Err(fail_call());
    }
    add_node([added, graph, after, count], parameters)
}

fn translated(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cudaGraphAddNode => |added, graph, after, count, it| add_node([added, graph, after, count], it),
        cudaGraphAddNode_v2 => add_node_with_edges,
        cudaGraphNodeSetParams => |node: u64, it| with_node(it, |it| driver!(cuGraphNodeSetParams(node, it))),
        cudaGraphExecNodeSetParams => |executable: u64, node: u64, it| {
            with_node(it, |it| driver!(cuGraphExecNodeSetParams(executable, node, it)))
        },
        cudaGraphConditionalHandleCreate => |created: u64, graph: u64, default: u32, flags: u32| {
            ready().and_then(|()| driver!(cuGraphConditionalHandleCreate(created, graph, 0, default, flags)))
        },
        cudaGraphMemcpyNodeSetParamsToSymbol => |node, to, from, bytes, offset, kind| set_copy(node, to_symbol(to, from, bytes, offset, kind)?),
        cudaGraphMemcpyNodeSetParamsFromSymbol => |node, to, from, bytes, offset, kind| set_copy(node, from_symbol(to, from, bytes, offset, kind)?),
        cudaGraphExecMemcpyNodeSetParamsToSymbol => |executable, node, to, from, bytes, offset, kind| {
            update_copy(executable, node, to_symbol(to, from, bytes, offset, kind)?)
        },
        cudaGraphExecMemcpyNodeSetParamsFromSymbol => |executable, node, to, from, bytes, offset, kind| {
            update_copy(executable, node, from_symbol(to, from, bytes, offset, kind)?)
        },
        cudaGraphAddKernelNode => |added: u64, graph: u64, after: u64, count: u64, it| {
            driver!(cuGraphAddKernelNode(added, graph, after, count, &for_driver(it)?))
        },
        cudaGraphKernelNodeGetParams => kernel_parameters,
        cudaGraphKernelNodeSetParams => |node: u64, it| driver!(cuGraphKernelNodeSetParams(node, &for_driver(it)?)),
        cudaGraphExecKernelNodeSetParams => |executable: u64, node: u64, it| {
            driver!(cuGraphExecKernelNodeSetParams(executable, node, &for_driver(it)?))
        },
        cudaGraphAddMemcpyNode => |added, graph, after, count, it: In<Parameters3D>| {
            add_copy([added, graph, after, count], it.get()?.for_driver()?)
        },
        cudaGraphAddMemcpyNode1D => |added, graph, after, count, to, from, bytes, kind| {
            add_copy([added, graph, after, count], linear(to, from, bytes, kind)?)
        },
        cudaGraphAddMemcpyNodeToSymbol => |added, graph, after, count, to, from, bytes, offset, kind| {
            add_copy([added, graph, after, count], to_symbol(to, from, bytes, offset, kind)?)
        },
        cudaGraphAddMemcpyNodeFromSymbol => |added, graph, after, count, to, from, bytes, offset, kind| {
            add_copy([added, graph, after, count], from_symbol(to, from, bytes, offset, kind)?)
        },
        cudaGraphMemcpyNodeGetParams => |node: Handle, parameters: Out<Parameters3D>| {
            parameters.set(Parameters3D::from_driver(returned(|copy| driver!(cuGraphMemcpyNodeGetParams(node, copy)))?))
        },
        cudaGraphMemcpyNodeSetParams => |node, it: In<Parameters3D>| set_copy(node, it.get()?.for_driver()?),
        cudaGraphMemcpyNodeSetParams1D => |node, to, from, bytes, kind| set_copy(node, linear(to, from, bytes, kind)?),
        cudaGraphExecMemcpyNodeSetParams => |executable, node, it: In<Parameters3D>| {
            update_copy(executable, node, it.get()?.for_driver()?)
        },
        cudaGraphExecMemcpyNodeSetParams1D => |executable, node, to, from, bytes, kind| {
            update_copy(executable, node, linear(to, from, bytes, kind)?)
        },
    }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    translated(symbol, per_thread).or_else(|| {
        aliases! { symbol, per_thread;
            cudaStreamBeginCapture => cuStreamBeginCapture_v2,
            cudaStreamBeginCaptureToGraph => cuStreamBeginCaptureToGraph,
            cudaStreamEndCapture => cuStreamEndCapture,
            cudaStreamIsCapturing => cuStreamIsCapturing,
            cudaStreamGetCaptureInfo => cuStreamGetCaptureInfo,
            cudaStreamGetCaptureInfo_v2 => cuStreamGetCaptureInfo_v2,
            cudaStreamGetCaptureInfo_v3 => cuStreamGetCaptureInfo_v3,
            cudaStreamUpdateCaptureDependencies => cuStreamUpdateCaptureDependencies,
            cudaStreamUpdateCaptureDependencies_v2 => cuStreamUpdateCaptureDependencies_v2,
            cudaThreadExchangeStreamCaptureMode => cuThreadExchangeStreamCaptureMode,
            cudaGraphCreate => cuGraphCreate,
            cudaGraphDestroy => cuGraphDestroy,
            cudaGraphKernelNodeGetAttribute => cuGraphKernelNodeGetAttribute,
            cudaGraphMemAllocNodeGetParams => cuGraphMemAllocNodeGetParams,
            cudaGraphMemFreeNodeGetParams => cuGraphMemFreeNodeGetParams,
            cudaDeviceGetGraphMemAttribute => cuDeviceGetGraphMemAttribute,
            cudaDeviceSetGraphMemAttribute => cuDeviceSetGraphMemAttribute,
            cudaDeviceGraphMemTrim => cuDeviceGraphMemTrim,
            cudaUserObjectCreate => cuUserObjectCreate,
            cudaUserObjectRetain => cuUserObjectRetain,
            cudaUserObjectRelease => cuUserObjectRelease,
            cudaGraphRetainUserObject => cuGraphRetainUserObject,
            cudaGraphReleaseUserObject => cuGraphReleaseUserObject,
            cudaGraphDebugDotPrint => cuGraphDebugDotPrint,
            cudaGraphKernelNodeCopyAttributes => cuGraphKernelNodeCopyAttributes,
            cudaGraphNodeGetContainingGraph => cuGraphNodeGetContainingGraph,
            cudaGraphClone => cuGraphClone,
            cudaGraphNodeFindInClone => cuGraphNodeFindInClone,
            cudaGraphDestroyNode => cuGraphDestroyNode,
            cudaGraphAddEmptyNode => cuGraphAddEmptyNode,
            cudaGraphAddMemsetNode => cuGraphAddMemsetNode,
            cudaGraphAddHostNode => cuGraphAddHostNode,
            cudaGraphAddChildGraphNode => cuGraphAddChildGraphNode,
            cudaGraphAddEventRecordNode => cuGraphAddEventRecordNode,
            cudaGraphAddEventWaitNode => cuGraphAddEventWaitNode,
            cudaGraphAddMemAllocNode => cuGraphAddMemAllocNode,
            cudaGraphAddMemFreeNode => cuGraphAddMemFreeNode,
            cudaGraphKernelNodeSetAttribute => cuGraphKernelNodeSetAttribute,
            cudaGraphMemsetNodeSetParams => cuGraphMemsetNodeSetParams,
            cudaGraphMemsetNodeGetParams => cuGraphMemsetNodeGetParams,
            cudaGraphHostNodeSetParams => cuGraphHostNodeSetParams,
            cudaGraphHostNodeGetParams => cuGraphHostNodeGetParams,
            cudaGraphEventRecordNodeSetEvent => cuGraphEventRecordNodeSetEvent,
            cudaGraphEventRecordNodeGetEvent => cuGraphEventRecordNodeGetEvent,
            cudaGraphEventWaitNodeSetEvent => cuGraphEventWaitNodeSetEvent,
            cudaGraphEventWaitNodeGetEvent => cuGraphEventWaitNodeGetEvent,
            cudaGraphNodeGetType => cuGraphNodeGetType,
            cudaGraphGetNodes => cuGraphGetNodes,
            cudaGraphGetRootNodes => cuGraphGetRootNodes,
            cudaGraphGetEdges => cuGraphGetEdges,
            cudaGraphGetEdges_v2 => cuGraphGetEdges_v2,
            cudaGraphNodeGetDependencies => cuGraphNodeGetDependencies,
            cudaGraphNodeGetDependencies_v2 => cuGraphNodeGetDependencies_v2,
            cudaGraphNodeGetDependentNodes => cuGraphNodeGetDependentNodes,
            cudaGraphNodeGetDependentNodes_v2 => cuGraphNodeGetDependentNodes_v2,
            cudaGraphAddDependencies => cuGraphAddDependencies,
            cudaGraphAddDependencies_v2 => cuGraphAddDependencies_v2,
            cudaGraphRemoveDependencies => cuGraphRemoveDependencies,
            cudaGraphRemoveDependencies_v2 => cuGraphRemoveDependencies_v2,
            cudaGraphInstantiateWithFlags => cuGraphInstantiateWithFlags,
            cudaGraphInstantiateWithParams => cuGraphInstantiateWithParams,
            cudaGraphLaunch => cuGraphLaunch,
            cudaGraphUpload => cuGraphUpload,
            cudaGraphExecDestroy => cuGraphExecDestroy,
            cudaGraphExecGetFlags => cuGraphExecGetFlags,
            cudaGraphExecMemsetNodeSetParams => cuGraphExecMemsetNodeSetParams,
            cudaGraphExecHostNodeSetParams => cuGraphExecHostNodeSetParams,
            cudaGraphExecEventRecordNodeSetEvent => cuGraphExecEventRecordNodeSetEvent,
            cudaGraphExecEventWaitNodeSetEvent => cuGraphExecEventWaitNodeSetEvent,
            cudaGraphNodeSetEnabled => cuGraphNodeSetEnabled,
            cudaGraphNodeGetEnabled => cuGraphNodeGetEnabled,
            cudaGraphInstantiate => cuGraphInstantiateWithFlags,
            cudaGraphExecUpdate => cuGraphExecUpdate_v2,
        }
    })
}
