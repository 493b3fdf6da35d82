//! Enqueues kernels.

use crate::abi::{self, Handle, In, Res};
use crate::kernel::{Argument, Kernel};
use crate::memory::Memory;
use crate::memory::mapping::Mapping;
use crate::queue::{Command, Enqueued};
use crate::{device, tracker};
use opencl_sys::*;
use std::sync::{Arc, Once};
use wavescope_engine::Invocation;
use wavescope_engine::{Ending, shared_argument_address};
use wavescope_findings::{Footprint, Side, Unchecked};
use wavescope_runtime::call::Site;
use wavescope_runtime::software::{self, Job, Watch};

/// The most work-items that a work-group gets when the program leaves its size to us.
const USUAL_GROUP_SIZE: u64 = 256;

struct Range {
    dimensions: u32,
    offset: [u64; 3],
    global: [u64; 3],
    local: [u64; 3],
}

/// A memory object that a launch is given, with its root's mappings at the time.
struct Operand {
    memory: Arc<Memory>,
    mappings: Vec<Arc<Mapping>>,
}

#[derive(Default)]
struct Arguments {
    bytes: Vec<u8>,
    local_sizes: Vec<u32>,
    operands: Vec<Operand>,
}

fn choose_group(global: [u64; 3]) -> [u64; 3] {
    let mut room = USUAL_GROUP_SIZE.min(device::max_group_size() as u64);
    global.map(|size| {
        let side = (1..=room).rev().find(|&side| size.is_multiple_of(side)).unwrap_or(1);
        room /= side;
        side
    })
}

impl Range {
    fn check(&self, kernel: &Kernel) -> Res {
        let Range { offset, global, local, .. } = *self;
        let shown = |sizes: [u64; 3]| format!("{:?}", &sizes[..self.dimensions as usize]);
        let most = device::max_group_size() as u64;
        require!(
            kernel.entry.signature.required_group.is_none_or(|required| required == local),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size is {}, and `{}` requires {:?}",
            shown(local),
            kernel.entry.name,
            kernel.entry.signature.required_group.unwrap_or_default()
        );
        require!(
            (1..=most).contains(&local.into_iter().fold(1, u64::saturating_mul)),
            CL_INVALID_WORK_GROUP_SIZE,
            "the local size is {}, and a work-group has from 1 to {most} work-items",
            shown(local)
        );
        require!(
            global.iter().all(|&size| u32::try_from(size).is_ok()),
            CL_INVALID_GLOBAL_WORK_SIZE,
            "the global size is {}, and the limit of each dimension is {}",
            shown(global),
            u32::MAX
        );
        require!(
            (0..3).all(|axis| global[axis].is_multiple_of(local[axis])),
            CL_INVALID_WORK_GROUP_SIZE,
            "the global size {} is no multiple of the local size {}",
            shown(global),
            shown(local)
        );
        require!(
            (0..3).all(|axis| offset[axis].checked_add(global[axis]).is_some()),
            CL_INVALID_GLOBAL_OFFSET,
            "global IDs from the offset {} on do not fit in a `size_t`",
            shown(offset)
        );
        Ok(())
    }
}

impl Arguments {
    fn of(kernel: &Kernel) -> Res<Arguments> {
        let (entry, given) = (&kernel.entry, kernel.arguments.lock());
        let mut all = Arguments::default();
        for (index, (argument, slot)) in given.iter().zip(&entry.slots).enumerate() {
            let argument = argument.as_ref().ok_or_else(|| {
                let (name, kernel) = (&entry.signature.parameters[index].name, &entry.name);
                error!(
                    CL_INVALID_KERNEL_ARGS,
                    "argument {index} of `{kernel}`, `{name}`, is not set"
                )
            })?;
            all.bytes.resize(slot.start, 0);
            all.add(argument);
        }
        let (needed, limit) = (kernel.local_bytes(&given), device::local_memory());
        require!(
            needed <= limit,
            CL_OUT_OF_RESOURCES,
            "`{}` needs {needed} bytes of local memory, and the device has {limit}",
            entry.name
        );
        Ok(all)
    }

    fn add(&mut self, argument: &Argument) {
        let address = match argument {
            Argument::Bytes(bytes) => return self.bytes.extend(bytes),
            &Argument::Local(size) => {
                self.local_sizes.push(size as u32);
                shared_argument_address(self.local_sizes.len() - 1)
            }
            Argument::Memory(memory, record) => match (record.freed_address(), memory.upgrade()) {
                (None, Some(memory)) => {
                    let (address, mappings) =
                        (memory.kernel_address(), Mapping::all_of(memory.root().0));
                    self.operands.push(Operand { memory, mappings });
                    address
                }
                (freed, _) => freed.unwrap_or(0),
            },
        };
        self.bytes.extend(address.to_le_bytes());
    }
}

impl Operand {
    /// Restates the footprint, if it is in this object, as one in the root.
    fn claim(&self, footprint: &mut Footprint) -> bool {
        let is_here = footprint.allocation == self.memory.storage.record.block.id;
        if is_here {
            let (root, start) = self.memory.root();
            footprint.allocation = root.storage.record.block.id;
            if start > 0 {
                let ranges = footprint.bytes.ranges().iter();
                footprint.bytes =
                    ranges.map(|range| range.start + start..range.end + start).collect();
            }
        }
        is_here
    }
}

/// Launches record every byte that they touch only once there is a second stream.
fn want_whole_footprints() {
    static OPENED: Once = Once::new();
    OPENED.call_once(|| _ = tracker().order().open(0));
}

fn launch(command: Command, kind: u32, kernel: &Kernel, range: Range) -> Res<Enqueued> {
    command.queue.context.check_same(&kernel.program.context, "kernel")?;
    let Arguments { bytes, local_sizes, operands } = Arguments::of(kernel)?;
    range.check(kernel)?;
    if range.global.contains(&0) {
        return command.submit_nothing(kind);
    }
    if operands.iter().any(|operand| !operand.mappings.is_empty()) {
        want_whole_footprints();
    }
    let invocation = Invocation {
        grid: [0, 1, 2].map(|axis| (range.global[axis] / range.local[axis]) as u32),
        group: range.local.map(|size| size as u32),
        cluster: None,
        grid_offset: range.offset,
        dimensions: range.dimensions,
        dynamic_shared: 0,
        arguments: bytes,
        environment: wavescope_opencl_c::environment(range.offset, range.dimensions),
        shared_arguments: local_sizes,
        strict_barriers: true,
    };
    let job = Job {
        device: 0,
        kernel: kernel.executable.code(&kernel.entry),
        name: kernel.entry.name.clone(),
        invocation,
        recipe: kernel.executable.recipe(),
        externals: None,
    };
    let (executable, checks) = (kernel.executable.clone(), kernel.entry.checks);
    let (site, queue) = (Site::current(), command.queue.number);
    command.submit(kind, move |stream| {
        let tracker = tracker();
        match checks {
            Some(_) => tracker.reporter().checked_software_launch(),
            None => tracker.reporter().unchecked_launch(&job.name, &Unchecked::Filtered),
        }
        let ticket = || tracker.begin_launch(stream, job.name.clone());
        let observed = crate::observed::begin_launch(&executable, &job, queue);
        let checks = checks.or(observed.as_ref().map(|_| Default::default()));
        let watch = checks.map(|checks| Watch { tracker, ticket: ticket(), checks, observed });
        Box::new(move || {
            let parts = operands.iter().filter(|it| !Arc::ptr_eq(&it.memory, it.memory.root().0));
            parts.for_each(|part| part.memory.storage.refresh_view());
            let review = |footprint: &mut Footprint| {
                let Some(operand) = operands.iter().find(|it| it.claim(footprint)) else { return };
                let (kind, root) = (footprint.kind, operand.memory.root().0);
                let kernel = || Some((job.name.to_string(), footprint.trace.clone()));
                let user = || Side { kind, call: site.call(), kernel: kernel(), stream: queue };
                operand
                    .mappings
                    .iter()
                    .for_each(|it| it.check_use(root, &footprint.bytes, user, kind));
            };
            let (ending, _) = software::device().run_with(&job, watch, review);
            software::device().flush_output();
            drop(executable);
            if ending == Ending::Completed { CL_COMPLETE } else { CL_OUT_OF_RESOURCES }
        })
    })
}

pub fn range(
    command: Command,
    kernel: Handle,
    dimensions: u32,
    offset: In<u64>,
    global: In<u64>,
    local: In<u64>,
) -> Res<Enqueued> {
    let kernel = abi::get::<Kernel>(kernel)?;
    require!(
        (1..=3).contains(&dimensions),
        CL_INVALID_WORK_DIMENSION,
        "`work_dim` is {dimensions}, and not 1, 2 or 3"
    );
    let padded = |sizes: In<u64>, rest: u64| {
        let sizes = sizes.list(dimensions as usize);
        (!sizes.is_empty()).then(|| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(rest)))
    };
    let (offset, global) =
        (padded(offset, 0).unwrap_or_default(), padded(global, 1).unwrap_or_default());
    let local = padded(local, 1).or(kernel.entry.signature.required_group);
    let local = local.unwrap_or_else(|| choose_group(global));
    launch(command, CL_COMMAND_NDRANGE_KERNEL, &kernel, Range { dimensions, offset, global, local })
}

pub fn task(command: Command, kernel: Handle) -> Res<Enqueued> {
    let range = Range { dimensions: 1, offset: [0; 3], global: [1; 3], local: [1; 3] };
    launch(command, CL_COMMAND_TASK, &*abi::get::<Kernel>(kernel)?, range)
}
