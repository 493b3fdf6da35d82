//! Launches, and the errors that a failed kernel leaves behind.

use super::attributes::MULTIPROCESSORS;
use super::functions::{self, Code, Prepared};
use super::nested::Queue;
use super::scratch::Scratch;
use super::{context, streams};
use crate::abi::{Error, Res};
use crate::guest::Completed;
use crate::requests::Launch;
use wavescope_engine::{Ending, Invocation};
use wavescope_findings::{Cause, Fault, Problem, Quantity};
use wavescope_runtime::call::Site;
use wavescope_runtime::software::{Job, Watch, device};

/// What `grid.sync()` counts in: a size, then the barrier.
pub const WORKSPACE_BYTES: u64 = 8;

/// Tells a cooperative launch where its workspace is, and any where to queue its own launches.
pub fn environment(workspace: Option<u64>, queue: Option<u64>) -> [u32; 32] {
    let mut words = [0; 32];
    let halves = |address: Option<u64>| [32, 0].map(|shift| (address.unwrap_or(0) >> shift) as u32);
    [words[1], words[2]] = halves(workspace);
    [words[5], words[6]] = halves(queue);
    words
}

/// Validates `launch`, and returns the shape of its clusters if it has any.
pub fn check(launch: &Launch, prepared: &Prepared) -> Res<Option<[u32; 3]>> {
    let prepared = prepared.apply_launch_attributes(launch)?;
    if let Some(cause) = launch.excess(&prepared.limits()) {
        return Err(Error::INVALID_VALUE.because(cause));
    }
    if let Some(required) = prepared.code.required_group.filter(|&shape| shape != launch.group) {
        return Err(Error::INVALID_VALUE.because(Cause::WrongGroupShape { required }));
    }
    let limit = prepared.occupancy(launch.group_lanes(), launch.dynamic_shared.into())
        * u64::from(MULTIPROCESSORS);
    if launch.is_cooperative && launch.groups() > limit {
        let cause =
            Cause::OverLimit { quantity: Quantity::ResidentGroups, value: launch.groups(), limit };
        return Err(Error::COOPERATIVE_TOO_LARGE.because(cause));
    }
    prepared.cluster_of(launch)
}

/// Refuses what could not be launched.
pub fn check_launch(launch: &Launch) -> Res {
    let prepared = functions::prepared(launch.function)?;
    check(&prepared.resolve_shape(launch), &prepared).map(drop)
}

/// `unwatched` are the faults of a launch with no checks, which would stop a real GPU.
fn failure(ending: &Ending, unwatched: &[Fault]) -> Option<Error> {
    let is_fatal = |fault: &Fault| {
        matches!(fault.problem, Problem::OutOfBounds { .. } | Problem::UseAfterFree(_))
    };
    match ending {
        Ending::Completed => unwatched.iter().any(is_fatal).then_some(Error::ILLEGAL_ADDRESS),
        Ending::Trapped => Some(Error::LAUNCH_FAILED),
        Ending::AssertionFailed => Some(Error::ASSERT),
        Ending::Stopped => Some(Error::LAUNCH_TIMEOUT),
        Ending::Unsupported(..) => Some(Error::NOT_SUPPORTED),
    }
}

fn run(job: &Job, watch: Option<Watch>) -> Res {
    let (ending, unwatched) = device().run(job, watch);
    failure(&ending, &unwatched).map_or(Ok(()), Err)
}

fn run_with_nested(first: &Job, code: &Code, queue: &Queue, watch: Option<Watch>) -> Res {
    // It keeps the launch from counting as ended until all are.
    let parent = watch.as_ref().map(|watch| watch.nested(&first.name));
    let run_all = || {
        run(first, watch)?;
        let mut levels = vec![queue.take()?.into_iter()];
        while let Some(level) = levels.last_mut() {
            let Some(record) = level.next() else {
                levels.pop();
                continue;
            };
            if let Some(job) = record.perform(first, code) {
                parent.as_ref().inspect(|parent| parent.tracker.reporter().checked_launch());
                run(&job, parent.as_ref().map(|parent| parent.nested_job(&job)))?;
                levels.push(queue.take()?.into_iter());
            }
        }
        Ok(())
    };
    let site = parent.as_ref().map_or_else(Site::current, |parent| parent.ticket.site());
    let result = site.resume(run_all);
    if let Some(Watch { tracker, ticket, .. }) = parent {
        tracker.finish_launch(ticket, Vec::new());
    }
    result
}

/// `watch` is called once the launch is accepted, with its resolved shape.
pub fn launch(launch: &Launch, watch: impl FnOnce(&Launch) -> Option<Watch>) -> Res {
    let target = streams::target(launch.stream)?;
    let prepared = functions::prepared(launch.function)?;
    let launch = &prepared.resolve_shape(launch);
    let (cluster, code) = (check(launch, &prepared)?, prepared.code);
    let arguments = launch.arguments.pack(&code.parameters, code.parameter_bytes)?;
    let Completed { arguments, externals, afterwards } = match &code.guest {
        Some(guest) => guest.complete(&code.name, &arguments, launch)?,
        None => Completed { arguments, externals: None, afterwards: None },
    };
    let needs_workspace = launch.is_cooperative && code.guest.is_none();
    let workspace = needs_workspace.then(|| Scratch::new(WORKSPACE_BYTES, &[])).transpose()?;
    let queue = code.calls_runtime.then(Queue::new).transpose()?;
    let invocation = Invocation {
        cluster,
        dynamic_shared: launch.dynamic_shared,
        arguments,
        environment: environment(
            workspace.as_ref().map(|it| it.address),
            queue.as_ref().map(Queue::address),
        ),
        ..Invocation::new(launch.grid, launch.group)
    };
    let job = Job {
        device: context::current_device(),
        kernel: code.kernel.clone(),
        name: code.name.clone(),
        invocation,
        recipe: code.recipe.clone(),
        externals,
    };
    let watch = watch(launch);
    target.submit(move || {
        if context::sticky_error().is_ok() {
            let result = match queue {
                Some(queue) => run_with_nested(&job, &code, &queue, watch),
                None => run(&job, watch),
            };
            result.unwrap_or_else(context::fail);
        } else if let Some(watch) = watch {
            watch.tracker.finish_launch(watch.ticket, Vec::new());
        }
        drop(workspace);
        if let Some(afterwards) = afterwards {
            afterwards();
        }
    });
    launch.events().try_for_each(|event| streams::record(event, launch.stream))
}
