//! Nodes of graphs whose parameters HIP lays out in its own way.

use crate::memory::copy_3d;
use wavescope_cuda::abi::{Address, Dim3, Handle, In, Out, Res, returned};
use wavescope_cuda::entries;
use wavescope_cuda::guest::{FillParameters, KernelParameters, ready};

/// `hipKernelNodeParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct KernelNode {
    group: Dim3,
    extra: u64,
    function: u64,
    grid: Dim3,
    each: u64,
    dynamic_shared: u32,
}

/// `hipMemsetParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct FillNode {
    address: u64,
    element: u32,
    height: u64,
    pitch: u64,
    value: u32,
    width: u64,
}

/// `hipGraphInstantiateParams`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Instantiation {
    bad_node: Handle,
    flags: u64,
    result: u32,
    upload_stream: Handle,
}

fn kernel(node: In<KernelNode>) -> Res<KernelParameters> {
    let KernelNode { group, extra, function, grid, each, dynamic_shared } = node.get()?;
    Ok(KernelParameters { function, grid, group, dynamic_shared, each, extra })
}

fn fill(node: In<FillNode>) -> Res<FillParameters> {
    let FillNode { address, element, height, pitch, value, width } = node.get()?;
    Ok(FillParameters { address, pitch, value, element, shape: [width, height] })
}

fn kernel_of(node: Handle, out: Out<KernelNode>) -> Res {
    let KernelParameters { function, grid, group, dynamic_shared, each, extra } =
        returned(|it| cuda!(cudaGraphKernelNodeGetParams(node, it)))?;
    out.set(KernelNode { group, extra, function, grid, each, dynamic_shared })
}

fn fill_of(node: Handle, out: Out<FillNode>) -> Res {
    let FillParameters { address, pitch, value, element, shape: [width, height] } =
        returned(|it| cuda!(cudaGraphMemsetNodeGetParams(node, it)))?;
    out.set(FillNode { address, element, height, pitch, value, width })
}

/// Calls CUDA with a `hipGraphNodeParams`: a type, padding, and then that type's parameters.
fn with_node(node: In<[u64; 2]>, call: impl FnOnce(u64) -> Res) -> Res {
    #[repr(C)]
    struct Translated<T>([u64; 2], T);
    let (header, body) = (node.get()?, node.nth(1));
    match header[0] as u32 {
        0 => call(std::ptr::from_ref(&Translated(header, kernel(body.cast())?)) as u64),
        2 => call(std::ptr::from_ref(&Translated(header, fill(body.cast())?)) as u64),
        _ => call(node.address()),
    }
}

fn instantiate(created: Out<Handle>, graph: Handle, how: Out<Instantiation>) -> Res {
    const UPLOAD: u64 = 2;
    let asked = how.get()?;
    // Uploading only saves time later.
    let result = cuda!(cudaGraphInstantiateWithFlags(created, graph, asked.flags & !UPLOAD));
    how.set(Instantiation { bad_node: 0, result: result.is_err().into(), ..asked }).and(result)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        hipGraphAddKernelNode => |added: u64, graph: u64, after: u64, count: u64, it| {
            cuda!(cudaGraphAddKernelNode(added, graph, after, count, &kernel(it)?))
        },
        hipGraphKernelNodeGetParams => kernel_of,
        hipGraphKernelNodeSetParams => |node: u64, it| cuda!(cudaGraphKernelNodeSetParams(node, &kernel(it)?)),
        hipGraphExecKernelNodeSetParams => |executable: u64, node: u64, it| {
            cuda!(cudaGraphExecKernelNodeSetParams(executable, node, &kernel(it)?))
        },
        hipGraphAddMemsetNode => |added: u64, graph: u64, after: u64, count: u64, it| {
            cuda!(cudaGraphAddMemsetNode(added, graph, after, count, &fill(it)?))
        },
        hipGraphMemsetNodeGetParams => fill_of,
        hipGraphMemsetNodeSetParams => |node: u64, it| cuda!(cudaGraphMemsetNodeSetParams(node, &fill(it)?)),
        hipGraphExecMemsetNodeSetParams => |executable: u64, node: u64, it| {
            cuda!(cudaGraphExecMemsetNodeSetParams(executable, node, &fill(it)?))
        },
        hipDrvGraphAddMemcpyNode => |added: u64, graph: u64, after: u64, count: u64, it| {
            ready().and_then(|()| cuda!(cuGraphAddMemcpyNode(added, graph, after, count, &copy_3d(it)?, 0)))
        },
        hipGraphAddNode => |added: u64, graph: u64, after: u64, count: u64, it| {
            with_node(it, |it| cuda!(cudaGraphAddNode(added, graph, after, count, it)))
        },
        hipGraphNodeSetParams => |node: u64, it| with_node(it, |it| cuda!(cudaGraphNodeSetParams(node, it))),
        hipGraphExecNodeSetParams => |executable: u64, node: u64, it| {
            with_node(it, |it| cuda!(cudaGraphExecNodeSetParams(executable, node, it)))
        },
        hipGraphInstantiateWithParams => instantiate,
    }
}
