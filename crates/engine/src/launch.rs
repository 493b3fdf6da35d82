//! A launch, what it needs from its host, and what comes of it.

use crate::{Buffer, Heap, Kernel, Unsupported};
use std::sync::Arc;
use std::time::Duration;
use wavescope_findings::{AccessKind, AllocationId, Checks, Fault, Footprint, Thread, Trace};
use wavescope_ir::{FunctionId, Special};

/// What a program asks of a kernel. Captures store these fields by name.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Invocation {
    pub grid: [u32; 3],
    pub group: [u32; 3],
    /// In groups, if the launch asks for clusters. It divides the grid.
    pub cluster: Option<[u32; 3]>,
    pub grid_offset: [u64; 3],
    pub dimensions: u32,
    pub dynamic_shared: u32,
    /// Sizes of further shared blocks, which arguments point to by
    /// [`shared_argument_address`](crate::shared_argument_address).
    pub shared_arguments: Vec<u32>,
    /// Laid out by [`Module::parameter_layout`](wavescope_ir::Module::parameter_layout).
    pub arguments: Vec<u8>,
    /// The values of [`Special::Environment`](wavescope_ir::Special::Environment).
    pub environment: [u32; 32],
    /// A lane that ends while others wait at a barrier is a fault, as in OpenCL.
    pub strict_barriers: bool,
}

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub invocation: &'a Invocation,
    pub heap: &'a Heap,
    pub checks: Checks,
    /// Record every byte touched. Otherwise footprints cover only the launch's first accesses,
    /// which is enough for a program with a single stream.
    pub whole_footprints: bool,
    /// Picks one exactly repeatable schedule, on one thread.
    pub seed: Option<u64>,
    pub time_limit: Option<Duration>,
}

impl Invocation {
    /// One with no arguments.
    pub fn new(grid: [u32; 3], group: [u32; 3]) -> Invocation {
        Invocation { grid, group, dimensions: 3, ..Invocation::default() }
    }

    pub(crate) fn cluster_size(&self) -> [u32; 3] {
        self.cluster.unwrap_or([1; 3])
    }

    pub(crate) fn clusters(&self) -> [u32; 3] {
        std::array::from_fn(|axis| self.grid[axis] / self.cluster_size()[axis])
    }

    /// The value of a register that is one of the launch's own numbers.
    pub(crate) fn special(&self, special: Special) -> Option<u64> {
        Some(match special {
            Special::GroupSize(axis) => self.group[usize::from(axis)].into(),
            Special::GridSize(axis) => self.grid[usize::from(axis)].into(),
            Special::GridOffset(axis) => self.grid_offset[usize::from(axis)],
            Special::Dimensions => self.dimensions.into(),
            Special::ClusterSize(axis) => self.cluster_size()[usize::from(axis)].into(),
            Special::Clusters(axis) => self.clusters()[usize::from(axis)].into(),
            Special::GroupsInCluster => self.cluster_size().map(u64::from).iter().product(),
            Special::HasClusters => self.cluster.is_some().into(),
            Special::DynamicSharedSize => self.dynamic_shared.into(),
            Special::Environment(index) => self.environment[usize::from(index)].into(),
            _ => return None,
        })
    }
}

/// An allocation as one launch sees it.
#[derive(Clone)]
pub struct Region {
    pub id: AllocationId,
    /// Its device address.
    pub base: u64,
    pub size: u64,
    /// None once it is freed.
    pub buffer: Option<Arc<Buffer>>,
    pub readable: bool,
    pub writable: bool,
}

impl Region {
    /// Zero if it holds the address.
    pub fn distance(&self, address: u64) -> u64 {
        let past_end = address.saturating_add(1).saturating_sub(self.base + self.size);
        self.base.saturating_sub(address).max(past_end)
    }
}

/// One lane's call to a function of the host's.
pub struct ExternalCall<'a> {
    pub function: FunctionId,
    pub name: &'a str,
    /// The first eight bytes of each.
    pub arguments: &'a [u64],
    pub caller: &'a mut dyn Caller,
}

/// The lane that calls. Its accesses get all checks but `race`, and tell whether they were made.
pub trait Caller {
    fn thread(&self) -> Thread;

    /// Checks an access without making it.
    fn can_access(&mut self, kind: AccessKind, address: u64, bytes: usize) -> bool;

    fn read(&mut self, address: u64, into: &mut [u8]) -> bool;

    fn write(&mut self, address: u64, bytes: &[u8]) -> bool;

    /// Swaps an aligned word of global memory at once, and gives its old value.
    fn exchange(&mut self, address: u64, value: u64) -> Option<u64>;

    /// Adds to the kernel's output.
    fn print(&mut self, text: &[u8]);

    /// The host now gives this size to a region, which shares its buffer with no other. Only the
    /// caller's own core hears of it.
    fn resize(&mut self, region: &Region);

    /// Reports that the call breaks a rule of its API.
    fn refuse(&mut self, rule: &dyn Fn() -> String);
}

/// What the engine cannot do for itself.
pub trait Host: Sync {
    /// The allocation, live or freed, that holds `address`; failing that, the nearest one.
    fn region_near(&self, address: u64) -> Option<Region>;

    /// Calls `work` on this thread and on as many others as are free, and waits for them all.
    fn in_parallel(&self, work: &(dyn Fn() + Sync));

    /// Takes the output of one `printf`.
    fn print(&self, text: &[u8]);

    /// Every wave is polling memory. Gives the rest of the program a moment, and tells whether it
    /// could still write device memory: other work can run, or no host thread waits for the device.
    fn pause(&self) -> bool;

    /// Whether the user suppressed this fault, in which case a mapped access runs anyway.
    fn is_suppressed(&self, fault: &Fault) -> bool;

    /// Takes a fault when it first happens, so that it survives a launch that never ends. The
    /// outcome has it again, with its final count.
    fn notice(&self, fault: &Fault);

    /// Takes events of a [probed](Kernel::probed) kernel. The core waits meanwhile.
    fn record(&self, _: &wavescope_plugin::Batch<'_>) {}

    /// Runs an [external](wavescope_ir::FunctionKind::External) function that the engine does not
    /// provide, for one lane, and gives its result. None ends the launch as unsupported.
    fn call(&self, _: ExternalCall<'_>) -> Option<u64> {
        None
    }

    /// How much of the time since the launch began counts towards its limit.
    fn time_spent(&self, elapsed: Duration) -> Duration {
        elapsed
    }

    /// Hears every few milliseconds how long the launch has run, and what share of its groups the
    /// cores have taken.
    fn progress(&self, _: Duration, _: f64) {}

    /// Whether to give the launch up. It is asked every few milliseconds.
    fn is_cancelled(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Ending {
    Completed,
    Trapped,
    AssertionFailed,
    /// A deadlock, the time limit or its host ended it.
    Stopped,
    /// It reached something that the engine cannot run.
    Unsupported(Unsupported, Trace),
}

pub struct Outcome {
    pub ending: Ending,
    pub faults: Vec<Fault>,
    pub footprints: Vec<Footprint>,
    /// Why a check was dropped for part of the launch, if one was.
    pub dropped: Option<String>,
}

/// The outcome of a launch that could not start.
impl From<Ending> for Outcome {
    fn from(ending: Ending) -> Outcome {
        Outcome { ending, faults: Vec::new(), footprints: Vec::new(), dropped: None }
    }
}
