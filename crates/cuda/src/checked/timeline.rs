//! Tells plug-ins of launches and copies, and of when the device ran them.
//!
//! Events of our own stand around each in its stream. They are looked at whenever the program waits
//! for the device or submits more, so that watching makes nothing wait.

use super::modules::Kernel;
use super::woven::despite_captures;
use super::{context, tracker};
use crate::abi::{Error, Handle, Res, returned};
use crate::requests::Launch;
use crate::stream_table::NON_BLOCKING;
use parking_lot::Mutex;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use wavescope_instrument::{Shape, now};
use wavescope_plugin::{Completion, Residence, Transfer};
use wavescope_runtime::tracker::StreamId;
use wavescope_runtime::{Area, plugins};

/// The driver tells the time between events in 24 bits, so they must not be far apart.
const ANCHOR_LIFE: u64 = 1_000_000_000;

/// It is destroyed when dropped, unless its context has gone already.
struct Event(Handle);

/// An event, and the host's time when it fired.
struct Anchor {
    event: Event,
    time: u64,
}

struct Timed {
    anchor: Arc<Anchor>,
    events: [Event; 2],
    on_end: Box<dyn FnOnce(Option<Completion>) + Send>,
}

/// One context's.
#[derive(Default)]
struct Timeline {
    own_stream: Handle,
    anchor: Option<Arc<Anchor>>,
    /// By stream, oldest first.
    running: BTreeMap<Handle, VecDeque<Timed>>,
}

static TIMELINES: Mutex<BTreeMap<Handle, Timeline>> = Mutex::new(BTreeMap::new());

/// Work that is about to be submitted.
pub struct Timer {
    context: Handle,
    stream: Handle,
    anchor: Arc<Anchor>,
    start: Event,
}

impl Event {
    fn record(stream: Handle) -> Res<Event> {
        let event = Event(returned(|event| next!(cuEventCreate(event, 0u32)))?);
        next!(cuEventRecord(event.0, stream)).map(|()| event)
    }

    fn since(&self, earlier: &Event) -> Res<i64> {
        let milliseconds: f32 = returned(|it| next!(cuEventElapsedTime(it, earlier.0, self.0)))?;
        Ok((f64::from(milliseconds) * 1e6) as i64)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        _ = next!(cuEventDestroy_v2(self.0));
    }
}

impl Timed {
    fn is_running(&self) -> bool {
        next!(cuEventQuery(self.events[1].0)) == Err(Error::NOT_READY)
    }

    fn end(self) {
        let [start, end] = &self.events;
        let completion = || {
            let begun = self.anchor.time.saturating_add_signed(start.since(&self.anchor.event)?);
            Res::Ok(Completion {
                start: begun,
                end: begun.saturating_add_signed(end.since(start)?),
                succeeded: true,
            })
        };
        (self.on_end)(completion().ok());
    }
}

impl Timeline {
    fn anchor(&mut self) -> Res<Arc<Anchor>> {
        if let Some(anchor) = self.anchor.as_ref().filter(|it| now() - it.time < ANCHOR_LIFE) {
            return Ok(anchor.clone());
        }
        if self.own_stream == 0 {
            self.own_stream = returned(|stream| next!(cuStreamCreate(stream, NON_BLOCKING)))?;
        }
        let event = Event::record(self.own_stream)?;
        next!(cuEventSynchronize(event.0))?;
        Ok(self.anchor.insert(Arc::new(Anchor { event, time: now() })).clone())
    }

    fn collect(&mut self) {
        self.running.retain(|_, running| {
            while let Some(ended) = running.pop_front_if(|oldest| !oldest.is_running()) {
                ended.end();
            }
            !running.is_empty()
        });
    }
}

impl Timer {
    pub fn start(stream: Handle) -> Res<Timer> {
        let context = context::current()?;
        despite_captures(|| {
            let timelines = &mut *TIMELINES.lock();
            let timeline = timelines.entry(context).or_default();
            timeline.collect();
            Ok(Timer { context, stream, anchor: timeline.anchor()?, start: Event::record(stream)? })
        })
    }

    /// The work has been submitted. `on_end` gets None if it fails.
    pub fn stop(self, on_end: impl FnOnce(Option<Completion>) + Send + 'static) {
        let Timer { context, stream, anchor, start } = self;
        let Ok(end) = Event::record(stream) else { return on_end(None) };
        let timed = Timed { anchor, events: [start, end], on_end: Box::new(on_end) };
        TIMELINES
            .lock()
            .entry(context)
            .or_default()
            .running
            .entry(stream)
            .or_default()
            .push_back(timed);
    }
}

/// Tells of the work that has ended.
pub fn collect() {
    if plugins::session().is_some() {
        despite_captures(|| TIMELINES.lock().values_mut().for_each(Timeline::collect));
    }
}

/// Waits for the work of a context that may end, or of all.
pub fn settle(only: Option<Handle>) {
    let is_meant = |context: &Handle, _: &mut Timeline| only.is_none_or(|only| only == *context);
    let timelines: Vec<_> = TIMELINES.lock().extract_if(.., is_meant).collect();
    for (context, mut timeline) in timelines {
        // At exit this runs on a thread that has no current context.
        _ = context::within(context, || {
            _ = next!(cuCtxSynchronize());
            timeline.collect();
            timeline.anchor = None;
            next!(cuStreamDestroy_v2(timeline.own_stream))
        });
        timeline.collect();
    }
}

/// None if there are no plug-ins.
pub fn begin_launch(
    launch: &Launch,
    kernel: &Kernel,
    stream: StreamId,
) -> Option<Arc<plugins::Launch>> {
    plugins::session()?;
    let Launch { grid, group, dynamic_shared, .. } = *launch;
    let stream = tracker().order().number(stream);
    let code = kernel.module.as_ref().filter(|_| kernel.library().is_none()).and_then(|it| it.code);
    let shape = Shape {
        stream,
        grid,
        group,
        dynamic_shared,
        wave_lanes: crate::software::profile().wave_lanes,
    };
    plugins::begin_launch(code.and_then(|it| it.kernel(&kernel.name)), &kernel.name, shape)
}

/// Submits a launch that only events in its stream can time. `before_end` is dropped once it is over.
pub fn launch(
    observed: Option<&Arc<plugins::Launch>>,
    stream: Handle,
    before_end: Option<impl Send + 'static>,
    submit: impl FnOnce() -> Res,
) -> Res {
    let Some(observed) = observed.cloned() else { return submit() };
    let timer = (observed.is_timed() || before_end.is_some()).then(|| Timer::start(stream));
    let timer = timer.transpose()?;
    submit()?;
    observed.accepted();
    if let Some(timer) = timer {
        timer.stop(move |completion| {
            drop(before_end);
            completion.inspect(|&completion| observed.end(completion));
        });
    }
    Ok(())
}

/// Submits a copy, or a fill if it has no source.
pub fn copy(
    to: Area,
    from: Option<Area>,
    stream: (Handle, StreamId),
    submit: &dyn Fn() -> Res,
) -> Res {
    let residence = |area: Area| {
        tracker()
            .blocks()
            .at(area.address)
            .map_or(Residence::Host, |it| plugins::residence(&it.origin))
    };
    let describe = || {
        let number = tracker().order().number(stream.1);
        Transfer {
            id: 0,
            stream: number,
            to: to.address,
            from: from.map_or(0, |area| area.address),
            bytes: to.shape.into_iter().fold(1, u64::saturating_mul),
            to_residence: residence(to),
            from_residence: from.map_or(Residence::Nowhere, residence),
        }
    };
    let Some(copy) = plugins::session().and_then(|it| it.begin_copy(describe)) else {
        return submit();
    };
    let timer = Timer::start(stream.0);
    submit()?;
    if let Ok(timer) = timer {
        timer.stop(|completion| {
            completion.into_iter().zip([copy]).for_each(|(how, copy)| copy.end(how))
        });
    }
    Ok(())
}
