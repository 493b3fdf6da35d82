//! Which operations are ordered, by vector clocks with one entry for each stream.
//!
//! All host threads share one clock. We cannot see their own synchronisation, so what any of them
//! has waited for counts as done for all. That can miss a race, but never invents one.

use std::sync::Arc;

/// Each operation remembers only this many of the latest waits for values.
const MAX_OPEN_WAITS: usize = 64;

/// A stream, queue or graph branch. Its slot is used again once it is retired and waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(pub(super) usize);

/// How many operations of each stream are known to be done. An event is one of these.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Vec<u64>>);

impl Clock {
    pub(super) fn get(&self, stream: StreamId) -> u64 {
        self.0.get(stream.0).copied().unwrap_or(0)
    }

    fn raise(&mut self, stream: StreamId, tick: u64) {
        if self.get(stream) < tick {
            let ticks = Arc::make_mut(&mut self.0);
            ticks.resize(ticks.len().max(stream.0 + 1), 0);
            ticks[stream.0] = tick;
        }
    }

    pub fn join(&mut self, other: &Clock) {
        for (stream, &tick) in other.0.iter().enumerate() {
            self.raise(StreamId(stream), tick);
        }
    }
}

/// One operation's place in the order.
#[derive(Clone, Debug)]
pub struct Moment {
    pub stream: StreamId,
    /// The stream's name in reports.
    pub number: u64,
    pub tick: u64,
    /// What it waits for in other streams.
    before: Clock,
    /// What the host had waited for, which every later operation follows too.
    pub horizon: Clock,
    /// Waits for a value that were under way. Any later work may be what ends them.
    open_waits: Vec<ValueWait>,
}

#[derive(Clone, Copy, Debug)]
struct ValueWait {
    stream: StreamId,
    tick: u64,
    address: u64,
}

impl Moment {
    /// Whether a wait for a value may order it and this earlier one, in a way that we cannot see.
    pub fn may_be_ordered_with(&self, earlier: &Moment) -> bool {
        let follows =
            |it: &ValueWait| [self, earlier].iter().any(|one| one.follows(it.stream, it.tick));
        self.open_waits.iter().any(follows)
    }

    /// Whether it starts only after that operation of `stream` is done.
    pub fn follows(&self, stream: StreamId, tick: u64) -> bool {
        tick <= if stream == self.stream { self.tick } else { self.before.get(stream) }
    }
}

#[derive(Default)]
struct Stream {
    number: u64,
    tick: u64,
    before: Clock,
    /// Whether it has anything that the host has not waited for. Most streams of a pool have not.
    is_busy: bool,
}

#[derive(Default)]
pub struct Order {
    host: Clock,
    streams: Vec<Stream>,
    retired: Vec<StreamId>,
    open_waits: Vec<ValueWait>,
}

impl Order {
    /// `number` names the stream in reports; zero is the default stream.
    pub fn open(&mut self, number: u64) -> StreamId {
        let is_done = |&id: &StreamId| self.host.get(id) == self.streams[id.0].tick;
        let id = match self.retired.iter().position(is_done) {
            Some(index) => self.retired.swap_remove(index),
            None => {
                self.streams.push(Stream::default());
                StreamId(self.streams.len() - 1)
            }
        };
        let stream = &mut self.streams[id.0];
        (stream.number, stream.before) = (number, Clock::default());
        id
    }

    /// The stream's name in reports.
    pub fn number(&self, stream: StreamId) -> u64 {
        self.streams[stream.0].number
    }

    /// Whether there has been more than one stream, without which no two operations can race.
    pub fn can_overlap(&self) -> bool {
        self.streams.len() > 1
    }

    /// Nothing more will be submitted to the stream.
    pub fn retire(&mut self, stream: StreamId) {
        self.retired.push(stream);
    }

    /// Everything that was submitted to the stream so far.
    pub fn record(&self, id: StreamId) -> Clock {
        let stream = &self.streams[id.0];
        let mut clock = stream.before.clone();
        clock.raise(id, stream.tick);
        clock
    }

    pub fn stream_waits(&mut self, stream: StreamId, clock: &Clock) {
        let stream = &mut self.streams[stream.0];
        stream.before.join(clock);
        stream.is_busy = true;
    }

    pub fn stream_waits_for_stream(&mut self, stream: StreamId, other: StreamId) {
        let Stream { tick, before, is_busy: true, .. } = &self.streams[other.0] else { return };
        let (tick, before) = (*tick, before.clone());
        self.stream_waits(stream, &before);
        self.streams[stream.0].before.raise(other, tick);
    }

    pub fn stream_waits_for_value(&mut self, stream: StreamId, address: u64) {
        let tick = self.submit(stream).tick;
        self.open_waits.push(ValueWait { stream, tick, address });
    }

    /// Whatever follows a wait for this value from now on follows the stream too.
    pub fn stream_writes_value(&mut self, stream: StreamId, address: u64) {
        for wait in self.open_waits.clone().iter().filter(|wait| wait.address == address) {
            self.stream_waits_for_stream(wait.stream, stream);
        }
    }

    pub fn host_waits(&mut self, clock: &Clock) {
        self.host.join(clock);
    }

    pub fn host_waits_for_stream(&mut self, id: StreamId) {
        let stream = &mut self.streams[id.0];
        if std::mem::take(&mut stream.is_busy) {
            self.host.join(&stream.before);
            self.host.raise(id, stream.tick);
        }
    }

    /// The host has waited for a whole device: these streams, and any that are retired.
    pub fn host_waits_for_device(&mut self, streams: impl IntoIterator<Item = StreamId>) {
        for stream in streams.into_iter().chain(self.retired.clone()) {
            self.host_waits_for_stream(stream);
        }
    }

    pub(super) fn submit(&mut self, id: StreamId) -> Moment {
        let stream = &mut self.streams[id.0];
        stream.tick += 1;
        stream.is_busy = true;
        stream.before.join(&self.host);
        let (before, horizon) = (stream.before.clone(), self.host.clone());
        self.open_waits.retain(|wait| self.host.get(wait.stream) < wait.tick);
        let open_waits = self.open_waits.iter().rev().take(MAX_OPEN_WAITS).copied().collect();
        Moment { stream: id, number: stream.number, tick: stream.tick, before, horizon, open_waits }
    }

    /// The place of something that the host does itself, and at once.
    pub(super) fn host_moment(&self) -> Moment {
        let (before, horizon) = (self.host.clone(), self.host.clone());
        Moment {
            stream: StreamId(usize::MAX),
            number: 0,
            tick: 0,
            before,
            horizon,
            open_waits: Vec::new(),
        }
    }
}
