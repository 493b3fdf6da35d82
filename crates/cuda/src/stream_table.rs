//! Streams by their handles, and the order that the default stream implies.

use crate::abi::{self, Handle};
use rustc_hash::FxHashMap;
use std::thread::{self, ThreadId};

pub const LEGACY: Handle = 1;
pub const PER_THREAD: Handle = 2;
pub const NON_BLOCKING: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamKey {
    /// A context's default stream.
    Legacy(Handle),
    PerThread(Handle, ThreadId),
    Created(Handle),
}

impl Default for StreamKey {
    fn default() -> StreamKey {
        StreamKey::Legacy(0)
    }
}

impl StreamKey {
    /// What `stream` means in the call under way.
    pub fn of(stream: Handle, context: Handle) -> StreamKey {
        match stream {
            0 if !abi::per_thread() => StreamKey::Legacy(context),
            LEGACY => StreamKey::Legacy(context),
            0 | PER_THREAD => StreamKey::PerThread(context, thread::current().id()),
            _ => StreamKey::Created(stream),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Stream<T> {
    pub value: T,
    pub context: Handle,
    /// Its work and that of the context's legacy stream wait for each other.
    pub is_blocking: bool,
}

pub struct StreamTable<T>(pub FxHashMap<StreamKey, Stream<T>>);

impl<T> Default for StreamTable<T> {
    fn default() -> Self {
        StreamTable(FxHashMap::default())
    }
}

impl<T: Copy> StreamTable<T> {
    /// Finds a stream, or adds it as a blocking one.
    pub fn get_or_open(
        &mut self,
        key: StreamKey,
        context: Handle,
        open: impl FnOnce() -> T,
    ) -> Stream<T> {
        *self.0.entry(key).or_insert_with(|| Stream { value: open(), context, is_blocking: true })
    }

    /// The other streams whose work so far anything in this one waits for.
    pub fn implied(&self, key: StreamKey, stream: &Stream<T>) -> Vec<T> {
        let legacy = StreamKey::Legacy(stream.context);
        if key == legacy {
            let is_implied = |(other_key, other): &(&StreamKey, &Stream<T>)| {
                **other_key != legacy && other.context == stream.context && other.is_blocking
            };
            return self.0.iter().filter(is_implied).map(|(_, other)| other.value).collect();
        }
        self.0.get(&legacy).filter(|_| stream.is_blocking).map(|it| it.value).into_iter().collect()
    }

    pub fn of_context(&self, context: Handle) -> impl Iterator<Item = T> {
        self.0.values().filter(move |it| it.context == context).map(|it| it.value)
    }
}
