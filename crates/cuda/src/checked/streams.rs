//! Streams and events, as the order that they give.

use super::graph::{self, Work};
use super::kernels::{Proceed, checker};
use super::{context, tracker};
use crate::abi::{Address, Forward, Handle, Out, Res, probe};
use crate::stream_table::{NON_BLOCKING, Stream, StreamKey, StreamTable};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use wavescope_runtime::tracker::{Clock, StreamId};

#[derive(Default)]
struct State {
    streams: StreamTable<StreamId>,
    created: u64,
    /// What each event was last recorded after.
    events: FxHashMap<Handle, Clock>,
    /// What every stream waits for, also one that is yet to be opened.
    initial_clock: Clock,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

impl State {
    fn join_all_clocks(&self) -> Clock {
        let mut clock = Clock::default();
        for stream in self.streams.0.values() {
            clock.join(&tracker().order().record(stream.value));
        }
        clock
    }

    fn make_all_streams_wait(&mut self, clock: &Clock) {
        self.initial_clock.join(clock);
        for stream in self.streams.0.values() {
            tracker().order().stream_waits(stream.value, clock);
        }
    }

    fn open(&mut self, key: StreamKey, context: Handle, is_blocking: bool) -> Stream<StreamId> {
        let is_default = matches!(key, StreamKey::Legacy(_));
        self.created += u64::from(!is_default);
        let value = tracker().order().open(if is_default { 0 } else { self.created });
        tracker().order().stream_waits(value, &self.initial_clock);
        let stream = Stream { value, context, is_blocking };
        self.streams.0.insert(key, stream);
        stream
    }
}

/// The stream that the call under way puts work in, after what the default stream implies.
pub fn submit_to(stream: Handle) -> Res<StreamId> {
    probe::mark_probes_handled();
    let context = context::current()?;
    let key = StreamKey::of(stream, context);
    let mut state = STATE.lock();
    // A stream that we did not see being created counts as blocking, which invents no race.
    let stream =
        state.streams.0.get(&key).copied().unwrap_or_else(|| state.open(key, context, true));
    for other in state.streams.implied(key, &stream) {
        tracker().order().stream_waits_for_stream(stream.value, other);
    }
    Ok(stream.value)
}

pub fn is_blocking(stream: StreamKey) -> bool {
    STATE.lock().streams.0.get(&stream).is_none_or(|it| it.is_blocking)
}

pub fn was_recorded(event: Handle) -> bool {
    STATE.lock().events.contains_key(&event)
}

pub fn host_waited(stream: StreamId) {
    tracker().order().host_waits_for_stream(stream);
    checker().synchronized();
}

pub fn host_waited_for_context(context: Handle) {
    let state = STATE.lock();
    tracker().order().host_waits_for_device(state.streams.of_context(context));
    drop(state);
    checker().synchronized();
}

/// A free waits for whatever may use the memory, on any device.
pub fn host_waited_for_all() {
    let state = STATE.lock();
    tracker().order().host_waits_for_device(state.streams.0.values().map(|stream| stream.value));
    drop(state);
    checker().synchronized();
}

pub fn context_ended(context: Handle) {
    let streams = &mut STATE.lock().streams;
    tracker().order().host_waits_for_device(streams.of_context(context));
    for (_, stream) in streams.0.extract_if(|_, stream| stream.context == context) {
        tracker().order().retire(stream.value);
    }
}

fn create(forward: Forward, created: Out<Handle>, flags: u32) -> Res {
    forward.call()?;
    let (key, context) = (StreamKey::Created(created.get()?), context::current()?);
    let mut state = STATE.lock();
    // Launches keep whole footprints only where there are two streams, so the default one must
    // count before its first use.
    if !state.streams.0.contains_key(&StreamKey::Legacy(context)) {
        state.open(StreamKey::Legacy(context), context, true);
    }
    state.open(key, context, flags & NON_BLOCKING == 0);
    Ok(())
}

fn destroy(forward: Forward, stream: Handle) -> Res {
    // The handle may be given out again as soon as the driver has it back.
    let gone = STATE.lock().streams.0.remove(&StreamKey::Created(stream));
    if let Some(gone) = gone {
        let mut state = STATE.lock();
        if gone.is_blocking {
            let key = StreamKey::Legacy(gone.context);
            let legacy = state.streams.0.get(&key).copied();
            let legacy = legacy.unwrap_or_else(|| state.open(key, gone.context, true));
            tracker().order().stream_waits_for_stream(legacy.value, gone.value);
        }
        tracker().order().retire(gone.value);
    }
    forward.call()
}

/// Serves for queries too: they succeed only if the work is done.
fn synchronize(forward: Forward, stream: Handle) -> Res {
    graph::refuse_if_captured(stream)?;
    forward.call().inspect_err(|_| checker().synchronized())?;
    host_waited(submit_to(stream)?);
    Ok(())
}

pub fn recorded(event: Handle, stream: Handle) -> Res {
    let stream = submit_to(stream)?;
    let clock = tracker().order().record(stream);
    STATE.lock().events.insert(event, clock);
    Ok(())
}

pub fn record(proceed: Proceed<'_>, event: Handle, stream: Handle, flags: u32) -> Res {
    graph::divert_record(event, stream, flags, proceed).unwrap_or_else(|| {
        proceed()?;
        recorded(event, stream)
    })
}

pub fn wait_for_event(proceed: Proceed<'_>, stream: Handle, event: Handle, flags: u32) -> Res {
    graph::divert_wait(event, stream, flags, proceed).unwrap_or_else(|| {
        proceed()?;
        let stream = submit_to(stream)?;
        if let Some(clock) = STATE.lock().events.get(&event) {
            tracker().order().stream_waits(stream, clock);
        }
        Ok(())
    })
}

fn synchronize_event(forward: Forward, event: Handle) -> Res {
    graph::refuse_captured_event(event)?;
    let result = forward.call();
    if let (Ok(()), Some(clock)) = (result, STATE.lock().events.get(&event)) {
        tracker().order().host_waits(clock);
    }
    checker().synchronized();
    result
}

fn destroy_event(forward: Forward, event: Handle) -> Res {
    STATE.lock().events.remove(&event);
    forward.call()
}

/// The stream waits for something that we cannot follow, which may be any work so far.
fn wait_for_unknown(forward: Forward, stream: Handle) -> Res {
    if let Some(result) = graph::divert(stream, &|| forward.call(), Work::unsupported) {
        return result;
    }
    forward.call().and_then(|()| waits_for_all(stream))
}

pub fn waits_for_all(stream: Handle) -> Res {
    let stream = submit_to(stream)?;
    for other in STATE.lock().streams.0.values() {
        tracker().order().stream_waits_for_stream(stream, other.value);
    }
    Ok(())
}

/// The event follows all of a context's work. A green context's streams cannot be told from its
/// parent's, so this takes those of every context, which invents no race.
fn record_all(forward: Forward, _context: Handle, event: Handle) -> Res {
    forward.call()?;
    let mut state = STATE.lock();
    let clock = state.join_all_clocks();
    state.events.insert(event, clock);
    Ok(())
}

/// Orders all later work, in any stream, after all work so far.
pub fn order_all_streams() {
    let mut state = STATE.lock();
    let clock = state.join_all_clocks();
    state.make_all_streams_wait(&clock);
}

/// A context's work from now on waits for the event. As above, that of every context does.
fn all_wait(forward: Forward, _context: Handle, event: Handle) -> Res {
    forward.call()?;
    let mut state = STATE.lock();
    if let Some(clock) = state.events.get(&event).cloned() {
        state.make_all_streams_wait(&clock);
    }
    Ok(())
}

/// Only NVIDIA's driver has these calls, which write memory in ways that we do not follow.
fn write_unseen(forward: Forward, stream: Handle) -> Res {
    graph::divert(stream, &|| forward.call(), Work::unsupported)
        .unwrap_or_else(|| checker().write_unseen(&|| forward.call()))
}

/// Calls that move no data, and so need not be part of a graph.
fn hint(forward: Forward, stream: Handle) -> Res {
    graph::divert(stream, &|| forward.call(), || Ok(Work::Empty)).unwrap_or_else(|| forward.call())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    type H = Handle;
    wrappers! { symbol, per_thread;
        cuStreamCreate => create,
        cuStreamCreateWithPriority => |forward, created, flags, _: i32| create(forward, created, flags),
        cuStreamDestroy | cuStreamDestroy_v2 => destroy,
        cuStreamSynchronize | cuStreamQuery => synchronize,
        cuStreamWaitEvent => |forward: Forward, stream, event, flags| {
            wait_for_event(&|| forward.call(), stream, event, flags)
        },
        cuEventRecord => |forward: Forward, event, stream| record(&|| forward.call(), event, stream, 0),
        cuEventRecordWithFlags => |forward: Forward, event, stream, flags| {
            record(&|| forward.call(), event, stream, flags)
        },
        cuCtxRecordEvent | cuGreenCtxRecordEvent => record_all,
        cuCtxWaitEvent | cuGreenCtxWaitEvent => all_wait,
        cuEventSynchronize | cuEventQuery => synchronize_event,
        cuEventElapsedTime | cuEventElapsedTime_v2 => |forward: Forward, _: u64, _: H, _: H| forward.call(),
        cuEventDestroy | cuEventDestroy_v2 => destroy_event,
        cuWaitExternalSemaphoresAsync => |forward, _: u64, _: u64, _: u32, stream| wait_for_unknown(forward, stream),
        cuIpcGetMemHandle | cuMemPoolExportPointer => |forward, _: u64, _: u64| write_unseen(forward, 0),
        cuMemcpyAtoD_v2 => |forward, _: u64, _: H, _: u64, _: u64| write_unseen(forward, 0),
        cuMemBatchDecompressAsync => |forward, _: u64, _: u64, _: u32, _: u64, stream| write_unseen(forward, stream),
        cuMemPrefetchBatchAsync | cuMemDiscardAndPrefetchBatchAsync => {
            |forward, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64, _: u64, stream| hint(forward, stream)
        },
        cuMemDiscardBatchAsync => |forward, _: u64, _: u64, _: u64, _: u64, stream| hint(forward, stream),
        cuMemPrefetchAsync => |forward, _: u64, _: u64, _: i32, stream| hint(forward, stream),
        cuMemPrefetchAsync_v2 => |forward, _: u64, _: u64, _: u64, _: u32, stream| hint(forward, stream),
    }
}
