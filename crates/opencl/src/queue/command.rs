//! A command on its way into a queue.

use super::progress::{Held, IS_CALLING_BACK, Issued, Progress};
use super::{Event, Queue};
use crate::abi::{self, Handle, In, Out, Res};
use crate::tracker;
use opencl_sys::*;
use std::sync::Arc;
use wavescope_runtime::call::Site;
use wavescope_runtime::software;
use wavescope_runtime::tracker::StreamId;

/// Does a command's work, and gives its final status.
pub type Work = Box<dyn FnOnce() -> i32 + Send>;

pub struct Command {
    pub queue: Arc<Queue>,
    waits: Vec<Arc<Progress>>,
    event: Out<Handle>,
    is_blocking: bool,
}

/// Shows that a command went into its queue.
pub struct Enqueued;

/// A command that may be held back.
struct Pending {
    queue: Arc<Queue>,
    progress: Arc<Progress>,
    /// Its wait list, and then what it follows in its queue.
    before: Vec<Arc<Progress>>,
    wait_list_length: usize,
    is_kernel: bool,
}

impl Command {
    pub fn new(queue: Handle, count: u32, waits: In<Handle>, event: Out<Handle>) -> Res<Command> {
        let queue = abi::get::<Queue>(queue)?;
        require!(
            (count == 0) == waits.is_null(),
            CL_INVALID_EVENT_WAIT_LIST,
            "`num_events_in_wait_list` is {count}, and `event_wait_list` is {}null",
            if count == 0 { "not " } else { "" }
        );
        let waits = waits.list(count as usize).into_iter().enumerate().map(|(index, handle)| {
            let event = abi::get::<Event>(handle).map_err(|error| {
                let rule = error.rule.unwrap_or_default();
                error!(CL_INVALID_EVENT_WAIT_LIST, "at index {index} of the wait list, {rule}")
            })?;
            queue.context.check_same(&event.context, "event")?;
            Ok(event.progress.clone())
        });
        Ok(Command { waits: waits.collect::<Res<_>>()?, queue, event, is_blocking: false })
    }

    pub fn blocking(self, blocking: cl_bool) -> Command {
        Command { is_blocking: blocking != CL_FALSE, ..self }
    }

    pub fn marker(self) -> Res<Enqueued> {
        self.submit_nothing(CL_COMMAND_MARKER)
    }

    pub fn barrier(self) -> Res<Enqueued> {
        self.submit_nothing(CL_COMMAND_BARRIER)
    }

    pub fn submit_nothing(self, kind: cl_command_type) -> Res<Enqueued> {
        self.submit(kind, |_| Box::new(|| CL_COMPLETE))
    }

    /// `prepare` tells the tracker of the command, once it is known what the command follows.
    pub fn submit(
        self,
        kind: cl_command_type,
        prepare: impl FnOnce(StreamId) -> Work + Send + 'static,
    ) -> Res<Enqueued> {
        let Command { queue, waits: mut before, event, is_blocking } = self;
        let progress = Progress::new(CL_QUEUED);
        let wait_list_length = before.len();
        let follows_all =
            matches!(kind, CL_COMMAND_MARKER | CL_COMMAND_BARRIER) && before.is_empty();
        before.extend(queue.add(&progress, follows_all, matches!(kind, CL_COMMAND_BARRIER)));
        if !event.is_null() {
            event.set(abi::publish(Event::of_command(&queue, kind, progress.clone())));
        }

        let is_kernel = matches!(kind, CL_COMMAND_NDRANGE_KERNEL | CL_COMMAND_TASK);
        let holders = before.clone();
        let pending =
            Pending { queue, progress: progress.clone(), before, wait_list_length, is_kernel };
        let site = Site::current();
        let held = Held::new(move || pending.issue(|stream| site.resume(|| prepare(stream))));
        holders.iter().for_each(|holder| holder.hold(&held));
        Held::give_up(vec![held]);
        require!(
            !is_blocking || progress.wait() == CL_COMPLETE,
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
        );
        Ok(Enqueued)
    }
}

impl Pending {
    fn issue(self, prepare: impl FnOnce(StreamId) -> Work) -> Vec<Held> {
        let Pending { queue, progress, before, wait_list_length, is_kernel } = self;
        let earlier: Vec<_> = before.iter().filter_map(|it| it.issued()).collect();
        let is_cancelled = earlier[..wait_list_length].iter().any(|it| it.is_cancelled);
        let stream = queue.stream_for(&progress, &before);
        earlier.iter().for_each(|it| tracker().order().stream_waits(stream, &it.clock));
        let work: Work = match is_cancelled {
            true => Box::new(|| CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
            false => prepare(stream),
        };
        let clock = tracker().order().record(stream);

        progress.advance(CL_SUBMITTED);
        let scheduler = &software::device().scheduler;
        let running = progress.clone();
        let after = earlier.iter().filter_map(|it| it.mark).collect();
        let mark = scheduler.submit(queue.runs_on, after, move || {
            running.advance(CL_RUNNING);
            let status = wavescope_runtime::process::contain(work);
            running.advance(status.unwrap_or(CL_OUT_OF_RESOURCES));
        });
        let followers = progress.issue(Issued { mark: Some(mark), clock, is_cancelled });
        // As with most drivers, a transfer into an idle queue is over at once. A callback's own
        // command is still in the queue, waiting for it.
        if !is_kernel
            && !IS_CALLING_BACK.get()
            && queue.is_in_order()
            && before.iter().all(|it| it.is_over())
        {
            scheduler.wait(mark);
        }
        followers
    }
}
