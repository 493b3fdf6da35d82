//! A launch in progress: what its cores share, and how their results come together.

use super::Core;
use super::faults::{FaultLog, Key};
use super::stall::Stall;
use crate::code::{LANES, Synchrony};
use crate::memory::{Footprints, Objects};
use crate::race::{Flags, Padded, Shards, Table};
use crate::{Ending, Host, Launch, Outcome, Unsupported};
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use wavescope_findings::{Distance, Fault, Problem, Thread, Trace, Waiter};

/// A launch that takes fewer blocks of code than this is not worth waking other cores for.
const SOLO_BLOCKS: u64 = 64;
const SMALL_LAUNCH_LANES: u64 = 1024;
const LARGE_LAUNCH_LANES: u64 = 1 << 14;
const MOST_LANES_PER_GROUP: u64 = 1024;

#[derive(Clone, Debug)]
pub(super) enum Stop {
    Ended(Ending),
    Deadlock,
    TimeLimit,
}

#[derive(Default)]
pub(super) struct Results {
    pub stop: Option<Stop>,
    pub noticed: FxHashSet<(Key, Option<Distance>)>,
    pub faults: Vec<FaultLog>,
    pub footprints: Vec<Footprints>,
    pub waiters: Vec<Waiter>,
    pub dropped: Option<&'static str>,
}

pub(crate) struct Run<'a> {
    pub launch: &'a Launch<'a>,
    pub host: &'a dyn Host,
    pub objects: Objects<'a>,
    pub groups: u64,
    /// Groups are numbered cluster by cluster, and each has this many.
    pub cluster_groups: u64,
    pub lanes_per_group: u32,
    /// Whether strong accesses carry clocks.
    pub has_flags: bool,
    pub tables: Shards<Table>,
    pub flags: Shards<Flags>,
    pub(super) next_group: Padded<AtomicU64>,
    pub(super) resident_groups: AtomicU64,
    pub(super) started: Instant,
    pub(super) stall: Stall,
    stopping: AtomicBool,
    results: Mutex<Results>,
}

fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    if index < x {
        [index as u32, 0, 0]
    } else {
        let (rest, x) = (index / x, index % x);
        [x, rest % y, rest / y].map(|it| it as u32)
    }
}

pub(super) fn out_of_memory() -> Ending {
    Ending::Unsupported(
        Unsupported::Call("a launch that needs more memory than this machine has".into()),
        Trace::new(),
    )
}

impl<'a> Run<'a> {
    pub(super) fn new(launch: &'a Launch<'a>, host: &'a dyn Host) -> Result<Run<'a>, Ending> {
        let product = |size: [u32; 3]| {
            size.iter().fold(1u64, |product, &it| product.saturating_mul(it.into()))
        };
        if product(launch.invocation.group) > MOST_LANES_PER_GROUP {
            let what = Unsupported::Call("a launch with more than 1024 threads in a block".into());
            return Err(Ending::Unsupported(what, Trace::new()));
        }
        assert!(
            !launch.kernel.is_scalar() || product(launch.invocation.group) <= 1,
            "it has one lane"
        );
        let Some(objects) = Objects::new(launch, host) else { return Err(out_of_memory()) };
        let synchrony =
            if launch.checks.race { launch.kernel.synchrony } else { Synchrony::Barriers };
        let shards = if synchrony == Synchrony::Grid { 64 } else { 0 };
        let multiple = launch.kernel.lockstep.filter(|_| launch.kernel.fills_waves).unwrap_or(1);
        Ok(Run {
            launch,
            host,
            objects,
            groups: if product(launch.invocation.group) == 0 {
                0
            } else {
                product(launch.invocation.grid)
            },
            cluster_groups: product(launch.invocation.cluster_size()),
            lanes_per_group: (product(launch.invocation.group) as u32).next_multiple_of(multiple),
            has_flags: synchrony != Synchrony::Barriers,
            tables: Shards::new(shards),
            flags: Shards::new(shards),
            next_group: Padded(0.into()),
            resident_groups: 0.into(),
            started: Instant::now(),
            stall: Stall::default(),
            stopping: false.into(),
            results: Mutex::default(),
        })
    }

    pub fn group_id(&self, index: u64) -> [u32; 3] {
        let Some(size) = self.launch.invocation.cluster else {
            return coordinates(index, self.launch.invocation.grid);
        };
        let cluster = coordinates(index / self.cluster_groups, self.launch.invocation.clusters());
        let within = coordinates(index % self.cluster_groups, size);
        std::array::from_fn(|axis| cluster[axis] * size[axis] + within[axis])
    }

    pub fn thread(&self, group: u64, lane: u32) -> Thread {
        Thread {
            group: self.group_id(group),
            local: coordinates(lane.into(), self.launch.invocation.group),
        }
    }

    pub fn waves_per_group(&self) -> usize {
        (self.lanes_per_group as usize).div_ceil(LANES)
    }

    pub(super) fn lanes_of_wave(&self, index: usize) -> u32 {
        u32::MAX >> (LANES as u32).saturating_sub(self.lanes_per_group - (index * LANES) as u32)
    }

    pub(super) fn results(&self) -> MutexGuard<'_, Results> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn stop(&self, reason: Stop) {
        self.results().stop.get_or_insert(reason);
        self.stopping.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    /// The fault that this reason to stop amounts to.
    pub(super) fn fault_of(&self, stop: &Stop, waiters: Vec<Waiter>) -> Option<Fault> {
        let waiters = summarise(waiters);
        let (trace, thread) = waiters
            .first()
            .map_or((Trace::new(), self.thread(0, 0)), |it| (it.trace.clone(), it.first));
        let seconds = self.launch.time_limit.map_or(0, |limit| limit.as_secs());
        let problem = match stop {
            Stop::Ended(_) => return None,
            Stop::Deadlock => Problem::Deadlock(waiters),
            Stop::TimeLimit => Problem::TimeLimit { seconds, waiters },
        };
        Some(Fault { problem, trace, thread, count: 1 })
    }

    pub(super) fn finish(&self) -> Outcome {
        let results = std::mem::take(&mut *self.results());
        let mut faults = FaultLog::merge(results.faults);
        faults.extend(results.stop.as_ref().and_then(|stop| self.fault_of(stop, results.waiters)));
        let ending = match results.stop {
            None => Ending::Completed,
            Some(Stop::Ended(ending)) => ending,
            Some(Stop::Deadlock | Stop::TimeLimit) => Ending::Stopped,
        };
        let footprints = Footprints::merge(results.footprints, self.launch.kernel);
        Outcome { ending, faults, footprints, dropped: results.dropped.map(String::from) }
    }
}

/// One waiter for each place. Lanes that poll come first, since the others tend to wait for them.
fn summarise(mut waiters: Vec<Waiter>) -> Vec<Waiter> {
    use wavescope_findings::WaitsFor::*;
    let rank = |waiter: &Waiter| match waiter.waits_for {
        Memory { .. } => 0,
        Nothing => 1,
        Lanes { .. } => 2,
        Barrier { .. } => 3,
    };
    waiters.sort_by(|a, b| (rank(a), &a.trace, a.first).cmp(&(rank(b), &b.trace, b.first)));
    waiters.dedup_by(|next, kept| {
        let same = rank(next) == rank(kept) && next.trace == kept.trace;
        kept.lanes += if same { next.lanes } else { 0 };
        same
    });
    waiters
}

/// Runs a launch to its end.
pub fn run(launch: &Launch<'_>, host: &dyn Host) -> Outcome {
    let run = match Run::new(launch, host) {
        Ok(run) => run,
        Err(ending) => return ending.into(),
    };
    let alone = launch.seed.is_some() || run.groups == 1;
    let head_start = match run.groups.saturating_mul(run.lanes_per_group.into()) {
        _ if alone => u64::MAX,
        // So that even the details of a small launch's reports repeat.
        ..=SMALL_LAUNCH_LANES => 64 * SOLO_BLOCKS,
        lanes if lanes < LARGE_LAUNCH_LANES => SOLO_BLOCKS,
        _ => 0,
    };
    let mut first = (head_start > 0).then(|| Core::new(&run)).flatten();
    if let Some(done) = first.take_if(|core| core.work(head_start)) {
        done.retire();
    } else {
        let first = Mutex::new(first);
        host.in_parallel(&|| {
            let _guard = StopOnPanic(&run);
            let waiting = first.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(mut core) = waiting.or_else(|| Core::new(&run)) {
                core.work(u64::MAX);
                core.retire();
            }
        });
    }
    run.finish()
}

/// Keeps the other cores from waiting for ever on one that has panicked.
struct StopOnPanic<'a>(&'a Run<'a>);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.stopping.store(true, Relaxed);
        }
    }
}
