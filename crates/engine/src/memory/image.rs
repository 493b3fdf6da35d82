//! Device memory as plain data, for launches that move to another process.

use crate::Buffer;
use crate::address::HEAP;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wavescope_findings::{Thread, Trace};

/// Serialises a buffer as its size and whether it tracks writes, without its contents.
pub mod shape {
    use super::*;
    use serde::de::Error;

    pub fn serialize<S: serde::Serializer>(
        buffer: &Option<Arc<Buffer>>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        buffer.as_ref().map(|it| (it.size(), it.tracks_writes())).serialize(out)
    }

    pub fn deserialize<'a, D: serde::Deserializer<'a>>(
        input: D,
    ) -> Result<Option<Arc<Buffer>>, D::Error> {
        let new = |(size, tracks_writes)| {
            let refuse = || D::Error::custom(format!("this machine has no room for {size} bytes"));
            Buffer::new(size, tracks_writes).map(Arc::new).ok_or_else(refuse)
        };
        Option::deserialize(input)?.map(new).transpose()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct BlockImage {
    pub address: u64,
    pub size: u64,
    pub allocated: Trace,
    pub thread: Thread,
    pub freed: Option<Trace>,
    #[serde(with = "shape")]
    pub buffer: Option<Arc<Buffer>>,
}

/// The state of a [`Heap`](super::Heap).
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeapImage {
    pub(super) blocks: Vec<BlockImage>,
    pub(super) handed_out: u64,
    pub(super) capacity: Option<u64>,
}

impl HeapImage {
    pub fn buffers(&self) -> impl Iterator<Item = &Arc<Buffer>> {
        self.blocks.iter().filter_map(|it| it.buffer.as_ref())
    }

    pub fn is_sound(&self) -> bool {
        let fits = |it: &BlockImage| {
            HEAP.contains(&it.address)
                && it.size < HEAP.end - it.address
                && it.buffer.as_ref().map(|it| it.size()) == it.freed.is_none().then_some(it.size)
        };
        self.handed_out < HEAP.end - HEAP.start && self.blocks.iter().all(fits)
    }
}
