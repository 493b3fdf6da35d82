//! What a node of a graph does.

use super::super::{callbacks, context, launch, memory, modules, tracker, transfer};
use super::conditional::{Conditional, Instance};
use super::{Graph, captured};
use crate::abi::{Callback, Dim3, Error, Handle, In, Res, entry::fail_call, returned};
use crate::checked::arguments::OwnedArguments;
use crate::requests::{Arguments, Attribute, Copy3D, Fill, Launch, LaunchConfig, Timing, Transfer};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavescope_runtime::call::Site;
use wavescope_runtime::tracker::{Origin, Pieces};

/// `CUDA_KERNEL_NODE_PARAMS`, before the fields that its second version adds.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelParameters {
    pub function: Handle,
    pub grid: Dim3,
    pub group: Dim3,
    pub dynamic_shared: u32,
    pub each: u64,
    pub extra: u64,
}

/// `CUDA_KERNEL_NODE_PARAMS_v2`. `kernel` counts if there is no function.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct KernelParameters2 {
    pub first: KernelParameters,
    pub kernel: Handle,
    pub context: Handle,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FillParameters {
    pub address: u64,
    pub pitch: u64,
    pub value: u32,
    pub element: u32,
    pub shape: [u64; 2],
}

/// `CUDA_HOST_NODE_PARAMS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct HostParameters(pub Callback, pub u64);

/// A launch with a copy of its arguments.
#[derive(Clone)]
pub struct KernelWork {
    pub parameters: KernelParameters,
    pub attributes: Vec<Attribute>,
    /// `parameters` points to these.
    arguments: Arc<OwnedArguments>,
    captured: Option<(Site, Pieces)>,
}

/// Memory that a graph allocates. It has one address for as long as any copy of the node lives.
pub struct Reservation {
    pub address: u64,
    pub size: u64,
}

#[derive(Clone)]
pub enum Work {
    Kernel(KernelWork),
    Copy(Transfer),
    Fill(Fill),
    Host(HostParameters),
    Child(Arc<Graph>),
    Empty,
    Wait(Handle),
    Record(Handle),
    Allocate(Arc<Reservation>),
    Free(u64),
    Conditional(Arc<Conditional>),
    /// What a conditional node becomes in a plan.
    Branch(Arc<Instance>),
    /// Only NVIDIA's driver can run it.
    Opaque {
        may_launch: bool,
    },
}

/// The size of each, by its address.
static RESERVED: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static MOST_RESERVED: AtomicU64 = AtomicU64::new(0);

/// The bytes that graphs hold now, and the most that they have.
pub fn graph_memory() -> [u64; 2] {
    let now = RESERVED.lock().values().sum();
    [now, MOST_RESERVED.fetch_max(now, Relaxed).max(now)]
}

pub fn reset_most_graph_memory() {
    MOST_RESERVED.store(0, Relaxed);
}

/// Whether freeing the allocation must leave its memory to a graph.
pub fn is_graph_memory(address: u64) -> bool {
    RESERVED.lock().contains_key(&address)
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.lock().remove(&self.address);
        let block = tracker().blocks().at(self.address).cloned();
        if block.is_none_or(|block| block.freed.is_some()) {
            _ = next!(cuMemFree_v2(self.address));
        }
    }
}

impl KernelParameters {
    fn launch(&self, stream: Handle, attributes: In<Attribute>, count: usize) -> Res<Launch> {
        let KernelParameters { function, grid, group, dynamic_shared, each, extra } = *self;
        let config = LaunchConfig {
            grid,
            group,
            dynamic_shared,
            stream,
            attributes,
            attribute_count: count as u32,
        };
        config.launch(function, Arguments { each: In::at(each), extra: In::at(extra) })
    }

    pub fn work(&self) -> Res<Work> {
        Work::launch(&self.launch(0, In::at(0), 0)?)
    }
}

impl KernelParameters2 {
    pub fn work(&self) -> Res<Work> {
        let function = if self.first.function == 0 { self.kernel } else { self.first.function };
        KernelParameters { function, ..self.first }.work()
    }
}

impl FillParameters {
    pub fn of(Fill { area, value, element }: Fill) -> FillParameters {
        let shape = [area.shape[0] / u64::from(element), area.shape[1]];
        FillParameters {
            address: area.address,
            pitch: area.pitch[0],
            value,
            element: element.into(),
            shape,
        }
    }

    pub fn work(&self) -> Res<Work> {
        let element = [1, 2, 4].into_iter().find(|&size| u32::from(size) == self.element);
        Ok(Work::Fill(Fill::new(
            self.address,
            self.pitch,
            self.value,
            element.ok_or(Error::INVALID_VALUE)?,
            self.shape,
        )))
    }
}

impl Work {
    pub fn launch(launch: &Launch) -> Res<Work> {
        if !super::is_native() {
            crate::software::check_launch(launch)?;
        }
        let arguments = Arc::new(OwnedArguments::of(launch)?);
        let parameters = KernelParameters {
            function: launch.function,
            grid: Dim3(launch.grid),
            group: Dim3(launch.group),
            dynamic_shared: launch.dynamic_shared,
            each: arguments.each().each.address(),
            extra: 0,
        };
        let is_kept = |attribute: &&Attribute| Attribute::KEPT_IN_GRAPHS.contains(&attribute.id);
        let attributes = launch.attributes.iter().filter(is_kept).copied().collect();
        Ok(Work::Kernel(KernelWork {
            parameters,
            attributes,
            captured: captured::recall(launch.function, &arguments.bytes),
            arguments,
        }))
    }

    /// A launch that the call under way makes in a capture.
    pub fn capture(launch: &Launch) -> Res<Work> {
        let mut work = Work::launch(launch)?;
        if let Work::Kernel(kernel) = &mut work {
            captured::remember(launch.function, &kernel.arguments.bytes);
            kernel.captured = captured::recall(launch.function, &kernel.arguments.bytes);
        }
        Ok(work)
    }

    pub fn allocate(size: u64) -> Res<(Work, u64)> {
        let address = returned(|address| next!(cuMemAlloc_v2(address, size)))?;
        RESERVED.lock().insert(address, size);
        graph_memory();
        Ok((Work::Allocate(Arc::new(Reservation { address, size })), address))
    }

    pub fn unsupported() -> Res<Work> {
        Err(fail_call())
    }

    /// Its `CUgraphNodeType`.
    pub fn kind(&self) -> u32 {
        match self {
            Work::Kernel(_) => 0,
            Work::Copy(_) => 1,
            Work::Fill(_) => 2,
            Work::Host(_) => 3,
            Work::Child(_) => 4,
            Work::Empty => 5,
            Work::Wait(_) => 6,
            Work::Record(_) => 7,
            Work::Allocate(_) => 10,
            Work::Free(_) => 11,
            Work::Conditional(_) | Work::Branch(_) => 13,
            Work::Opaque { .. } => u32::MAX,
        }
    }

    /// Takes new parameters of the same kind. A kernel keeps its attributes.
    pub fn update(&mut self, mut new: Work) -> Res {
        if let (Work::Kernel(old), Work::Kernel(new)) = (&*self, &mut new) {
            new.attributes.clone_from(&old.attributes);
        }
        (self.kind() == new.kind()).then(|| *self = new).ok_or(Error::INVALID_VALUE)
    }

    pub fn kernel(&self) -> Option<Arc<modules::Kernel>> {
        let Work::Kernel(work) = self else { return None };
        modules::kernel(work.parameters.function)
    }

    /// Makes the call that it stands for. Child graphs are laid out flat before this.
    pub fn submit(&self, stream: Handle) -> Res {
        match self {
            Work::Kernel(KernelWork { parameters, attributes, captured, .. }) => {
                let request = parameters.launch(
                    stream,
                    In::at(attributes.as_ptr() as u64),
                    attributes.len(),
                )?;
                let proceed = || {
                    next!(cuLaunchKernelEx(
                        &request.config(),
                        request.function,
                        request.arguments.each,
                        0
                    ))
                };
                let launch = || launch::launch(&proceed, &request);
                match captured {
                    Some((site, pieces)) if !pieces.is_empty() || super::is_native() => {
                        site.resume(|| pieces.resume(launch))
                    }
                    _ => launch(),
                }
            }
            &Work::Copy(copy) => {
                // NVIDIA's driver reads pageable memory at once, but a node does when its turn comes.
                if super::is_native() && tracker().blocks().at(copy.0[1].0.address).is_none() {
                    next!(cuStreamSynchronize(stream))?;
                }
                let proceed = || next!(cuMemcpy3DAsync_v2(&Copy3D::from(copy), stream));
                transfer::copy(&proceed, copy, stream, Timing::Async)
            }
            &Work::Fill(fill) => {
                let FillParameters { address, pitch, value, shape: [width, rows], .. } =
                    FillParameters::of(fill);
                let pitch = if rows == 1 { fill.area.shape[0] } else { pitch };
                match fill.element {
                    1 => driver!(cuMemsetD2D8Async(address, pitch, value, width, rows, stream)),
                    2 => driver!(cuMemsetD2D16Async(address, pitch, value, width, rows, stream)),
                    _ => driver!(cuMemsetD2D32Async(address, pitch, value, width, rows, stream)),
                }
            }
            &Work::Host(HostParameters(function, data)) => {
                callbacks::launch_host_function(stream, function, data)
            }
            &Work::Wait(event) => driver!(cuStreamWaitEvent(stream, event, 0)),
            &Work::Record(event) => driver!(cuEventRecord(event, stream)),
            Work::Allocate(it) => memory::track(
                Origin::StreamOrdered,
                [it.address, it.size, 0],
                context::current()?,
                Some(stream),
            ),
            &Work::Free(address) => driver!(cuMemFreeAsync(address, stream)),
            Work::Child(_) | Work::Empty => Ok(()),
            Work::Branch(instance) => instance.submit(stream),
            Work::Conditional(_) | Work::Opaque { .. } => Err(fail_call()),
        }
    }
}
