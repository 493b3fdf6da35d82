//! Stream capture on the software device, with CUDA's rules for what spoils one.

use super::super::{context, streams};
use super::edit::{self, GRAPHS};
use super::{CAPTURES, Graph, Work, is_any_capturing};
use crate::abi::numbers::RELAXED_CAPTURE;
use crate::abi::{Address, Error, Handle, In, Out, Res, returned};
use crate::software::new_handle;
use crate::stream_table::StreamKey;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ThreadId};
use wavescope_findings::Cause;

const GLOBAL: u32 = 0;
/// The event is recorded or waited for when the graph runs.
const EXTERNAL: u32 = 1;

struct Capture {
    graph: Handle,
    origin: StreamKey,
    thread: ThreadId,
    mode: u32,
    is_spoiled: bool,
}

/// Where a stream or an event stands in a capture.
#[derive(Clone)]
struct Position {
    capture: Handle,
    /// What the next node follows.
    tips: Vec<Handle>,
}

#[derive(Default)]
struct State {
    captures: FxHashMap<Handle, Capture>,
    streams: FxHashMap<StreamKey, Position>,
    events: FxHashMap<Handle, Position>,
}

thread_local! {
    static THREAD_MODE: Cell<u32> = const { Cell::new(GLOBAL) };
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock()
}

fn key(stream: Handle) -> StreamKey {
    StreamKey::of(stream, context::current().unwrap_or(0))
}

impl State {
    /// Fails with `error` if it spoils any capture.
    fn spoil(&mut self, error: Error, is_hit: impl Fn(Handle, &Capture) -> bool) -> Res {
        let hit = self.captures.iter_mut().filter(|(id, capture)| is_hit(**id, capture));
        match hit.map(|(_, capture)| capture.is_spoiled = true).count() {
            0 => Ok(()),
            _ => Err(error.because(Cause::WhileCapturing)),
        }
    }

    /// None if the stream is free to run. The legacy stream is not while it would wait for a capture.
    fn position(&mut self, stream: StreamKey) -> Option<Res<Position>> {
        if let StreamKey::Legacy(_) = stream {
            let blocking = self.streams.iter().filter(|(key, _)| streams::is_blocking(**key));
            let blocking: Vec<_> = blocking.map(|(_, it)| it.capture).collect();
            return self
                .spoil(Error::CAPTURE_IMPLICIT, |id, _| blocking.contains(&id))
                .err()
                .map(Err);
        }
        let position = self.streams.get(&stream)?.clone();
        Some(if self.captures[&position.capture].is_spoiled {
            Err(Error::CAPTURE_INVALIDATED)
        } else {
            Ok(position)
        })
    }
}

pub fn add(stream: Handle, work: impl FnOnce() -> Res<Work>) -> Option<Res> {
    let stream = key(stream);
    let position = state().position(stream)?;
    Some(position.and_then(|Position { capture, tips }| {
        let work = work()?;
        let mut state = state();
        let graph = state.captures.get(&capture).ok_or(Error::CAPTURE_INVALIDATED)?.graph;
        state
            .streams
            .insert(stream, Position { capture, tips: vec![edit::add_node(graph, tips, work)?] });
        Ok(())
    }))
}

pub fn record(event: Handle, stream: Handle, flags: u32) -> Option<Res> {
    if flags & EXTERNAL != 0 {
        return add(stream, || Ok(Work::Record(event)));
    }
    let mut state = state();
    state.events.remove(&event);
    let position = state.position(key(stream))?;
    Some(position.map(|position| _ = state.events.insert(event, position)))
}

/// Waiting for a captured event draws the stream into that capture.
pub fn wait(event: Handle, stream: Handle, flags: u32) -> Option<Res> {
    if flags & EXTERNAL != 0 {
        return add(stream, || Ok(Work::Wait(event)));
    }
    let (stream, mut state) = (key(stream), state());
    let mut joined = match (state.position(stream), state.events.get(&event).cloned()) {
        (None, None) => return None,
        (Some(Err(error)), _) => return Some(Err(error)),
        (Some(Ok(_)), None) if !streams::was_recorded(event) => return Some(Ok(())),
        (Some(Ok(own)), None) => {
            return Some(state.spoil(Error::CAPTURE_ISOLATION, |id, _| id == own.capture));
        }
        (Some(Ok(own)), Some(other)) if own.capture != other.capture => {
            return Some(state.spoil(Error::CAPTURE_MERGE, |id, _| id == own.capture));
        }
        (None, Some(other)) if matches!(stream, StreamKey::Legacy(_)) => {
            return Some(state.spoil(Error::CAPTURE_IMPLICIT, |id, _| id == other.capture));
        }
        (Some(Ok(own)), Some(other)) => Position { tips: [own.tips, other.tips].concat(), ..own },
        (None, Some(other)) => other,
    };
    joined.tips.sort_unstable();
    joined.tips.dedup();
    state.streams.insert(stream, joined);
    Some(Ok(()))
}

/// For calls that no graph can hold, such as waiting for the stream.
pub fn refuse_if_captured(stream: Handle) -> Res {
    let position =
        is_any_capturing().then(|| state().position(key(stream))).flatten().transpose()?;
    position
        .map_or(Ok(()), |own| state().spoil(Error::CAPTURE_UNSUPPORTED, |id, _| id == own.capture))
}

pub fn refuse_captured_event(event: Handle) -> Res {
    let capture =
        is_any_capturing().then(|| state().events.get(&event).map(|it| it.capture)).flatten();
    capture.map_or(Ok(()), |own| state().spoil(Error::CAPTURED_EVENT, |id, _| id == own))
}

/// For calls that wait for the whole device.
pub fn refuse_while_capturing() -> Res {
    if is_any_capturing() { state().spoil(Error::CAPTURE_UNSUPPORTED, |_, _| true) } else { Ok(()) }
}

/// For allocations and frees, which the modes of the capture and of the thread may allow.
pub fn refuse_unsafe_call() -> Res {
    let mode = THREAD_MODE.get();
    if !is_any_capturing() || mode == RELAXED_CAPTURE {
        return Ok(());
    }
    let this_thread = thread::current().id();
    state().spoil(Error::CAPTURE_UNSUPPORTED, |_, capture| match capture.thread == this_thread {
        true => capture.mode != RELAXED_CAPTURE,
        false => capture.mode == GLOBAL && mode == GLOBAL,
    })
}

fn begin(stream: Handle, graph: Option<Handle>, tips: Vec<Handle>, mode: u32) -> Res {
    returned::<u32>(|flags| next!(cuStreamGetFlags(stream, flags)))?;
    let (origin, mut state) = (key(stream), state());
    if let StreamKey::Legacy(_) = origin {
        return Err(Error::CAPTURE_UNSUPPORTED);
    }
    if state.streams.contains_key(&origin) {
        return Err(Error::ILLEGAL_STATE.because(Cause::WhileCapturing));
    }
    let (capture, graph) = (new_handle(), graph.unwrap_or_else(|| GRAPHS.add(Graph::default())));
    state.captures.insert(
        capture,
        Capture { graph, origin, thread: thread::current().id(), mode, is_spoiled: false },
    );
    state.streams.insert(origin, Position { capture, tips });
    CAPTURES.fetch_add(1, Relaxed);
    Ok(())
}

/// Whether all of `others` are among `tips` or come before them.
fn is_joined(
    graph: &Graph,
    mut tips: Vec<Handle>,
    mut others: impl Iterator<Item = Handle>,
) -> bool {
    let mut reached = FxHashSet::default();
    while let Some(tip) = tips.pop() {
        tips.extend(
            graph
                .nodes
                .get(&tip)
                .filter(|_| reached.insert(tip))
                .iter()
                .flat_map(|node| &node.after),
        );
    }
    others.all(|other| reached.contains(&other))
}

fn end(stream: Handle, captured: Out<Handle>) -> Res {
    let (stream, mut state) = (key(stream), state());
    let own = state.streams.get(&stream).cloned().ok_or(Error::ILLEGAL_STATE)?;
    state.spoil(Error::CAPTURE_UNMATCHED, |id, capture| {
        id == own.capture && capture.origin != stream
    })?;
    let capture = state.captures.remove(&own.capture).ok_or(Error::ILLEGAL_STATE)?;
    super::capture_ended();
    state.events.retain(|_, event| event.capture != own.capture);
    let members: Vec<_> = state.streams.extract_if(|_, it| it.capture == own.capture).collect();
    let others = members.into_iter().flat_map(|(_, member)| member.tips);
    let result =
        match (capture.is_spoiled, is_joined(&*GRAPHS.get(capture.graph)?, own.tips, others)) {
            (true, _) => Err(Error::CAPTURE_INVALIDATED),
            (_, false) => Err(Error::CAPTURE_UNJOINED.because(Cause::UnjoinedCapture)),
            _ => Ok(()),
        };
    captured.set_if_wanted(result.map_or(0, |()| capture.graph));
    result.inspect_err(|_| _ = edit::destroy(capture.graph))
}

/// The list of nodes stays valid until the stream's next call, as CUDA promises.
fn describe(
    stream: Handle,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle>,
    tips: Out<u64>,
    count: Out<usize>,
) -> Res {
    let state = state();
    let Some(position) = state.streams.get(&key(stream)) else { return status.set(0) };
    let capture = &state.captures[&position.capture];
    id.set_if_wanted(position.capture);
    graph.set_if_wanted(capture.graph);
    tips.set_if_wanted(position.tips.as_ptr() as u64);
    count.set_if_wanted(position.tips.len());
    status.set(1 + u32::from(capture.is_spoiled))
}

fn set_tips(stream: Handle, tips: In<Handle>, count: usize, replace: u32) -> Res {
    let mut state = state();
    let own = &mut state.streams.get_mut(&key(stream)).ok_or(Error::ILLEGAL_STATE)?.tips;
    let tips = tips.slice(count)?.to_vec();
    own.retain(|tip| replace == 0 && !tips.contains(tip));
    own.extend(tips);
    Ok(())
}

pub fn entry(symbol: &str, per_thread: bool) -> Option<Address> {
    entries! { symbol, per_thread;
        cuStreamBeginCapture_v2 => |stream, mode| begin(stream, None, Vec::new(), mode),
        cuStreamBeginCaptureToGraph => |stream, graph, tips: In<Handle>, _: u64, count, mode| {
            begin(stream, Some(graph), tips.slice(count)?.to_vec(), mode)
        },
        cuStreamEndCapture => end,
        cuStreamIsCapturing => |stream, status| describe(stream, status, Out::at(0), Out::at(0), Out::at(0), Out::at(0)),
        cuStreamGetCaptureInfo => |stream, status, id| describe(stream, status, id, Out::at(0), Out::at(0), Out::at(0)),
        cuStreamGetCaptureInfo_v2 => describe,
        cuStreamGetCaptureInfo_v3 => |stream, status, id, graph, tips, edges: Out<u64>, count| {
            edges.set_if_wanted(0);
            describe(stream, status, id, graph, tips, count)
        },
        cuStreamUpdateCaptureDependencies => set_tips,
        cuStreamUpdateCaptureDependencies_v2 => |stream, tips, _: u64, count, flags| set_tips(stream, tips, count, flags),
        cuThreadExchangeStreamCaptureMode => |mode: Out<u32>| mode.set(THREAD_MODE.replace(mode.get()?)),
    }
}
