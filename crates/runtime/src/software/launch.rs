//! Runs one launch on the engine, and passes on what comes of it.

use super::Device;
use super::observed::Observed;
use super::parts::Parts;
use super::progress::Progress;
use crate::process::{self, reporter};
use crate::recording::{Recipe, Recording};
use crate::tracker::{Ticket, Tracker};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use wavescope_engine::{
    Ending, ExternalCall, Host, Invocation, Kernel, Launch, Region, Unsupported,
};
use wavescope_findings::{Checks, Failure, Fault, Footprint, Gap};

/// A launch that owns its parts, so that it can wait in a queue.
#[derive(Clone)]
pub struct Job {
    /// Which of the simulated devices runs it.
    pub device: u32,
    pub kernel: Arc<Kernel>,
    /// Still mangled.
    pub name: Arc<str>,
    pub invocation: Invocation,
    pub recipe: Option<Arc<Recipe>>,
    pub externals: Option<Externals>,
}

/// An API's own functions for device code, as [`Host::call`].
pub type Externals = Arc<dyn Fn(ExternalCall<'_>) -> Option<u64> + Send + Sync>;

/// Which checks a launch gets, and who hears of its faults.
pub struct Watch {
    pub tracker: &'static Tracker,
    pub ticket: Ticket,
    pub checks: Checks,
    /// Set if there are plug-ins.
    pub observed: Option<Arc<crate::plugins::Launch>>,
}

struct Running<'a> {
    device: &'static Device,
    watch: Option<&'a Watch>,
    parts: &'a Parts,
    job: &'a Job,
    progress: Option<Progress>,
    /// The bits of the fraction of the grid that had started at the last [`Host::progress`].
    started_fraction: AtomicU64,
}

impl Watch {
    /// For a launch that this one's kernel makes.
    pub fn nested(&self, kernel: &Arc<str>) -> Watch {
        let checks = reporter().select_checks(kernel).unwrap_or_default();
        Watch {
            tracker: self.tracker,
            ticket: self.tracker.begin_nested(&self.ticket, kernel.clone()),
            checks,
            observed: self.observed.clone(),
        }
    }

    /// Like [`Watch::nested`], for a launch that plug-ins hear of.
    pub fn nested_job(&self, job: &Job) -> Watch {
        let Invocation { grid, group, dynamic_shared, .. } = job.invocation;
        let nest = |it: &Arc<crate::plugins::Launch>| {
            it.begin_nested(&job.name, [grid, group], dynamic_shared)
        };
        Watch { observed: self.observed.as_ref().map(nest).map(Arc::new), ..self.nested(&job.name) }
    }

    fn report(&self, fault: &Fault, count: u64) {
        let Watch { tracker, ticket, checks, .. } = self;
        // The engine notices a bad access even in a launch that is filtered out.
        if *checks == Checks::default() && fault.problem.access().is_some() {
            return;
        }
        tracker.kernel_fault_among(
            &ticket.pieces,
            ticket.kernel(),
            Some(ticket.site()),
            fault,
            count,
        );
    }
}

impl Host for Running<'_> {
    fn region_near(&self, address: u64) -> Option<Region> {
        let memory = &self.device.memory;
        let whole = memory.seen_from(self.job.device, memory.region_near(address)?);
        let Some(Watch { tracker, ticket, .. }) = self.watch else { return Some(whole) };
        Some(self.parts.narrow(whole, address, tracker, &ticket.pieces))
    }

    fn in_parallel(&self, work: &(dyn Fn() + Sync)) {
        self.device.pool.share(work);
    }

    fn print(&self, text: &[u8]) {
        self.device.print(text);
    }

    fn pause(&self) -> bool {
        self.device.scheduler.pause()
    }

    fn is_suppressed(&self, fault: &Fault) -> bool {
        self.watch.is_some_and(|it| reporter().config().suppresses(it.ticket.kernel(), fault))
    }

    fn record(&self, batch: &wavescope_plugin::Batch<'_>) {
        self.watch.and_then(|watch| watch.observed.as_ref()).inspect(|it| it.record(batch));
    }

    fn call(&self, call: ExternalCall<'_>) -> Option<u64> {
        self.job.externals.as_ref()?(call)
    }

    fn progress(&self, elapsed: Duration, started: f64) {
        if self.started_fraction.load(Relaxed) != started.to_bits() {
            self.started_fraction.store(started.to_bits(), Relaxed);
            process::record_progress();
        }
        self.progress.as_ref().inspect(|it| it.show(&self.job.name, elapsed, started));
    }

    fn notice(&self, fault: &Fault) {
        self.watch.inspect(|watch| watch.report(fault, 0));
    }
}

/// A kernel that could not run fails the run.
pub fn report_ending(kernel: &str, ending: &Ending) {
    if let Ending::Unsupported(what, trace) = ending {
        let (kernel, trace) = (kernel.to_owned(), trace.clone());
        reporter().failure(match what.clone() {
            Unsupported::Instruction(instruction) => {
                Failure::UnsupportedInstruction { kernel, instruction, trace }
            }
            Unsupported::Call(function) => Failure::UnsupportedFunction { kernel, function, trace },
        });
    }
}

/// Takes [`wavescope_engine::Outcome::dropped`].
pub fn report_dropped(kernel: &str, why: Option<String>) {
    if let Some(why) = why {
        reporter().gap(Gap::DroppedCheck { kernel: kernel.into(), check: "race".into(), why });
    }
}

impl Device {
    /// Runs a launch on this thread and the pool's. With no watch nothing is checked, and the
    /// faults that the engine cannot help seeing are returned.
    pub fn run(&'static self, job: &Job, watch: Option<Watch>) -> (Ending, Vec<Fault>) {
        self.run_with(job, watch, |_| {})
    }

    /// Like [`Device::run`], but `review` may change each footprint before the tracker gets it.
    pub fn run_with(
        &'static self,
        job: &Job,
        watch: Option<Watch>,
        review: impl FnMut(&mut Footprint),
    ) -> (Ending, Vec<Fault>) {
        let config = reporter().config();
        let observed = Observed::start(job, watch.as_ref());
        let launch = Launch {
            kernel: observed.as_ref().map_or(&job.kernel, |it| it.kernel),
            invocation: &job.invocation,
            whole_footprints: watch.as_ref().is_some_and(|it| it.tracker.order().can_overlap()),
            heap: &self.heap,
            checks: watch.as_ref().map(|watch| watch.checks).unwrap_or_default(),
            seed: config.seed,
            time_limit: config.time_limit,
        };
        let parts = Parts::default();
        let progress = config.shows_progress.then(Progress::default);
        let host = Running {
            device: self,
            watch: watch.as_ref(),
            parts: &parts,
            job,
            progress,
            started_fraction: AtomicU64::new(0),
        };
        let mut outcome = process::with_default_arithmetic(|| {
            if let (Some(recipe), Some(watch)) = (&job.recipe, &watch)
                && let Some(recording) = Recording::begin(recipe, &job.name)
            {
                let caller = (watch.tracker, watch.ticket.site().call());
                return self.run_recorded((&launch, &host), recording, recipe.addresses(), caller);
            }
            wavescope_engine::run(&launch, &host)
        });
        drop(host);
        if let Some(observed) = observed {
            observed.end(job, &outcome);
        }
        report_ending(&job.name, &outcome.ending);
        let Some(watch) = watch else { return (outcome.ending, outcome.faults) };
        report_dropped(&job.name, outcome.dropped);
        outcome.faults.iter().for_each(|fault| watch.report(fault, fault.count));
        outcome.footprints.iter_mut().for_each(|it| parts.widen(it, watch.tracker));
        outcome.footprints.iter_mut().for_each(review);
        watch.tracker.finish_launch(watch.ticket, outcome.footprints);
        (outcome.ending, Vec::new())
    }
}
