//! Follows the captures of NVIDIA's driver, and reads its graphs.

use super::work::{FillParameters, KernelParameters2};
use super::{CAPTURES, Graph, Node, Work};
use crate::abi::{Address, Forward, Handle, Out, Res, returned};
use crate::requests::{Attribute, Copy3D, MemoryType};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavescope_runtime::call::Site;

const HARMLESS: Work = Work::Opaque { may_launch: false };
const UNKNOWN: Work = Work::Opaque { may_launch: true };

pub fn is_captured(stream: Handle) -> bool {
    returned::<u32>(|status| next!(cuStreamIsCapturing(stream, status))) != Ok(0)
}

fn begin(forward: Forward, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64) -> Res {
    forward.call().map(|()| _ = CAPTURES.fetch_add(1, Relaxed))
}

fn end(forward: Forward, stream: Handle, _graph: u64) -> Res {
    let was_captured = is_captured(stream);
    let result = forward.call();
    if was_captured && !is_captured(stream) {
        super::capture_ended();
    }
    result
}

/// Asks for the length of a list of nodes, and then for the list.
fn list(ask: impl Fn(u64, Out<usize>) -> Res) -> Res<Vec<Handle>> {
    let mut nodes = vec![0; returned(|count| ask(0, count))?];
    let (start, length) = (nodes.as_mut_ptr() as u64, nodes.len());
    if length > 0 {
        returned(|count| count.set(length).and_then(|()| ask(start, count)))?;
    }
    Ok(nodes)
}

pub fn read(graph: Handle) -> Res<Graph> {
    let mut read = Graph::default();
    for node in list(|nodes, count| next!(cuGraphGetNodes(graph, nodes, count)))? {
        // This fails for edges that let kernels overlap, which only the driver can honour.
        let after = list(|nodes, count| next!(cuGraphNodeGetDependencies(node, nodes, count)));
        if after.is_err() {
            read.nodes.extend(opaque().nodes);
        }
        let (work, after) = (work(node).unwrap_or(UNKNOWN), after.unwrap_or_default());
        read.nodes.insert(node, Node { work, site: Site::current(), after });
    }
    Ok(read)
}

/// Stands for a graph that we cannot replay.
pub fn opaque() -> Graph {
    let node = Node { work: UNKNOWN, site: Site::current(), after: Vec::new() };
    Graph { nodes: [(0, node)].into(), ..Graph::default() }
}

fn work(node: Handle) -> Res<Work> {
    Ok(match returned::<u32>(|kind| next!(cuGraphNodeGetType(node, kind)))? {
        0 => kernel(node)?,
        1 => {
            let copy = returned::<Copy3D>(|copy| next!(cuGraphMemcpyNodeGetParams(node, copy)))?
                .transfer();
            let has_array = copy.0.iter().any(|&(_, memory)| memory == MemoryType::ARRAY);
            if has_array { HARMLESS } else { Work::Copy(copy) }
        }
        2 => returned::<FillParameters>(|fill| next!(cuGraphMemsetNodeGetParams(node, fill)))?
            .work()?,
        3 => Work::Host(returned(|call| next!(cuGraphHostNodeGetParams(node, call)))?),
        4 => Work::Child(Arc::new(read(returned(|child| {
            next!(cuGraphChildGraphNodeGetGraph(node, child))
        })?)?)),
        5 => Work::Empty,
        6 => Work::Wait(returned(|event| next!(cuGraphEventWaitNodeGetEvent(node, event)))?),
        7 => Work::Record(returned(|event| next!(cuGraphEventRecordNodeGetEvent(node, event)))?),
        8..=12 => HARMLESS, // semaphores, allocations and frees, memory operations
        _ => UNKNOWN,
    })
}

fn kernel(node: Handle) -> Res<Work> {
    let parameters: KernelParameters2 =
        returned(|out| next!(cuGraphKernelNodeGetParams_v2(node, out)))?;
    let mut work = parameters.work()?;
    for id in Attribute::KEPT_IN_GRAPHS {
        let value: Res<[u64; 8]> =
            returned(|value| next!(cuGraphKernelNodeGetAttribute(node, id, value)));
        if let (Work::Kernel(kernel), Ok(value)) = (&mut work, value)
            && value[0] as u32 != 0
        {
            kernel.attributes.push(Attribute { id, value });
        }
    }
    Ok(work)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuStreamBeginCapture | cuStreamBeginCapture_v2 | cuStreamBeginCaptureToGraph | cuStreamBeginRecaptureToGraph => begin,
        cuStreamEndCapture => end,
    }
}
