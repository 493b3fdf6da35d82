//! Streams, events and callbacks.

use super::interprocess::Counts;
use super::{Objects, bad_handle, context, new_handle};
use crate::abi::numbers::EVENT_WITHOUT_TIME;
use crate::abi::{Address, Callback, Error, Handle, In, Out, Res};
use crate::stream_table::{NON_BLOCKING, Stream, StreamKey, StreamTable};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;
use wavescope_findings::{Cause, Handle as HandleKind};
use wavescope_runtime::software::{Mark, QueueId, device};

const INTERPROCESS: u32 = 4;
const EVENT_FLAGS: u32 = 7;

#[derive(Clone, Copy)]
struct Queue {
    id: QueueId,
    priority: i32,
}

#[derive(Clone)]
struct Event {
    has_time: bool,
    /// Set if other processes may record it too.
    shared: Option<Arc<Counts>>,
    /// What it was last recorded after, and when that was reached.
    recorded: Option<(Mark, Arc<OnceLock<Instant>>)>,
}

/// A stream, ready for one more task.
pub struct Target {
    queue: QueueId,
    after: Vec<Mark>,
}

static STREAMS: LazyLock<Mutex<StreamTable<Queue>>> = LazyLock::new(Mutex::default);
static LAST_OWN_WORK: Mutex<Option<Mark>> = Mutex::new(None);
static EVENTS: Objects<Event> = Objects::new(HandleKind::Event);
/// Hints about caching and scheduling, which are only kept to be read back.
static HINTS: Mutex<BTreeMap<(Handle, u32), [u64; 4]>> = Mutex::new(BTreeMap::new());

fn open(priority: i32) -> Queue {
    let (scheduler, id) = (&device().scheduler, device().scheduler.open());
    if let Some(mark) = LAST_OWN_WORK.lock().filter(|&mark| !scheduler.is_done(mark)) {
        scheduler.submit(id, vec![mark], || ());
    }
    Queue { id, priority }
}

fn find(table: &mut StreamTable<Queue>, stream: Handle) -> Res<(StreamKey, Stream<Queue>)> {
    let context = context::current()?;
    let key = StreamKey::of(stream, context);
    let found = match key {
        StreamKey::Created(_) => {
            *table.0.get(&key).ok_or_else(|| bad_handle(HandleKind::Stream))?
        }
        _ => table.get_or_open(key, context, || open(0)),
    };
    Ok((key, found))
}

fn describe(stream: Handle) -> Res<Stream<Queue>> {
    find(&mut STREAMS.lock(), stream).map(|(_, stream)| stream)
}

pub fn device_of(stream: Handle) -> Res<u32> {
    context::device_of(describe(stream)?.context)
}

pub fn target(stream: Handle) -> Res<Target> {
    context::refuse_in_callback()?;
    let mut table = STREAMS.lock();
    let (key, stream) = find(&mut table, stream)?;
    let implied = table.implied(key, &stream).into_iter();
    Ok(Target {
        queue: stream.value.id,
        after: implied.map(|it| device().scheduler.mark(it.id)).collect(),
    })
}

impl Target {
    pub fn submit(self, work: impl FnOnce() + Send + 'static) -> Mark {
        device().scheduler.submit(self.queue, self.after, work)
    }

    fn marks(mut self) -> Vec<Mark> {
        self.after.push(device().scheduler.mark(self.queue));
        self.after
    }
}

/// Blocks the host, and then tells it of any kernel's output and failure.
pub fn wait(mark: Mark) -> Res {
    context::refuse_in_callback()?;
    device().scheduler.wait(mark);
    device().flush_output();
    context::sticky_error()
}

fn query(mark: Mark) -> Res {
    if device().scheduler.is_done(mark) { wait(mark) } else { Err(Error::NOT_READY) }
}

/// Puts our own work in the one stream that there is. Streams that are opened later wait for it.
pub fn submit_before_new_streams(work: impl FnOnce() + Send + 'static) {
    let only = STREAMS.lock().0.values().next().map(|stream| stream.value.id);
    match only.filter(|&queue| !device().scheduler.is_done(device().scheduler.mark(queue))) {
        Some(queue) => {
            *LAST_OWN_WORK.lock() = Some(device().scheduler.submit(queue, Vec::new(), work))
        }
        None => work(),
    }
}

pub fn context_ended(context: Handle) {
    STREAMS.lock().0.retain(|_, stream| stream.context != context);
}

fn create(created: Out<Handle>, flags: u32, priority: i32) -> Res {
    let context = context::current()?;
    if flags & !NON_BLOCKING != 0 {
        return Err(Error::INVALID_VALUE);
    }
    let [least, greatest] = context::PRIORITIES;
    let stream =
        Stream { value: open(priority.clamp(greatest, least)), context, is_blocking: flags == 0 };
    let handle = new_handle();
    STREAMS.lock().0.insert(StreamKey::Created(handle), stream);
    created.set(handle)
}

fn destroy(stream: Handle) -> Res {
    context::current()?;
    let mut table = STREAMS.lock();
    let gone = table
        .0
        .remove(&StreamKey::Created(stream))
        .ok_or_else(|| bad_handle(HandleKind::Stream))?;
    let legacy = table.get_or_open(StreamKey::Legacy(gone.context), gone.context, || open(0));
    drop(table);
    let rest = device().scheduler.mark(gone.value.id);
    if gone.is_blocking && !device().scheduler.is_done(rest) {
        Target { queue: legacy.value.id, after: vec![rest] }.submit(|| ());
    }
    Ok(())
}

fn create_event(created: Out<Handle>, flags: u32) -> Res {
    context::current()?;
    if flags & !EVENT_FLAGS != 0 {
        return Err(Error::INVALID_VALUE);
    }
    let shared = (flags & INTERPROCESS != 0).then(Counts::new).transpose()?;
    created.set(EVENTS.add(Event {
        has_time: flags & EVENT_WITHOUT_TIME == 0,
        shared,
        recorded: None,
    }))
}

pub fn shared_event(counts: Arc<Counts>) -> Handle {
    EVENTS.add(Event { has_time: false, shared: Some(counts), recorded: None })
}

pub fn shared_counts(event: Handle) -> Res<Arc<Counts>> {
    EVENTS.get(event)?.shared.clone().ok_or(Error::INVALID_HANDLE)
}

/// Holds up a task, while other streams, the host and other processes go on.
pub fn poll(is_ready: impl Fn() -> bool) {
    while !is_ready() && context::sticky_error().is_ok() {
        device().scheduler.pause();
    }
}

fn synchronize_event<const WAITS: bool>(event: Handle) -> Res {
    let is_reached = EVENTS.get(event)?.shared.clone().map(Counts::latest);
    with_mark(event, if WAITS { wait } else { query })?;
    match is_reached {
        Some(is_reached) if WAITS => poll(is_reached),
        Some(is_reached) if !is_reached() => return Err(Error::NOT_READY),
        _ => {}
    }
    Ok(())
}

pub fn record(event: Handle, stream: Handle) -> Res {
    record_in(event, target(stream)?)
}

/// Returns the queues of `context`, or of the current context if that is zero.
fn list_queues(context: Handle) -> Res<Vec<QueueId>> {
    context::refuse_in_callback()?;
    let context = if context == 0 { context::current()? } else { context };
    context::device_of(context)?;
    Ok(STREAMS.lock().of_context(context).map(|queue| queue.id).collect())
}

fn record_context(context: Handle, event: Handle) -> Res {
    let scheduler = &device().scheduler;
    let after = list_queues(context)?.into_iter().map(|queue| scheduler.mark(queue)).collect();
    // A queue of its own orders no stream after another.
    record_in(event, Target { queue: scheduler.open(), after })
}

fn make_context_wait(context: Handle, event: Handle) -> Res {
    let (scheduler, queues) = (&device().scheduler, list_queues(context)?);
    with_mark(event, |mark| {
        queues.into_iter().for_each(|queue| _ = scheduler.submit(queue, vec![mark], || ()));
        // Streams that are opened later wait too.
        let last_work = &mut *LAST_OWN_WORK.lock();
        let after = last_work.iter().copied().chain([mark]).collect();
        *last_work = Some(scheduler.submit(scheduler.open(), after, || ()));
        Ok(())
    })
}

fn record_in(event: Handle, target: Target) -> Res {
    let tell_others = EVENTS.get(event)?.shared.clone().map(Counts::record);
    let time = Arc::new(OnceLock::new());
    let reached = time.clone();
    let mark = target.submit(move || {
        _ = reached.set(Instant::now());
        tell_others.into_iter().for_each(|tell| tell());
    });
    EVENTS.get(event).map(|mut event| event.recorded = Some((mark, time)))
}

/// An event that was never recorded has nothing to wait for.
fn with_mark(event: Handle, work: impl FnOnce(Mark) -> Res) -> Res {
    let mark = EVENTS.get(event)?.recorded.as_ref().map(|&(mark, _)| mark);
    mark.map_or(Ok(()), work)
}

fn wait_for_event(stream: Handle, event: Handle, _flags: u32) -> Res {
    let mut target = target(stream)?;
    if let Some(is_reached) = EVENTS.get(event)?.shared.clone().map(Counts::latest) {
        self::target(stream)?.submit(|| poll(is_reached));
    }
    with_mark(event, |mark| {
        target.after.push(mark);
        target.submit(|| ());
        Ok(())
    })
}

fn elapsed(milliseconds: Out<f32>, start: Handle, end: Handle) -> Res {
    context::sticky_error()?;
    let time = |event| {
        let Event { has_time, recorded, .. } = EVENTS.get(event)?.clone();
        let untimed = || Error::INVALID_HANDLE.because(Cause::EventWithoutTime);
        recorded.filter(|_| has_time).map(|(_, time)| time).ok_or_else(untimed)
    };
    let [start, end] =
        [time(start)?, time(end)?].map(|time| time.get().copied().ok_or(Error::NOT_READY));
    let (start, end) = (start?, end?);
    milliseconds.set(((end - start).as_secs_f32() - (start - end).as_secs_f32()) * 1000.0)
}

fn call_back(stream: Handle, work: impl FnOnce(Res) + Send + 'static) -> Res {
    target(stream)?.submit(|| {
        device().flush_output();
        wavescope_runtime::call::outside(|| work(context::sticky_error()));
    });
    Ok(())
}

fn launch_host_function(stream: Handle, function: Callback, data: u64) -> Res {
    let function = function.checked()?;
    call_back(stream, move |status| _ = status.map(|()| function.call([data, 0, 0])))
}

fn add_callback(stream: Handle, function: Callback, data: u64, _flags: u32) -> Res {
    let function = function.checked()?;
    call_back(stream, move |status| {
        _ = function.call([stream, status.err().map_or(0, |it| it.0 as u64), data])
    })
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuStreamCreate => |created, flags| create(created, flags, 0),
        cuStreamCreateWithPriority => create,
        cuStreamDestroy | cuStreamDestroy_v2 => destroy,
        cuStreamSynchronize => |stream| target(stream)?.marks().into_iter().try_for_each(wait),
        cuStreamQuery => |stream| target(stream)?.marks().into_iter().try_for_each(query),
        cuStreamWaitEvent => wait_for_event,
        cuStreamGetFlags => |stream, flags: Out<u32>| flags.set((!describe(stream)?.is_blocking).into()),
        cuStreamGetPriority => |stream, priority: Out<i32>| priority.set(describe(stream)?.value.priority),
        cuStreamGetId => |stream, id: Out<QueueId>| id.set(describe(stream)?.value.id),
        cuStreamGetCtx => |stream, context: Out<Handle>| context.set(describe(stream)?.context),
        cuStreamGetCtx_v2 => |stream, context: Out<Handle>, green: Out<Handle>| {
            green.set_if_wanted(0);
            context.set(describe(stream)?.context)
        },
        cuStreamGetDevice => |stream, index: Out<u32>| index.set(device_of(stream)?),
        cuStreamCopyAttributes => |to, from| {
            let hints = &mut *describe(to).and(describe(from)).map(|_| HINTS.lock())?;
            let copies: Vec<_> = hints.range((from, 0)..(from + 1, 0)).map(|(&(_, which), &it)| ((to, which), it)).collect();
            hints.extend(copies);
            Ok(())
        },
        cuStreamSetAttribute => |stream, which, value: In<[u64; 4]>| {
            describe(stream).and(value.get()).map(|value| _ = HINTS.lock().insert((stream, which), value))
        },
        cuStreamGetAttribute => |stream, which, value: Out<[u64; 4]>| {
            describe(stream).and_then(|_| value.set(HINTS.lock().get(&(stream, which)).copied().unwrap_or_default()))
        },
        cuStreamAttachMemAsync => |stream| describe(stream).map(drop),
        cuLaunchHostFunc | cuLaunchHostFunc_v2 => launch_host_function,
        cuStreamAddCallback => add_callback,
        cuEventCreate => create_event,
        cuEventDestroy | cuEventDestroy_v2 => |event| context::sticky_error().and(EVENTS.remove(event).map(drop)),
        cuEventRecord | cuEventRecordWithFlags => record,
        cuCtxRecordEvent => record_context,
        cuCtxWaitEvent => make_context_wait,
        cuEventSynchronize => synchronize_event::<true>,
        cuEventQuery => synchronize_event::<false>,
        cuEventElapsedTime | cuEventElapsedTime_v2 => elapsed,
    }
}
