//! Instantiated graphs. With NVIDIA's driver each call goes there first, and is then mirrored.

use super::super::kernels::{checker, launch_unchecked};
use super::parameters::{self, Header};
use super::plan::{Plan, Resources, Step};
use super::work::{FillParameters, HostParameters, KernelParameters, KernelParameters2};
use super::{Work, edit, is_native, native};
use crate::abi::{Address, Error, Forward, Handle, In, Out, Res, entry::fail_call};
use crate::requests::Copy3D;
use crate::software::{Objects, new_handle};
use parking_lot::Mutex;
use std::sync::Arc;
use wavescope_findings::{Handle as HandleKind, Unchecked};

/// Names the event that marks the end of the latest launch.
const LAST_LAUNCH: usize = usize::MAX;
const TOPOLOGY_CHANGED: u32 = 2;

struct Executable {
    plan: Plan,
    resources: Resources,
    flags: u64,
    /// It was changed in a way that only NVIDIA's driver knows.
    is_opaque: bool,
}

/// `CUDA_GRAPH_INSTANTIATE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Instantiation {
    flags: u64,
    upload_stream: Handle,
    bad_node: Handle,
    result: u32,
}

static EXECUTABLES: Objects<Arc<Mutex<Executable>>> = Objects::new(HandleKind::Graph);

fn with<T>(handle: Handle, work: impl FnOnce(&mut Executable) -> Res<T>) -> Res<T> {
    let executable = EXECUTABLES.get(handle)?.clone();
    work(&mut executable.lock())
}

fn natively(forward: Forward) -> Res {
    if is_native() { forward.call() } else { Ok(()) }
}

fn plan_of(graph: Handle) -> Res<Plan> {
    let graph = match is_native() {
        true => native::read(graph).unwrap_or_else(|_| native::opaque()),
        false => edit::GRAPHS.get(graph)?.clone(),
    };
    Plan::new(&graph)
}

fn instantiate(forward: Forward, created: Out<Handle>, graph: Handle, flags: u64) -> Res {
    natively(forward)?;
    let executable = Executable {
        plan: plan_of(graph)?,
        resources: Resources::default(),
        flags,
        is_opaque: false,
    };
    if !is_native() {
        created.set(new_handle())?;
    }
    let handle = created.get()?;
    EXECUTABLES.all.lock().insert(handle, Arc::new(Mutex::new(executable)));
    Ok(())
}

fn instantiate_with(
    forward: Forward,
    created: Out<Handle>,
    graph: Handle,
    how: Out<Instantiation>,
) -> Res {
    instantiate(forward, created, graph, how.get()?.flags)?;
    how.set(Instantiation { bad_node: 0, result: 0, ..how.get()? })
}

fn launch(forward: Forward, handle: Handle, stream: Handle) -> Res {
    if is_native() && EXECUTABLES.get(handle).is_err() {
        return forward.call();
    }
    with(handle, |Executable { plan, resources, is_opaque, .. }| {
        if let Some(result) = super::divert(stream, &|| forward.call(), Work::unsupported) {
            return result;
        }
        if is_native() {
            let enabled = || plan.steps.iter().filter(|step| step.is_enabled);
            let kernels: Vec<_> = enabled().filter_map(|step| step.work.kernel()).collect();
            let has_own = kernels.iter().any(|it| it.library().is_none() && it.checks.is_some());
            if *is_opaque
                || !has_own
                || enabled().any(|step| matches!(step.work, Work::Opaque { .. }))
            {
                checker().write_unseen(&|| forward.call())?;
                let why = || {
                    Unchecked::NotWoven("its graph has nodes that only the driver can run".into())
                };
                if enabled().any(|step| matches!(step.work, Work::Opaque { may_launch: true })) {
                    crate::checked::tracker().reporter().unchecked_launch("(graph)", &why());
                }
                return kernels
                    .iter()
                    .try_for_each(|kernel| launch_unchecked(&|| Ok(()), kernel, why()));
            }
        }
        // Launches of one graph follow each other, whatever their streams.
        resources.wait(LAST_LAUNCH, stream)?;
        plan.replay(resources, stream)?;
        resources.record(LAST_LAUNCH, stream)
    })
}

/// `result` is where the `CUgraphExecUpdateResult` goes.
fn update(forward: Forward, handle: Handle, graph: Handle, result: Out<u32>) -> Res {
    natively(forward)?;
    let mut new = plan_of(graph)?;
    with(handle, |Executable { plan, .. }| {
        let is_alike = |(old, new): (&Step, &Step)| {
            old.after == new.after && old.work.kind() == new.work.kind()
        };
        let fits =
            plan.steps.len() == new.steps.len() && plan.steps.iter().zip(&new.steps).all(is_alike);
        result.set_if_wanted(if fits || is_native() { 0 } else { TOPOLOGY_CHANGED });
        if fits {
            // The program goes on naming the nodes of the graph that it instantiated.
            for (old, new) in plan.steps.iter().zip(&mut new.steps) {
                (new.node, new.is_enabled) = (old.node, old.is_enabled);
            }
        }
        (fits || is_native()).then(|| *plan = new).ok_or(Error::UPDATE_FAILED)
    })
}

fn change(
    forward: Forward,
    handle: Handle,
    node: Handle,
    apply: impl FnOnce(&mut Step) -> Res,
) -> Res {
    natively(forward)?;
    with(handle, |executable| {
        let step = executable.plan.steps.iter_mut().find(|step| step.node == node);
        let result = step.ok_or(Error::INVALID_VALUE).and_then(apply);
        executable.is_opaque |= result.is_err();
        if is_native() { Ok(()) } else { result }
    })
}

fn set_work(
    forward: Forward,
    handle: Handle,
    node: Handle,
    work: impl FnOnce() -> Res<Work>,
) -> Res {
    change(forward, handle, node, |step| step.work.update(work()?))
}

fn change_unseen(forward: Forward, handle: Handle, node: Handle, _: u64) -> Res {
    change(forward, handle, node, |_| {
        Err(if is_native() { Error::NOT_SUPPORTED } else { fail_call() })
    })
}

fn destroy(forward: Forward, handle: Handle) -> Res {
    let removed = EXECUTABLES.remove(handle).map(drop);
    if is_native() { forward.call() } else { removed }
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    wrappers! { symbol, per_thread;
        cuGraphInstantiate | cuGraphInstantiate_v2 => |forward, created, graph, _: u64, _: u64, _: u64| {
            instantiate(forward, created, graph, 0)
        },
        cuGraphInstantiateWithFlags => instantiate,
        cuGraphInstantiateWithParams => instantiate_with,
        cuGraphLaunch => launch,
        cuGraphUpload => |forward, handle, _: Handle| natively(forward).and_then(|()| with(handle, |_| Ok(()))),
        cuGraphExecDestroy => destroy,
        cuGraphExecGetFlags => |_, handle, flags: Out<u64>| with(handle, |it| flags.set(it.flags)),
        cuGraphExecUpdate => |forward, handle, graph, _: u64, result| update(forward, handle, graph, result),
        cuGraphExecUpdate_v2 => update,
        cuGraphExecKernelNodeSetParams => |forward, handle, node, new: In<KernelParameters>| {
            set_work(forward, handle, node, || new.get()?.work())
        },
        cuGraphExecKernelNodeSetParams_v2 => |forward, handle, node, new: In<KernelParameters2>| {
            set_work(forward, handle, node, || new.get()?.work())
        },
        cuGraphExecMemcpyNodeSetParams => |forward, handle, node, new: In<Copy3D>, _: Handle| {
            set_work(forward, handle, node, || Ok(Work::Copy(new.get()?.transfer())))
        },
        cuGraphExecMemsetNodeSetParams => |forward, handle, node, new: In<FillParameters>, _: Handle| {
            set_work(forward, handle, node, || new.get()?.work())
        },
        cuGraphExecHostNodeSetParams => |forward, handle, node, new: In<HostParameters>| {
            set_work(forward, handle, node, || new.get().map(Work::Host))
        },
        cuGraphExecEventRecordNodeSetEvent => |forward, handle, node, event| {
            set_work(forward, handle, node, || Ok(Work::Record(event)))
        },
        cuGraphExecEventWaitNodeSetEvent => |forward, handle, node, event| {
            set_work(forward, handle, node, || Ok(Work::Wait(event)))
        },
        cuGraphNodeSetEnabled => |forward, handle, node, enable: u32| {
            change(forward, handle, node, |step| {
                step.is_enabled = enable != 0;
                Ok(())
            })
        },
        cuGraphNodeGetEnabled => |forward, handle, node, enabled: Out<u32>| {
            change(forward, handle, node, |step| enabled.set(step.is_enabled.into()))
        },
        cuGraphExecNodeSetParams => |forward, handle, node, new: Out<Header>| {
            // Child graphs are laid out flat, so they cannot be replaced.
            let is_plain = new.get().is_ok_and(|header| header[0] < 4 || (5..=7).contains(&header[0]));
            if is_plain { set_work(forward, handle, node, || parameters::work(new)) } else { change_unseen(forward, handle, node, 0) }
        },
        cuGraphExecChildGraphNodeSetParams => change_unseen,
    }
}
