//! Building and inspecting the software device's graphs.

use super::parameters::AllocationParameters;
use super::work::{FillParameters, HostParameters, KernelParameters, KernelParameters2};
use super::{Graph, Node, Work, conditional, parameters, work};
use crate::abi::{Address, Error, Handle, In, Out, Res, Text, returned};
use crate::requests::{Attribute, Copy3D};
use crate::software::{Objects, new_handle};
use std::collections::BTreeMap;
use wavescope_findings::{Cause, Handle as HandleKind};
use wavescope_runtime::call::Site;

pub static GRAPHS: Objects<Graph> = Objects::new(HandleKind::Graph);
/// The graph of each node.
static OWNERS: Objects<Handle> = Objects::new(HandleKind::GraphNode);

fn no_node() -> Error {
    Error::INVALID_VALUE.because(Cause::BadHandle(HandleKind::GraphNode))
}

pub fn add_node(graph: Handle, after: Vec<Handle>, work: Work) -> Res<Handle> {
    let site = Site::current();
    let nodes = &mut GRAPHS.get(graph)?.nodes;
    if !after.iter().all(|before| nodes.contains_key(before)) {
        return Err(no_node());
    }
    let node = OWNERS.add(graph);
    nodes.insert(node, Node { work, site, after });
    Ok(node)
}

fn add(added: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, work: Work) -> Res {
    added.set(add_node(graph, after.slice(count)?.to_vec(), work)?)
}

fn with_node<T>(node: Handle, work: impl FnOnce(&mut Node) -> Res<T>) -> Res<T> {
    let graph = *OWNERS.get(node)?;
    work(GRAPHS.get(graph)?.nodes.get_mut(&node).ok_or_else(no_node)?)
}

fn set(node: Handle, work: Work) -> Res {
    with_node(node, |node| node.work.update(work))
}

fn get<T>(node: Handle, out: Out<T>, read: impl FnOnce(&Work) -> Option<T>) -> Res {
    with_node(node, |node| out.set(read(&node.work).ok_or(Error::INVALID_VALUE)?))
}

fn kernel_parameters(work: &Work) -> Option<KernelParameters> {
    if let Work::Kernel(kernel) = work { Some(kernel.parameters) } else { None }
}

fn set_attribute(node: Handle, id: u32, value: In<[u64; 8]>) -> Res {
    with_node(node, |node| {
        let Work::Kernel(kernel) = &mut node.work else { return Err(Error::INVALID_VALUE) };
        kernel.attributes.retain(|attribute| attribute.id != id);
        value.get().map(|value| kernel.attributes.push(Attribute { id, value }))
    })
}

fn copy_attributes(destination: Handle, source: Handle) -> Res {
    let attributes = with_node(source, |node| match &node.work {
        Work::Kernel(kernel) => Ok(kernel.attributes.clone()),
        _ => Err(Error::INVALID_VALUE),
    })?;
    with_node(destination, |node| {
        let Work::Kernel(kernel) = &mut node.work else { return Err(Error::INVALID_VALUE) };
        kernel.attributes = attributes;
        Ok(())
    })
}

fn write_dot_file(graph: Handle, path: &str) -> Res {
    let graph = GRAPHS.get(graph)?.clone();
    std::fs::write(path, super::dot::format_graph(&graph)).map_err(|_| Error::OPERATING_SYSTEM)
}

/// With no array, gives the count. Otherwise `count` is the array's length, and spare slots get null.
fn list(out: Out<Handle>, count: Out<usize>, nodes: Vec<Handle>) -> Res {
    if out.is_null() {
        return count.set(nodes.len());
    }
    let room = count.get()?;
    count.set(room.min(nodes.len()))?;
    out.set_all(nodes.into_iter().chain(std::iter::repeat(0)).take(room))
}

fn select(graph: Handle, is_wanted: impl Fn(&Node) -> bool) -> Res<Vec<Handle>> {
    Ok(GRAPHS
        .get(graph)?
        .nodes
        .iter()
        .filter(|(_, node)| is_wanted(node))
        .map(|(&handle, _)| handle)
        .collect())
}

fn dependencies(node: Handle, out: Out<Handle>, count: Out<usize>) -> Res {
    list(out, count, with_node(node, |node| Ok(node.after.clone()))?)
}

fn dependents(node: Handle, out: Out<Handle>, count: Out<usize>) -> Res {
    let graph = *OWNERS.get(node)?;
    list(out, count, select(graph, |other| other.after.contains(&node))?)
}

fn edges(graph: Handle, from: Out<Handle>, to: Out<Handle>, count: Out<usize>) -> Res {
    let graph = GRAPHS.get(graph)?;
    let edges =
        graph.nodes.iter().flat_map(|(&to, node)| node.after.iter().map(move |&from| (from, to)));
    let (sources, targets) = edges.unzip();
    list(from, count, sources).and_then(|()| list(to, count, targets))
}

/// Every edge here is of the default kind, which is all zeros.
fn with_edge_data(data: Out<u64>, count: Out<usize>, listed: Res) -> Res {
    listed?;
    if data.is_null() { Ok(()) } else { data.set_all(vec![0; count.get()?]) }
}

fn connect<const ADD: bool>(graph: Handle, from: In<Handle>, to: In<Handle>, count: usize) -> Res {
    let nodes = &mut GRAPHS.get(graph)?.nodes;
    for (from, to) in from.slice(count)?.iter().zip(to.slice(count)?) {
        nodes.get(from).ok_or_else(no_node)?;
        let after = &mut nodes.get_mut(to).ok_or_else(no_node)?.after;
        match after.iter().position(|before| before == from) {
            None if ADD => after.push(*from),
            Some(index) if !ADD => _ = after.remove(index),
            _ => return Err(Error::INVALID_VALUE),
        }
    }
    Ok(())
}

fn destroy_node(node: Handle) -> Res {
    let nodes = &mut GRAPHS.get(OWNERS.remove(node)?)?.nodes;
    nodes.remove(&node);
    nodes.values_mut().for_each(|other| other.after.retain(|&before| before != node));
    Ok(())
}

pub fn destroy(graph: Handle) -> Res {
    GRAPHS.remove(graph)?.nodes.keys().try_for_each(|&node| OWNERS.remove(node).map(drop))
}

fn clone(cloned: Out<Handle>, original: Handle) -> Res {
    let (Graph { nodes: original, objects, .. }, graph) =
        (GRAPHS.get(original)?.clone(), new_handle());
    let originals: BTreeMap<_, _> =
        original.keys().map(|&node| (node, OWNERS.add(graph))).collect();
    let renamed = |(handle, node): (Handle, Node)| {
        (
            originals[&handle],
            Node { after: node.after.iter().map(|it| originals[it]).collect(), ..node },
        )
    };
    let nodes = original.into_iter().map(renamed).collect();
    GRAPHS.all.lock().insert(graph, Graph { nodes, originals, objects });
    cloned.set(graph)
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuGraphCreate => |created: Out<Handle>| created.set(GRAPHS.add(Graph::default())),
        cuGraphDestroy => destroy,
        cuGraphClone => clone,
        cuGraphNodeFindInClone => |found: Out<Handle>, node, graph| {
            found.set(*GRAPHS.get(graph)?.originals.get(&node).ok_or_else(no_node)?)
        },
        cuGraphDestroyNode => destroy_node,

        cuGraphAddEmptyNode => |added, graph, after, count| add(added, graph, after, count, Work::Empty),
        cuGraphAddKernelNode => |added, graph, after, count, it: In<KernelParameters>| {
            add(added, graph, after, count, it.get()?.work()?)
        },
        cuGraphAddKernelNode_v2 => |added, graph, after, count, it: In<KernelParameters2>| {
            add(added, graph, after, count, it.get()?.work()?)
        },
        cuGraphAddMemcpyNode => |added, graph, after, count, it: In<Copy3D>| {
            add(added, graph, after, count, Work::Copy(it.get()?.transfer()))
        },
        cuGraphAddMemsetNode => |added, graph, after, count, it: In<FillParameters>| {
            add(added, graph, after, count, it.get()?.work()?)
        },
        cuGraphAddHostNode => |added, graph, after, count, it: In<HostParameters>| {
            add(added, graph, after, count, Work::Host(it.get()?))
        },
        cuGraphAddChildGraphNode => |added, graph, after, count, child| add(added, graph, after, count, parameters::child(child)?),
        cuGraphAddEventRecordNode => |added, graph, after, count, it| add(added, graph, after, count, Work::Record(it)),
        cuGraphAddEventWaitNode => |added, graph, after, count, it| add(added, graph, after, count, Work::Wait(it)),
        cuGraphAddMemAllocNode => |added, graph, after, count, it| add(added, graph, after, count, parameters::allocation(it)?),
        cuGraphAddNode => |added, graph, after, count, it| add(added, graph, after, count, parameters::work(it)?),
        cuGraphAddNode_v2 | cuGraphAddNode_v3 => |added, graph, after, _: u64, count, it| add(added, graph, after, count, parameters::work(it)?),
        cuGraphConditionalHandleCreate => conditional::create_handle,
        cuGraphAddMemFreeNode => |added, graph, after, count, it| add(added, graph, after, count, Work::Free(it)),

        cuGraphKernelNodeSetParams => |node, it: In<KernelParameters>| set(node, it.get()?.work()?),
        cuGraphKernelNodeSetParams_v2 => |node, it: In<KernelParameters2>| set(node, it.get()?.work()?),
        cuGraphNodeSetParams | cuGraphNodeSetParams_v2 => |node, it| set(node, parameters::work(it)?),
        cuGraphKernelNodeGetAttribute => |node, id: u32, out| get(node, out, |work| {
            let Work::Kernel(kernel) = work else { return None };
            Some(kernel.attributes.iter().find(|it| it.id == id).map_or([0; 8], |it| it.value))
        }),
        cuGraphKernelNodeSetAttribute => set_attribute,
        cuGraphKernelNodeCopyAttributes => copy_attributes,
        cuGraphMemcpyNodeSetParams => |node, it: In<Copy3D>| set(node, Work::Copy(it.get()?.transfer())),
        cuGraphMemsetNodeSetParams => |node, it: In<FillParameters>| set(node, it.get()?.work()?),
        cuGraphHostNodeSetParams => |node, it: In<HostParameters>| set(node, Work::Host(it.get()?)),
        cuGraphEventRecordNodeSetEvent => |node, event| set(node, Work::Record(event)),
        cuGraphEventWaitNodeSetEvent => |node, event| set(node, Work::Wait(event)),

        cuGraphNodeGetType => |node, out| get(node, out, |work| Some(work.kind())),
        cuGraphKernelNodeGetParams => |node, out| get(node, out, kernel_parameters),
        cuGraphKernelNodeGetParams_v2 => |node, out| get(node, out, |work| {
            kernel_parameters(work).map(|first| KernelParameters2 { first, kernel: first.function, context: 0 })
        }),
        cuGraphMemcpyNodeGetParams => |node, out| {
            get(node, out, |work| if let &Work::Copy(it) = work { Some(Copy3D::from(it)) } else { None })
        },
        cuGraphMemsetNodeGetParams => |node, out| {
            get(node, out, |work| if let &Work::Fill(it) = work { Some(FillParameters::of(it)) } else { None })
        },
        cuGraphHostNodeGetParams => |node, out| {
            get(node, out, |work| if let &Work::Host(it) = work { Some(it) } else { None })
        },
        cuGraphEventRecordNodeGetEvent | cuGraphEventWaitNodeGetEvent => |node, out| {
            get(node, out, |work| if let &(Work::Record(it) | Work::Wait(it)) = work { Some(it) } else { None })
        },

        cuGraphMemFreeNodeGetParams => |node, out| get(node, out, |work| if let &Work::Free(it) = work { Some(it) } else { None }),
        cuGraphMemAllocNodeGetParams => |node, out| get(node, out, |work| {
            let Work::Allocate(it) = work else { return None };
            Some(AllocationParameters { pool_and_access: [0; 13], size: it.size, address: it.address })
        }),
        // What is used and what is reserved are the same here, and nothing is kept to be trimmed.
        cuDeviceGetGraphMemAttribute => |_: i32, which: u32, bytes: Out<u64>| bytes.set(work::graph_memory()[which as usize % 2]),
        cuDeviceSetGraphMemAttribute => |_: i32, which: u32| {
            [1, 3].contains(&which).then(work::reset_most_graph_memory).ok_or(Error::INVALID_VALUE)
        },
        cuDeviceGraphMemTrim => |index: i32| returned::<i32>(|device| next!(cuDeviceGet(device, index))).map(drop),

        cuGraphNodeGetContainingGraph => |node, graph: Out<Handle>| graph.set(*OWNERS.get(node)?),
        cuGraphDebugDotPrint => |graph, path: Text| write_dot_file(graph, &path.string()?),
        cuGraphGetNodes => |graph, out, count| list(out, count, select(graph, |_| true)?),
        cuGraphGetRootNodes => |graph, out, count| list(out, count, select(graph, |node| node.after.is_empty())?),
        cuGraphGetEdges => edges,
        cuGraphGetEdges_v2 => |graph, from, to, data, count| with_edge_data(data, count, edges(graph, from, to, count)),
        cuGraphNodeGetDependencies => dependencies,
        cuGraphNodeGetDependencies_v2 => |node, out, data, count| with_edge_data(data, count, dependencies(node, out, count)),
        cuGraphNodeGetDependentNodes => dependents,
        cuGraphNodeGetDependentNodes_v2 => |node, out, data, count| with_edge_data(data, count, dependents(node, out, count)),
        cuGraphAddDependencies => connect::<true>,
        cuGraphAddDependencies_v2 => |graph, from, to, _: u64, count| connect::<true>(graph, from, to, count),
        cuGraphRemoveDependencies => connect::<false>,
        cuGraphRemoveDependencies_v2 => |graph, from, to, _: u64, count| connect::<false>(graph, from, to, count),
    }
}
