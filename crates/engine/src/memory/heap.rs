//! What the device's own `malloc` hands out.

use super::image::{BlockImage, HeapImage};
use crate::Buffer;
use crate::address::HEAP;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use wavescope_findings::{Fault, ObjectKind, Place, Problem, Thread, Trace};

const DEFAULT_CAPACITY: u64 = 8 << 20;
const GAP: u64 = 4096;
/// A pointer to a block that was freed longer ago is reported as wild.
const REMEMBERED_FREES: usize = 1 << 16;

pub(crate) struct Block {
    pub address: u64,
    pub size: u64,
    allocated: Arc<Trace>,
    thread: Thread,
    freed: OnceLock<Arc<Trace>>,
}

impl Block {
    pub fn is_freed(&self) -> bool {
        self.freed.get().is_some()
    }

    pub fn kind(&self) -> ObjectKind {
        let trace = |trace: &Arc<Trace>| Trace::clone(trace);
        ObjectKind::Heap {
            allocated: Some(trace(&self.allocated)),
            freed: self.freed.get().map(trace),
        }
    }
}

#[derive(Default)]
struct State {
    blocks: BTreeMap<u64, (Arc<Block>, Option<Arc<Buffer>>)>,
    freed: VecDeque<u64>,
    /// From the start of the heap's addresses, none of which is used twice.
    handed_out: u64,
    used: u64,
    capacity: Option<u64>,
}

/// It outlives launches.
#[derive(Default)]
pub struct Heap(Mutex<State>);

impl Heap {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity = Some(bytes);
    }

    /// A copy of it. None if memory runs out.
    pub fn image(&self) -> Option<HeapImage> {
        let state = self.state();
        let blocks = state.blocks.values().map(|(block, buffer)| {
            let Block { address, size, thread, .. } = **block;
            let buffer =
                buffer.as_ref().map_or(Some(None), |it| Some(Some(it.duplicate()?.into())))?;
            let freed = block.freed.get().map(|it| Trace::clone(it));
            Some(BlockImage {
                address,
                size,
                allocated: Trace::clone(&block.allocated),
                thread,
                freed,
                buffer,
            })
        });
        let (blocks, handed_out) = (blocks.collect::<Option<_>>()?, state.handed_out);
        Some(HeapImage { blocks, handed_out, capacity: state.capacity })
    }

    /// Makes it what the image shows. The two then share their buffers.
    pub fn restore(&self, image: &HeapImage) {
        let mut state =
            State { handed_out: image.handed_out, capacity: image.capacity, ..State::default() };
        for BlockImage { address, size, allocated, thread, freed, buffer } in
            image.blocks.iter().cloned()
        {
            state.freed.extend(freed.is_some().then_some(address));
            state.used += if freed.is_some() { 0 } else { size };
            let freed = freed.map_or_else(OnceLock::new, |it| Arc::new(it).into());
            let block = Block { address, size, allocated: allocated.into(), thread, freed };
            state.blocks.insert(address, (Arc::new(block), buffer));
        }
        *self.state() = state;
    }

    /// One fault for each place whose blocks are still live.
    pub fn leaks(&self) -> Vec<Fault> {
        let mut leaks = BTreeMap::<Trace, (Thread, u64, u64)>::new();
        for (block, _) in self.state().blocks.values().filter(|(block, _)| !block.is_freed()) {
            let (thread, count, bytes) =
                leaks.entry(Trace::clone(&block.allocated)).or_insert((block.thread, 0, 0));
            (*thread, *count, *bytes) =
                (block.thread.min(*thread), *count + 1, *bytes + block.size);
        }
        let fault = |(trace, (thread, count, bytes))| Fault {
            problem: Problem::Leak { bytes },
            trace,
            thread,
            count,
        };
        leaks.into_iter().map(fault).collect()
    }

    /// None if the heap is full.
    pub(crate) fn allocate(
        &self,
        size: u64,
        alignment: u64,
        track_writes: bool,
        by: (Arc<Trace>, Thread),
    ) -> Option<u64> {
        let mut state = self.state();
        let used = state
            .used
            .checked_add(size)
            .filter(|&used| used <= state.capacity.unwrap_or(DEFAULT_CAPACITY))?;
        let address =
            (HEAP.start + state.handed_out + GAP).checked_next_multiple_of(alignment.max(GAP))?;
        let end = address.checked_add(size).filter(|&end| end < HEAP.end)?;
        let buffer = Arc::new(Buffer::new(size, track_writes)?);
        let block = Block { address, size, allocated: by.0, thread: by.1, freed: OnceLock::new() };
        (state.used, state.handed_out) = (used, end - HEAP.start);
        state.blocks.insert(address, (Arc::new(block), Some(buffer)));
        Some(address)
    }

    /// Fails with the block that the address is in, if any.
    pub(crate) fn free(&self, address: u64, by: Arc<Trace>) -> Result<(), Option<Place>> {
        let mut state = self.state();
        let (_, (block, buffer)) = state.blocks.range_mut(..=address).next_back().ok_or(None)?;
        let offset = address - block.address;
        if offset != 0 || block.freed.set(by).is_err() {
            return Err((offset <= block.size).then(|| Place {
                object: block.kind(),
                size: block.size,
                offset: offset as i64,
            }));
        }
        *buffer = None;
        state.used -= block.size;
        state.freed.push_back(address);
        if state.freed.len() > REMEMBERED_FREES
            && let Some(oldest) = state.freed.pop_front()
        {
            state.blocks.remove(&oldest);
        }
        Ok(())
    }

    pub(crate) fn near(&self, address: u64) -> Option<(Arc<Block>, Option<Arc<Buffer>>)> {
        let state = self.state();
        let (below, above) =
            (state.blocks.range(..=address).next_back(), state.blocks.range(address..).next());
        let distance = |block: &Block| {
            block
                .address
                .saturating_sub(address)
                .max(address.saturating_sub(block.address + block.size))
        };
        below
            .into_iter()
            .chain(above)
            .map(|(_, entry)| entry)
            .min_by_key(|(block, _)| distance(block))
            .cloned()
    }
}
