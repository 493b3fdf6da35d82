//! Events.

use super::Queue;
use super::progress::Progress;
use crate::abi::{self, Handle, Identity, In, Info, Object, Res};
use crate::context::Context;
use opencl_sys::*;
use std::sync::Arc;

pub struct Event {
    identity: Identity,
    pub(super) context: Arc<Context>,
    /// None for a user event.
    queue: Option<Arc<Queue>>,
    kind: cl_command_type,
    pub(super) progress: Arc<Progress>,
}

object!(Event, "event", CL_INVALID_EVENT);

impl Event {
    pub(super) fn of_command(queue: &Arc<Queue>, kind: u32, progress: Arc<Progress>) -> Event {
        let (identity, context) = (Identity::default(), queue.context.clone());
        Event { identity, context, queue: Some(queue.clone()), kind, progress }
    }
}

pub fn create(context: Handle) -> Res<Handle> {
    let (identity, context) = (Identity::default(), abi::get(context)?);
    let progress = Progress::new(CL_SUBMITTED);
    Ok(abi::publish(Event { identity, context, queue: None, kind: CL_COMMAND_USER, progress }))
}

pub fn set_status(event: Handle, status: i32) -> Res {
    let event = abi::get::<Event>(event)?;
    require!(event.queue.is_none(), CL_INVALID_EVENT, "the event is no user event");
    require!(status <= CL_COMPLETE, CL_INVALID_VALUE, "{status} is not `CL_COMPLETE` or an error");
    require!(event.progress.set(status), CL_INVALID_OPERATION, "the event's status is set already");
    Ok(())
}

pub fn listed(count: u32, events: In<Handle>) -> Res<Vec<Arc<Event>>> {
    require!(count > 0 && !events.is_null(), CL_INVALID_VALUE, "the list of events is empty");
    events.list(count as usize).into_iter().map(abi::get).collect()
}

pub fn wait(count: u32, events: In<Handle>) -> Res {
    let events = listed(count, events)?;
    events.iter().try_for_each(|it| events[0].context.check_same(&it.context, "event"))?;
    let worst = events.iter().map(|event| event.progress.wait()).min();
    require!(worst == Some(CL_COMPLETE), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    Ok(())
}

pub fn info(event: Handle, query: u32) -> Res<Info> {
    let event = abi::get::<Event>(event)?;
    Ok(match query {
        CL_EVENT_COMMAND_QUEUE => {
            Info::of(event.queue.as_ref().map_or(Handle::NULL, |it| it.handle()))
        }
        CL_EVENT_CONTEXT => Info::of(event.context.handle()),
        CL_EVENT_COMMAND_TYPE => Info::of(event.kind),
        CL_EVENT_COMMAND_EXECUTION_STATUS => Info::of(event.progress.observe()),
        CL_EVENT_REFERENCE_COUNT => Info::of(event.identity.references()),
        _ => return Err(error!(CL_INVALID_VALUE)),
    })
}

pub fn profiling_info(event: Handle, query: u32) -> Res<Info> {
    let event = abi::get::<Event>(event)?;
    let status = match query {
        CL_PROFILING_COMMAND_QUEUED => CL_QUEUED,
        CL_PROFILING_COMMAND_SUBMIT => CL_SUBMITTED,
        CL_PROFILING_COMMAND_START => CL_RUNNING,
        CL_PROFILING_COMMAND_END | CL_PROFILING_COMMAND_COMPLETE => CL_COMPLETE,
        _ => return Err(error!(CL_INVALID_VALUE)),
    };
    let is_profiled =
        event.queue.as_ref().is_some_and(|it| it.flags & CL_QUEUE_PROFILING_ENABLE != 0);
    require!(
        is_profiled && event.progress.observe() == CL_COMPLETE,
        CL_PROFILING_INFO_NOT_AVAILABLE
    );
    Ok(Info::of(event.progress.time_of(status)))
}

pub fn set_callback(
    event: Handle,
    status: i32,
    notify: Option<extern "C" fn(Handle, i32, usize)>,
    data: usize,
) -> Res {
    let event = abi::get::<Event>(event)?;
    let notify = notify.ok_or_else(|| error!(CL_INVALID_VALUE, "`pfn_notify` is null"))?;
    require!(
        (CL_COMPLETE..=CL_SUBMITTED).contains(&status),
        CL_INVALID_VALUE,
        "no callback can be set for the status {status}"
    );
    event.progress.clone().on_reaching(status, move |reached| {
        if reached <= CL_COMPLETE {
            event.progress.observe();
        }
        notify(event.handle(), reached, data);
    });
    Ok(())
}
